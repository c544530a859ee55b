"""Decide what becomes of each message of a stream. No I/O and no clock."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import msgspec

from dqwatch.models.findings import Finding, RepairPolicy
from dqwatch.models.model import Model
from dqwatch.monitor.formats.json_editing import JsonRecord
from dqwatch.monitor.formats.json_records import JsonReader
from dqwatch.monitor.verdicts import Status, Verdicts, judge
from dqwatch.monitor.windows import Source

Headers = list[tuple[str, bytes]]


@dataclass
class Rewrite:
    value: bytes
    headers: Headers  # to add to the message's own
    quarantined: bool


@dataclass
class Relayed:
    verdicts: Verdicts
    judged: Sequence[int]  # the messages that the verdicts are about: all but tombstones
    tombstones: int
    rewrites: dict[int, Rewrite] = field(default_factory=dict)  # all other messages go on as they came

    def counts(self) -> dict[Status, int]:
        return self.verdicts.counts() | {Status.TOMBSTONE: self.tombstones}


class Relay:
    def __init__(self, model: Model, topic: str, repair: RepairPolicy, quarantine_flagged: bool = False) -> None:
        repair.for_columns(model.columns)
        self.model, self.topic, self.repair, self.quarantine_flagged = model, topic, repair, quarantine_flagged
        self._reader = JsonReader(model.columns)
        self._columns = {column.name: column for column in model.columns}

    def relay(
        self, values: Sequence[bytes | None], source: Callable[[int], Source], room: Callable[[int], int]
    ) -> Relayed:
        """`room` gives the bytes that a message's value and added headers may take."""
        bodies = [value for value in values if value is not None]
        tombstones = len(values) - len(bodies)
        judged = [at for at, value in enumerate(values) if value is not None] if tombstones else range(len(values))
        verdicts = judge(self.model, self._reader.read(bodies), self.repair)
        relayed = Relayed(verdicts, judged, tombstones)
        for position in verdicts.errors():
            at, body, findings = judged[position], bodies[position], verdicts.findings.get(position, [])
            if cause := verdicts.batch.unreadable.get(position):
                headers = [("dq-status", Status.UNREADABLE.encode()), ("dq-reason", cause.encode())]
                rewrite = Rewrite(body, headers, quarantined=True)
            else:
                rewrite = self._with_findings(body, findings)
            if rewrite.quarantined:
                origin = {"topic": self.topic, **msgspec.structs.asdict(source(at))}
                rewrite.headers.append(("dq-source", msgspec.json.encode(origin)))
            if len(rewrite.value) + sum(len(name) + len(value) + 10 for name, value in rewrite.headers) > room(at):
                # A repair must not go out without the header that can undo it.
                _cancel(findings)
                rewrite = Rewrite(body, [], rewrite.quarantined or self.quarantine_flagged)
            relayed.rewrites[at] = rewrite
        return relayed

    def _with_findings(self, body: bytes, findings: list[Finding]) -> Rewrite:
        record = JsonRecord(body, self._columns)
        value = record.repaired(findings, self._columns)
        quarantined = self.quarantine_flagged and not all(finding.applied for finding in findings)
        if quarantined:
            _cancel(findings)
        described = [
            {
                "column": finding.column,
                "reason": finding.reason,
                "explanation": finding.explanation,
                "observed": record.observed(finding.column),
                "suggested": finding.suggested,
                "p_value": finding.p_value,
                "applied": finding.applied,
                "expected": finding.expected,
                "expected_size": finding.expected_size,
            }
            for finding in findings
        ]
        status = Status.REPAIRED if any(finding.applied for finding in findings) else Status.FLAGGED
        headers = [("dq-status", status.encode()), ("dq-findings", msgspec.json.encode(described))]
        return Rewrite(value if status is Status.REPAIRED else body, headers, quarantined)


def _cancel(findings: list[Finding]) -> None:
    for finding in findings:
        finding.applied = False
