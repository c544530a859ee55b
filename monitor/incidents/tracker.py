"""The open incidents of one stream. All that it must remember is in `TrackerState`."""

import hashlib
from collections.abc import Container, Mapping
from typing import Literal

import msgspec

from dqwatch.models.model import TrainedModel, UsualRatio
from dqwatch.models.profiling.histograms import Histogram
from dqwatch.monitor.core.windows import Window
from dqwatch.monitor.incidents import cusum, drift
from dqwatch.monitor.incidents.cusum import Cusum
from dqwatch.monitor.incidents.drift import ColumnDrift, SchemaSightings
from dqwatch.monitor.incidents.events import MOST_EXAMPLES, AlertEvent, Incident, OffsetGap, Segment, timestamp
from dqwatch.monitor.incidents.ratio_test import RatioTest

_MOST_OPEN = 20  # of each kind
_BIASED_RATIO = 0.1  # with this many records flagged, the rest are no fair sample of any column
_SETTLING_SECONDS = 60.0  # after a start, before no news counts as silence
_SILENCE = "silence"


class TrackerState(msgspec.Struct):
    rows: int = 0
    error_ratio: float = 0.0
    errors: list[Incident] = []
    changes: list[Incident] = []
    drifts: list[Incident] = []
    cusum: Cusum = msgspec.field(default_factory=Cusum, name="suspicion")
    sightings: SchemaSightings = msgspec.field(default_factory=SchemaSightings)
    column_drifts: dict[str, ColumnDrift] = msgspec.field(default_factory=dict, name="wanders")
    model: str = ""  # whose buckets the wanders count
    gaps: list[Incident] = []
    silences: list[Incident] = []
    heard_at: float = 0.0
    past: list[Incident] = []  # of errors, lately resolved

    @property
    def open(self) -> list[Incident]:
        return [*self.errors, *self.drifts, *self.changes, *self.gaps, *self.silences]

    def forget(self, resolved: Container[str]) -> None:
        """With no event, as these have had theirs."""
        for known in (self.errors, self.drifts, self.changes, self.gaps, self.silences):
            known[:] = [incident for incident in known if incident.id not in resolved]


class Tracker:
    def __init__(
        self, stream: str, usual: UsualRatio, histograms: Mapping[str, Histogram], hold_seconds: float = 0
    ) -> None:
        """An incident stays open for `hold_seconds` after it was last seen, so that a fast topic does not flap."""
        self.stream, self.histograms, self.hold_seconds = stream, histograms, hold_seconds
        self.test, self.state = RatioTest(usual), TrackerState()
        self.model, self.silence_seconds = "", 0.0
        self.segment: str | None = None
        self._listening_since = 0.0

    @classmethod
    def of(
        cls,
        model: TrainedModel,
        stream: str,
        hold_seconds: float = 0,
        silence_seconds: float = 0,
        segment: str | None = None,
    ) -> "Tracker":
        tracker = cls(stream, model.usual, {}, hold_seconds)
        tracker.silence_seconds, tracker.segment = silence_seconds, segment
        tracker.use(model)
        return tracker

    def use(self, model: TrainedModel) -> None:
        if model.id != self.model:
            self.model, self.test = model.id, RatioTest(model.usual)
            self.histograms = dict(zip(model.names, model.histograms))

    @property
    def open(self) -> list[Incident]:
        return self.state.open

    def listen(self, now: float) -> None:
        """The time before the first call is neither calm nor silence, as nobody may have been reading."""
        self._listening_since = self._listening_since or now

    def observe(self, window: Window) -> list[AlertEvent]:
        return self.fire(window) + self.resolve(window.closed_at)

    def fire(self, window: Window) -> list[AlertEvent]:
        state = self.state
        state.rows, state.error_ratio = state.rows + window.rows, window.error_ratio
        for incident in state.errors:
            cusum.follow(incident, window, self.test)
        events = [self._event(silence, "resolved", window.error_ratio, window.closed_at) for silence in state.silences]
        state.silences, state.heard_at = [], max(state.heard_at, window.closed_at)
        late = cusum.replayed(state.past, window, self.hold_seconds)
        while len(state.errors) < _MOST_OPEN:
            state.cusum, fault = cusum.accumulate(state.cusum, window, state.errors + late, state.rows, self.test)
            if fault is None:
                break
            events += self._open(fault, state.errors)
        state.sightings, change = drift.detect_schema_change(state.sightings, window, state.changes)
        events += self._open(change, state.changes)
        if state.model != self.model:
            state.model, state.column_drifts = self.model, {}
        if window.model == self.model and window.error_ratio < _BIASED_RATIO + self.test.usual.ratio:
            events += self._open(
                drift.detect_drift(state.column_drifts, window, self.histograms, state.drifts), state.drifts
            )
        return events

    def lose(self, gap: OffsetGap, now: float) -> list[AlertEvent]:
        """Gaps that follow each other closely are one incident."""
        reason = "records_lost" if gap.missing else "offsets_reset"
        if going_on := next((incident for incident in self.state.gaps if reason in incident.reasons), None):
            going_on.last_seen_at, going_on.examples = now, [*going_on.examples, gap.start][:MOST_EXAMPLES]
            return []
        where = f"partition {gap.start.partition}"
        cause = f"{gap.missing:,} offsets of {where} were deleted before they were read"
        if not gap.missing:
            cause = f"{where} went back to offset {gap.start.offset}, and is read again from there"
        incident = Incident("errors", [], {reason: gap.missing}, cause, self.state.error_ratio, [gap.start], now, now)
        return self._open(incident, self.state.gaps)

    def tick(self, now: float) -> list[AlertEvent]:
        """What the passing of time alone brings."""
        state, limit = self.state, self.silence_seconds
        self.listen(now)
        settled = now - self._listening_since >= min(limit, _SETTLING_SECONDS)
        if not (limit and settled and state.heard_at and now - state.heard_at >= limit) or state.silences:
            return self.resolve(now)
        cause = f"no record has come since {timestamp(state.heard_at)}"
        return self._open(Incident("drift", [], {_SILENCE: 0}, cause, 0.0, [], now, now), state.silences)

    def _open(self, incident: Incident | None, known: list[Incident]) -> list[AlertEvent]:
        if incident is None or len(known) >= _MOST_OPEN:
            return []
        identity = f"{self.stream} {self.state.rows} {incident.started_at} {incident.columns} {incident.cause}"
        incident.id = hashlib.sha256(identity.encode()).hexdigest()[:16]
        if incident.segment:
            incident.cause += f"; mostly where {self.segment} is {incident.segment}"
        known.append(incident)
        return [self._event(incident, "firing", incident.error_ratio, incident.started_at)]

    def resolve(self, now: float) -> list[AlertEvent]:
        if now - self._listening_since < self.hold_seconds:
            return []
        state, events = self.state, []
        for known in (state.errors, state.changes, state.drifts, state.gaps):
            for incident in [incident for incident in known if now - incident.last_seen_at >= self.hold_seconds]:
                calm = known is state.gaps or incident.calm_rows >= drift.CALM_ROWS
                if cusum.is_over(incident, self.test) if known is state.errors else calm:
                    known.remove(incident)
                    state.past = [*state.past, incident][-_MOST_OPEN:] if incident.until else state.past
                    events.append(self._event(incident, "resolved", state.error_ratio, now))
        return events

    def _event(self, incident: Incident, status: Literal["firing", "resolved"], ratio: float, now: float) -> AlertEvent:
        return AlertEvent(
            version=1,
            type=incident.type,
            status=status,
            incident=incident.id,
            topic=self.stream,
            columns=incident.columns,
            reasons=[*incident.reasons],
            cause=incident.cause,
            error_ratio=ratio,
            examples=incident.examples,
            started_at=timestamp(incident.started_at),
            time=timestamp(now),
            segment=Segment(self.segment, incident.segment) if self.segment and incident.segment else None,
            model=self.model,
        )
