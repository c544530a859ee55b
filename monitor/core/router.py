"""Decide what becomes of each message of a stream. No I/O and no clock."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import msgspec

from dqwatch.models.data.columns import Column
from dqwatch.models.errors import InputError
from dqwatch.models.model import TrainedModel
from dqwatch.models.recipe import Role
from dqwatch.monitor.core.isolation import Isolator, is_a_records_doing
from dqwatch.monitor.core.memory.stream_memory import Recollection, StreamMemory
from dqwatch.monitor.core.origins import Origins
from dqwatch.monitor.core.outcomes import Annotation, Outcome, describe_findings
from dqwatch.monitor.core.verdicts import Status, Verdicts, judge
from dqwatch.monitor.formats.batch import UnreadableReason
from dqwatch.monitor.formats.codec import Codec
from dqwatch.monitor.formats.json.codec import JSON
from dqwatch.monitor.formats.records import RecordReader
from dqwatch.monitor.settings import Settings


@dataclass
class Arrivals:
    """A batch of messages. What only a few of them need is asked for by their place, the index in `values`."""

    values: Sequence[bytes | None]  # None for a tombstone
    origins: Origins
    # Whether the output has room for a message with this outcome. The first outcome that fits is the one that goes out.
    fits: Callable[[int, Outcome], bool] = lambda at, outcome: True
    bad_headers: Collection[int] = ()  # the places of messages whose headers cannot be read
    caught_up: Collection[int] = ()  # the partitions that have been read to their end


@dataclass
class Routed:
    """What becomes of a batch of messages."""

    verdicts: Verdicts  # with the repairs that the outcomes have
    places: Sequence[int]  # of the messages that the verdicts are about: all but tombstones and deletes
    outcomes: dict[int, Outcome]  # by place; all other messages go on as they came


class Router:
    """Takes messages through one model: decodes and judges them, writes their repairs, and picks their output."""

    def __init__(
        self,
        model: TrainedModel,
        settings: Settings,
        codec: Codec = JSON,
        timing: Callable[[str], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        settings.repair.require_columns(model.names)
        if settings.segment and (inner := [name for name in model.names if name.startswith(f"{settings.segment}.")]):
            raise InputError(f"the segment {settings.segment!r} is an object: name one value, such as {inner[0]!r}")
        self.model = model
        self._settings = settings
        self._timing = timing
        columns = {column.name: column for column in model.columns}
        if settings.segment in columns and columns[settings.segment].inner:
            raise InputError(f"the segment {settings.segment!r} lies inside an array, a map or a text")
        segment = {settings.segment: Column(settings.segment, Role.IGNORE)} if settings.segment else {}
        self._reader = RecordReader([*(segment | columns).values()], codec)
        self.memory = StreamMemory(model, settings.key_memory)
        self._isolator = Isolator(lambda bodies: self._attempt(Arrivals(bodies, Origins.counted(0, len(bodies))), {}))

    def judge(self, values: Sequence[bytes | None], refused: Mapping[int, UnreadableReason] | None = None) -> Verdicts:
        """Decode and judge messages, and write nothing. Those that are `refused` are unreadable for that reason."""
        with self._timing("decode"):
            batch = self._reader.read(values, refused)
        with self._timing("score"):
            return judge(self.model, batch, self._settings.repair)

    def route(self, arrivals: Arrivals) -> Routed:
        """Give each wrong message its outcome. Whatever one record raises, it alone is set aside."""
        try:
            recollection, wanted = self._attempt(arrivals, {})
        except Exception as error:
            if not is_a_records_doing(error):
                raise
            suspects = [at for at in range(len(arrivals.values)) if at not in arrivals.bad_headers]
            culprits = self._isolator.culprits(arrivals.values, suspects, error)
            recollection, wanted = self._attempt(arrivals, culprits)
        verdicts = self.memory.keep(recollection)
        places = verdicts.batch.places()
        if positions := verdicts.batch.positions():
            self._isolator.note_success(arrivals.values[places[positions[-1]]])
        fitted = {position: self._fitted(one, places[position], arrivals) for position, one in wanted.items()}
        return Routed(
            verdicts.with_repairs({position: outcome.repairs for position, outcome in fitted.items()}),
            places,
            {places[position]: outcome for position, outcome in fitted.items()},
        )

    def _attempt(self, arrivals: Arrivals, failures: Mapping[int, str]) -> tuple[Recollection, dict[int, Outcome]]:
        """All the work that a record could make fail. The outcomes are by position, and may yet be too large."""
        refused = dict.fromkeys(arrivals.bad_headers, UnreadableReason.BAD_HEADER)
        refused |= dict.fromkeys(failures, UnreadableReason.FAILED)
        verdicts = self.judge(arrivals.values, refused)
        places = verdicts.batch.places()
        with self._timing("recall"):
            recollection = self.memory.recall(verdicts, arrivals.origins.take(places))
        verdicts = recollection.verdicts
        outcomes = {}
        with self._timing("encode"):
            for position in verdicts.errors():
                body = arrivals.values[places[position]] or b""
                if reason := verdicts.batch.unreadable.get(position):
                    failure = failures.get(places[position])
                    outcome = Outcome(Status.UNREADABLE, body, True, self.model.id, unreadable=reason, failure=failure)
                else:
                    outcome = self._with_findings(body, verdicts, position)
                outcomes[position] = outcome
        return recollection, outcomes

    def _with_findings(self, body: bytes, verdicts: Verdicts, position: int) -> Outcome:
        record = self._reader.open(body, verdicts.batch, position)
        findings = verdicts.findings[position]
        # Before the repairs, which change a Protobuf message in place.
        observed = [record.observed(finding.path) for finding in findings]
        value, written = record.repaired(verdicts.repairs.get(position, ()))
        quarantined = self._settings.quarantine_flagged and len(written) < len(findings)
        quarantined |= self._settings.drop_duplicates and position in verdicts.duplicates
        if quarantined or not written:
            described = describe_findings(findings, observed, ())
            return Outcome(Status.FLAGGED, body, quarantined, self.model.id, findings_json=described)
        described = describe_findings(findings, observed, written)
        return Outcome(Status.REPAIRED, value, False, self.model.id, written, described)

    def _fitted(self, outcome: Outcome, at: int, arrivals: Arrivals) -> Outcome:
        """A repair must not go out without the findings that can undo it, and a wrong record must never look clean.

        So with no room for its findings it goes on as it came, and with none for its status it goes to quarantine.
        """
        if arrivals.fits(at, outcome):
            return outcome
        marked = Outcome(
            Status.UNREADABLE if outcome.unreadable else Status.FLAGGED,
            arrivals.values[at] or b"",
            quarantined=outcome.quarantined or self._settings.quarantine_flagged,
            model=self.model.id,
            unreadable=outcome.unreadable,
            annotation=Annotation.STATUS_ONLY,
        )
        if arrivals.fits(at, marked):
            return marked
        return msgspec.structs.replace(marked, quarantined=True, annotation=Annotation.NONE)
