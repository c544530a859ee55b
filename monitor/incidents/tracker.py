"""The open incidents of one stream. All that it must remember is in `TrackerState`."""

import hashlib
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from dqwatch.models.model import TrainedModel, UsualRatio
from dqwatch.models.profiling.histograms import Histogram
from dqwatch.monitor.core.windows import Window
from dqwatch.monitor.incidents import cusum
from dqwatch.monitor.incidents.cusum import Cusum
from dqwatch.monitor.incidents.drift import ColumnDrift, detect_drift
from dqwatch.monitor.incidents.events import MOST_EXAMPLES, AlertEvent, Incident, OffsetGap, Segment, timestamp
from dqwatch.monitor.incidents.ratio_test import RatioTest
from dqwatch.monitor.incidents.schema_changes import SchemaSightings, detect_schema_change

_MOST_OPEN = 20  # of each kind; set by hand to bound the state, and stated in docs/inputs.md
_BIASED_RATIO = 0.1  # with this many records flagged, the rest are no fair sample of any column; set by hand
# After a start, a backlog gets this long to arrive before no news counts as silence. Set by hand.
_SETTLING_SECONDS = 60.0
_ID_LENGTH = 16  # hex digits; set by hand, as 64 bits are short to read and unlikely to collide
_SILENCE = "silence"


class TrackerState(msgspec.Struct):
    """What the state topic keeps of a tracker. The `name`s are those of state format 1."""

    rows: int = 0
    error_ratio: float = 0.0
    errors: list[Incident] = []
    changes: list[Incident] = []  # of the schema
    drifts: list[Incident] = []
    cusum: Cusum = msgspec.field(default_factory=Cusum, name="suspicion")
    sightings: SchemaSightings = msgspec.field(default_factory=SchemaSightings)
    column_drifts: dict[str, ColumnDrift] = msgspec.field(default_factory=dict, name="wanders")
    model: str = ""  # whose buckets the column drifts count
    gaps: list[Incident] = []
    silences: list[Incident] = []
    heard_at: float = 0.0
    past: list[Incident] = []  # of errors, lately resolved

    @property
    def open(self) -> list[Incident]:
        """The open incidents of every kind, those of errors first."""
        return [*self.errors, *self.drifts, *self.changes, *self.gaps, *self.silences]

    def forget(self, resolved: Container[str]) -> None:
        """Drop the incidents of these ids with no event, as they have had theirs."""
        for known in (self.errors, self.drifts, self.changes, self.gaps, self.silences):
            known[:] = [incident for incident in known if incident.id not in resolved]


@dataclass(slots=True)
class Observation:
    """What one window meant for the incidents."""

    window: Window
    events: list[AlertEvent]
    active: list[Incident]  # open at some time in the window: also those that it resolved
    suspected_rows: int  # before the window, in which evidence of errors had been gathering


@dataclass(slots=True)
class TrackerUpdate:
    """What came of feeding a tracker."""

    events: list[AlertEvent] = field(default_factory=list)  # all of them, in order
    observations: list[Observation] = field(default_factory=list)  # one for each window


class Tracker:
    """Opens and resolves the incidents of one stream. Every interface drives it through `feed` alone.

    An incident stays open for `hold_seconds` after it was last seen, so that a fast topic does not flap.
    """

    def __init__(
        self, stream: str, usual: UsualRatio, histograms: Mapping[str, Histogram], hold_seconds: float = 0
    ) -> None:
        self.stream = stream
        self.histograms = histograms
        self.hold_seconds = hold_seconds
        self.silence_seconds = 0.0  # 0 for never
        self.segment: str | None = None
        self.model = ""
        self.test = RatioTest(usual)
        self.state = TrackerState()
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
        """A tracker that compares windows with what this model saw in training."""
        tracker = cls(stream, model.usual, {}, hold_seconds)
        tracker.silence_seconds = silence_seconds
        tracker.segment = segment
        tracker.use(model)
        return tracker

    def use(self, model: TrainedModel) -> None:
        """Go on with this model, which may be the same as before. Open incidents stay."""
        if model.id != self.model:
            self.model = model.id
            self.test = RatioTest(model.usual)
            self.histograms = dict(zip(model.names, model.histograms))

    @property
    def open(self) -> list[Incident]:
        """The incidents that have fired and not yet resolved."""
        return self.state.open

    def feed(self, entries: Iterable[Window | OffsetGap], now: float = 0) -> TrackerUpdate:
        """Take closed windows and gaps in their order, then let the time pass until `now`.

        A live stream also calls it with no entries, so that silence is noticed. The time before the first call is
        neither calm nor silence, as nobody may have been reading. A file has no clock, and leaves `now` at 0.
        """
        self._listening_since = self._listening_since or now
        update = TrackerUpdate()
        for entry in entries:
            if isinstance(entry, Window):
                observation = self._observe(entry)
                update.observations.append(observation)
                update.events += observation.events
            else:
                update.events += self._note_gap(entry, now)
        update.events += self._notice_silence(now) or self._resolve(now)
        return update

    def _observe(self, window: Window) -> Observation:
        suspected_rows = self.state.cusum.rows
        fired = self._fire(window)
        active = self.open
        return Observation(window, fired + self._resolve(window.closed_at), active, suspected_rows)

    def _fire(self, window: Window) -> list[AlertEvent]:
        state = self.state
        state.rows += window.rows
        state.error_ratio = window.error_ratio
        state.heard_at = max(state.heard_at, window.closed_at)
        events = [self._event(silence, "resolved", window.error_ratio, window.closed_at) for silence in state.silences]
        state.silences = []
        return events + self._fire_errors(window) + self._fire_schema_change(window) + self._fire_drift(window)

    def _fire_errors(self, window: Window) -> list[AlertEvent]:
        state = self.state
        for incident in state.errors:
            cusum.follow(incident, window, self.test)
        late = cusum.replayed(state.past, window, self.hold_seconds)
        events = []
        while len(state.errors) < _MOST_OPEN:  # one window may show several faults
            state.cusum, fault = cusum.accumulate(state.cusum, window, state.errors + late, state.rows, self.test)
            if fault is None:
                break
            events += self._open(fault, state.errors)
        return events

    def _fire_schema_change(self, window: Window) -> list[AlertEvent]:
        state = self.state
        state.sightings, change = detect_schema_change(state.sightings, window, state.changes)
        return self._open(change, state.changes)

    def _fire_drift(self, window: Window) -> list[AlertEvent]:
        state = self.state
        if state.model != self.model:
            state.model = self.model
            state.column_drifts = {}
        if window.model != self.model or window.error_ratio >= _BIASED_RATIO + self.test.usual.ratio:
            return []
        return self._open(detect_drift(state.column_drifts, window, self.histograms, state.drifts), state.drifts)

    def _note_gap(self, gap: OffsetGap, now: float) -> list[AlertEvent]:
        """Gaps that follow each other closely are one incident."""
        reason = "records_lost" if gap.missing else "offsets_reset"
        if going_on := next((incident for incident in self.state.gaps if reason in incident.reasons), None):
            going_on.last_seen_at = now
            going_on.examples = [*going_on.examples, gap.start][:MOST_EXAMPLES]
            return []
        where = f"partition {gap.start.partition}"
        cause = f"{gap.missing:,} offsets of {where} were deleted before they were read"
        if not gap.missing:
            cause = f"{where} went back to offset {gap.start.offset}, and is read again from there"
        incident = Incident("errors", [], {reason: gap.missing}, cause, self.state.error_ratio, [gap.start], now, now)
        return self._open(incident, self.state.gaps)

    def _notice_silence(self, now: float) -> list[AlertEvent]:
        state = self.state
        if not (self.silence_seconds and state.heard_at) or state.silences:
            return []
        settled = now - self._listening_since >= min(self.silence_seconds, _SETTLING_SECONDS)
        if not settled or now - state.heard_at < self.silence_seconds:
            return []
        cause = f"no record has come since {timestamp(state.heard_at)}"
        return self._open(Incident("drift", [], {_SILENCE: 0}, cause, 0.0, [], now, now), state.silences)

    def _open(self, incident: Incident | None, known: list[Incident]) -> list[AlertEvent]:
        if incident is None or len(known) >= _MOST_OPEN:
            return []
        identity = f"{self.stream} {self.state.rows} {incident.started_at} {incident.columns} {incident.cause}"
        incident.id = hashlib.sha256(identity.encode()).hexdigest()[:_ID_LENGTH]
        if incident.segment:
            incident.cause += f"; mostly where {self.segment} is {incident.segment}"
        known.append(incident)
        return [self._event(incident, "firing", incident.error_ratio, incident.started_at)]

    def _resolve(self, now: float) -> list[AlertEvent]:
        if now - self._listening_since < self.hold_seconds:
            return []
        state = self.state
        events = []
        for known in (state.errors, state.changes, state.drifts, state.gaps):
            for incident in [*known]:
                if now - incident.last_seen_at >= self.hold_seconds and self._is_over(incident, known):
                    known.remove(incident)
                    if incident.until:
                        state.past = [*state.past, incident][-_MOST_OPEN:]
                    events.append(self._event(incident, "resolved", state.error_ratio, now))
        return events

    def _is_over(self, incident: Incident, known: list[Incident]) -> bool:
        if known is self.state.errors:
            return cusum.is_over(incident, self.test)
        return known is self.state.gaps or incident.has_been_calm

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
