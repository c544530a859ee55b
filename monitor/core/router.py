"""Decide what becomes of each message of a stream. No I/O and no clock."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

import msgspec

from dqwatch.models.data.columns import Column, Role
from dqwatch.models.data.findings import Finding
from dqwatch.models.errors import InputError
from dqwatch.models.model import TrainedModel
from dqwatch.monitor.core.isolation import Isolator, is_a_records_doing
from dqwatch.monitor.core.verdicts import Status, Verdicts, judge
from dqwatch.monitor.core.windows import RecordAddress
from dqwatch.monitor.formats.batch import UnreadableReason
from dqwatch.monitor.formats.codec import Codec, Editable
from dqwatch.monitor.formats.json.codec import JSON
from dqwatch.monitor.formats.records import RecordReader
from dqwatch.monitor.settings import Settings

Headers = list[tuple[str, bytes]]


@dataclass
class Arrivals:
    """A batch of messages. What only a few of them need is asked for by their place."""

    values: Sequence[bytes | None]
    source: Callable[[int], RecordAddress] = lambda at: RecordAddress(0, at)
    room: Callable[[int], int] = lambda at: sys.maxsize  # the bytes that its value and added headers may take
    produced_at: Callable[[int], float] = lambda at: 0.0
    bad_headers: Collection[int] = ()
    budget: int = sys.maxsize  # the bytes that all messages' added headers may take, but for `dq-status`


class _Described(msgspec.Struct, gc=False):
    column: str
    reason: str
    explanation: str
    observed: object
    suggested: str | None
    p_value: float
    applied: bool
    expected: str | None
    expected_size: float | None


@dataclass(slots=True)
class Outcome:
    value: bytes
    headers: Headers  # to add to the message's own
    quarantined: bool


@dataclass
class Routed:
    verdicts: Verdicts
    judged: Sequence[int]  # the messages that the verdicts are about: all but tombstones and deletes
    outcomes: dict[int, Outcome] = field(default_factory=dict)  # all other messages go on as they came


class Router:
    def __init__(
        self,
        model: TrainedModel,
        topic: str,
        settings: Settings,
        codec: Codec = JSON,
        timing: Callable[[str], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        settings.repair.for_columns(model.columns)
        self.model, self.topic, self._timing = model, topic, timing
        self.repair, self.quarantine_flagged = settings.repair, settings.quarantine_flagged
        self._columns = {column.name: column for column in model.columns}
        if settings.segment and (inner := [name for name in model.names if name.startswith(f"{settings.segment}.")]):
            raise InputError(f"the segment {settings.segment!r} is an object: name one value, such as {inner[0]!r}")
        segment = {settings.segment: Column(settings.segment, Role.IGNORE)} if settings.segment else {}
        self._reader = RecordReader([*(segment | self._columns).values()], codec)
        self._isolator = Isolator(lambda bodies: self._attempt(Arrivals(bodies), {}))

    def judge(self, values: Sequence[bytes | None], refused: Mapping[int, UnreadableReason] | None = None) -> Verdicts:
        """The messages that are `refused` are unreadable for that cause."""
        with self._timing("decode"):
            batch = self._reader.read(values, refused)
        with self._timing("score"):
            return judge(self.model, batch, self.repair)

    def route(self, arrivals: Arrivals) -> Routed:
        """Whatever one record raises, it alone is set aside."""
        try:
            routed = self._attempt(arrivals, {})
        except Exception as error:
            if not is_a_records_doing(error):
                raise
            places = [at for at in range(len(arrivals.values)) if at not in arrivals.bad_headers]
            routed = self._attempt(arrivals, self._isolator.culprits(arrivals.values, places, error))
        if positions := routed.verdicts.batch.positions():
            self._isolator.note_success(arrivals.values[routed.judged[positions[-1]]])
        return routed

    def _attempt(self, arrivals: Arrivals, failures: Mapping[int, str]) -> Routed:
        refused = dict.fromkeys(arrivals.bad_headers, UnreadableReason.BAD_HEADER) | dict.fromkeys(
            failures, UnreadableReason.FAILED
        )
        verdicts = self.judge(arrivals.values, refused)
        with self._timing("encode"):
            return self._rewritten(verdicts, arrivals, failures)

    def _rewritten(self, verdicts: Verdicts, arrivals: Arrivals, failures: Mapping[int, str]) -> Routed:
        routed, named = Routed(verdicts, verdicts.batch.places()), ("dq-model", self.model.id.encode())
        budget = arrivals.budget
        for position in verdicts.errors():
            at, findings = routed.judged[position], verdicts.findings.get(position, [])
            body = arrivals.values[at] or b""
            if cause := verdicts.batch.unreadable.get(position):
                headers = [("dq-status", Status.UNREADABLE.encode()), ("dq-reason", cause.encode())]
                headers += [("dq-error", failures[at].encode())] if at in failures else []
                rewrite = Outcome(body, headers, quarantined=True)
            else:
                rewrite = self._with_findings(body, self._reader.open(body, verdicts.batch, position), findings)
            rewrite.headers.append(named)
            if rewrite.quarantined:
                origin = {"topic": self.topic, **msgspec.structs.asdict(arrivals.source(at))}
                rewrite.headers.append(("dq-source", msgspec.json.encode(origin)))
            size, room = _size(rewrite.headers), arrivals.room(at)
            if len(rewrite.value) + size > room or (findings and size > budget):
                # A repair must not go out without the header that can undo it.
                _cancel(findings)
                rewrite = self._barely_marked(body, cause, room)
            else:
                budget -= size
            routed.outcomes[at] = rewrite
        return routed

    def _barely_marked(self, body: bytes, cause: UnreadableReason | None, room: int) -> Outcome:
        """A wrong record must never look clean. With no room for even its status, the quarantine topic marks it."""
        headers = [("dq-status", (Status.UNREADABLE if cause else Status.FLAGGED).encode())]
        fits = len(body) + _size(headers) <= room
        return Outcome(body, headers if fits else [], bool(cause) or self.quarantine_flagged or not fits)

    def _with_findings(self, body: bytes, record: Editable, findings: list[Finding]) -> Outcome:
        value = record.repaired(findings, self._columns)
        quarantined = self.quarantine_flagged and not all(finding.applied for finding in findings)
        if quarantined:
            _cancel(findings)
        described = [
            _Described(
                finding.column,
                finding.reason,
                finding.explanation,
                record.observed(finding.column),
                finding.suggested,
                finding.p_value,
                finding.applied,
                finding.expected,
                finding.expected_size,
            )
            for finding in findings
        ]
        status = Status.REPAIRED if any(finding.applied for finding in findings) else Status.FLAGGED
        headers = [("dq-status", status.encode()), ("dq-findings", msgspec.json.encode(described))]
        return Outcome(value if status is Status.REPAIRED else body, headers, quarantined)


def _size(headers: Headers) -> int:
    return sum(len(name) + len(value) + 10 for name, value in headers)


def _cancel(findings: list[Finding]) -> None:
    for finding in findings:
        finding.applied = False
