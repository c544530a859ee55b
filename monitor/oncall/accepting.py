"""Find out what an incident, or some example records, ask a model to accept."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dqwatch.models.accepting import with_acceptances
from dqwatch.models.accepting.cells import RightRecords, learn_cells
from dqwatch.models.accepting.streams import learn_spreads
from dqwatch.models.data.findings import Finding, Reason
from dqwatch.models.model import TrainedModel
from dqwatch.models.policy import RepairMode, RepairPolicy
from dqwatch.models.profiling.histograms import NULL_BUCKET, STRETCH
from dqwatch.models.records.acceptances import Acceptance, AcceptedNulls, KeyChange
from dqwatch.models.stream.profile import ALL_TYPES
from dqwatch.monitor.core.memory.keys import never_follows
from dqwatch.monitor.core.memory.stream_memory import StreamMemory
from dqwatch.monitor.core.origins import Origins
from dqwatch.monitor.core.verdicts import Verdicts, judge, type_names_of
from dqwatch.monitor.core.windows import MORE_NULLS
from dqwatch.monitor.formats.batch import Batch
from dqwatch.monitor.incidents.events import AlertEvent
from dqwatch.monitor.settings import Settings

# All are set by hand.
_STRAY_SHARE = 0.05  # of an incident's records: a type, value or step that fewer have is no part of its change
_STEP_GROWTH = 1.25  # of a key's limit, at each try and once more for later records
_MOST_STEP_TRIES = 100
_MOST_NULLS = 0.99
_NO_REPAIRS = RepairPolicy(RepairMode.NONE)


@dataclass
class Evidence:
    """Records as one batch. With `origins`, they follow each other in a stream."""

    batch: Batch
    origins: Origins | None = None
    partitions: int = 1

    def judged(self, model: TrainedModel) -> Verdicts:
        """What a monitor with this model would find in them."""
        return self.recalled(model, judge(model, self.batch, _NO_REPAIRS))

    def recalled(self, model: TrainedModel, verdicts: Verdicts) -> Verdicts:
        """With what each record's earlier ones add."""
        if self.origins is None:
            return verdicts
        memory = StreamMemory(model, Settings.key_memory, self.partitions)
        return memory.recall(verdicts, self.origins.take(verdicts.batch.places())).verdicts


@dataclass
class Learned:
    """An acceptance, and what it does to the records that it was learned from."""

    acceptance: Acceptance
    model: TrainedModel  # with it
    flagged: int  # of the records that were called right
    still_flagged: Counter[tuple[str, str]]  # of those, by column and reason
    cleared: int
    others: int  # records that are flagged for something else, as they were


def learn_acceptance(
    model: TrainedModel, evidence: Evidence, acceptance: Acceptance, event: AlertEvent | None
) -> Learned:
    """Fill the `acceptance` with the change of an incident, or with no event, with all that is odd in the records."""

    def is_own(finding: Finding) -> bool:
        return event is None or (finding.column in event.columns and finding.reason in event.reasons)

    alone = judge(model, evidence.batch, _NO_REPAIRS)
    before = evidence.recalled(model, alone)
    batch = alone.batch
    findings = {
        row: alone.findings[at]
        for row, at in enumerate(batch.positions())
        if at in alone.findings and at not in batch.foreign
    }
    learn_cells(model, RightRecords(batch.table, batch.hidden, findings, is_own if event else None), acceptance)
    acceptance.schema += _schema_changes(model, batch, event)
    if event and model.stream:
        across = [
            one for at, own in before.findings.items() for one in own[len(alone.findings.get(at, ())) :] if is_own(one)
        ]
        acceptance.duplicates = any(finding.reason is Reason.DUPLICATE for finding in across)
        acceptance.keys += _key_changes(model, evidence, alone, across)
        acceptance.nulls += _nulls(model, alone, event.columns) if MORE_NULLS in event.reasons else ()
        if acceptance.exemptions or not event.examples:
            # Records that are no longer flagged count in the distributions, and must not open a drift in turn.
            _, checked = _with(model, acceptance).examine(batch.table, _NO_REPAIRS, batch.hidden)
            columns = {*event.columns, *(name for one in acceptance.exemptions for name in _touched(model, one.blamed))}
            acceptance.spreads += learn_spreads(model, checked, columns)
    accepting = _with(model, acceptance)
    after = evidence.judged(accepting).findings
    right = {at for at, own in before.findings.items() if any(map(is_own, own))}
    still = Counter(
        kind for at in right & after.keys() for kind in {(one.column, str(one.reason)) for one in after[at]}
    )
    return Learned(acceptance, accepting, len(right), still, len(right - after.keys()), len(after.keys() - right))


def _with(model: TrainedModel, acceptance: Acceptance) -> TrainedModel:
    return with_acceptances(model, [*model.accepted.entries, acceptance])


def _touched(model: TrainedModel, columns: Sequence[str]) -> set[str]:
    """With the columns that share a relation with them."""
    related = ({part.names[at] for at in one.members} for part in model.parts for one in part.relations)
    return set(columns).union(*(names for names in related if names.intersection(columns)))


def _schema_changes(model: TrainedModel, batch: Batch, event: AlertEvent | None) -> Iterator[tuple[str, str]]:
    for (kind, name), positions in batch.changes.items():
        if not positions or (event and kind not in event.reasons):
            continue
        if kind == "new_type":
            names = Counter(type_names_of(model, batch, positions))
            yield from (
                (kind, own) for own, count in names.items() if not event or count >= _STRAY_SHARE * len(positions)
            )
        elif event is None or name in event.columns:
            yield kind, name


def _nulls(model: TrainedModel, verdicts: Verdicts, columns: Sequence[str]) -> Iterator[AcceptedNulls]:
    """The share in the highest stretch, as the records may begin before the incident and end after it."""
    assert model.stream and verdicts.signals
    for usual in (one for one in model.stream.nulls if one.column in columns):
        own = (verdicts.signals.kinds == usual.record_type) | (usual.record_type == ALL_TYPES)
        nulls = verdicts.buckets[model.names.index(usual.column), own] == NULL_BUCKET
        stretches = np.array_split(nulls, max(2 * len(nulls) // STRETCH, 1))
        if len(nulls) and (share := max(float(one.mean()) for one in stretches)) > usual.share.high + _STRAY_SHARE:
            yield AcceptedNulls(usual.column, model.type_name(usual.record_type), min(share, _MOST_NULLS))


def _key_changes(model: TrainedModel, evidence: Evidence, alone: Verdicts, found: list[Finding]) -> Iterator[KeyChange]:
    for rule in model.stream.keys.rules if model.stream and model.stream.keys else ():
        column = model.by_name[rule.column]
        own = {reason: [one for one in found if (one.column, one.reason) == (column.name, reason)] for reason in Reason}
        stuck = Counter(one.observed or "" for one in own[Reason.STUCK])
        changes = Counter(
            (old, one.observed or "")
            for one in own[Reason.IMPOSSIBLE_CHANGE]
            for old in column.values
            if never_follows(old) in one.explanation
        )
        change = KeyChange(
            column.name,
            _most_step(model, evidence, alone, column.name, len(own[Reason.JUMP]), rule.most_step),
            bool(own[Reason.WENT_BACK]),
            tuple(float(value) if column.numeric else value for value in stuck),
            tuple(pair for pair, count in changes.items() if count >= _STRAY_SHARE * changes.total()),
        )
        if change != KeyChange(column.name):
            yield change


def _most_step(
    model: TrainedModel, evidence: Evidence, alone: Verdicts, column: str, jumps: int, step: float | None
) -> float | None:
    """The least limit that leaves only strays, with a margin."""
    if not (jumps and step):
        return None
    for _ in range(_MOST_STEP_TRIES):
        step *= _STEP_GROWTH
        trial = _with(model, Acceptance("", "", keys=[KeyChange(column, step)]))
        findings = evidence.recalled(trial, alone).findings.values()
        if (
            sum((one.column, one.reason) == (column, Reason.JUMP) for own in findings for one in own)
            <= _STRAY_SHARE * jumps
        ):
            break
    return step * _STEP_GROWTH**2
