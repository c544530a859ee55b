"""The open incidents of one stream. All that it must remember is in `TrackerState`."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from dqwatch.models.data.findings import Reason
from dqwatch.models.model import TrainedModel
from dqwatch.models.profiling.histograms import Histogram
from dqwatch.models.profiling.relations import Product, Sum
from dqwatch.models.stream.clock import HOUR, MINUTE
from dqwatch.models.stream.profile import StreamProfile
from dqwatch.models.stream.rates import UsualRatio
from dqwatch.monitor.core.memory.stream_memory import Remembered, signatures_of
from dqwatch.monitor.core.windows import WHOLE_RECORD, Window
from dqwatch.monitor.incidents import cusum, rates
from dqwatch.monitor.incidents.drift import detect_drift
from dqwatch.monitor.incidents.events import MOST_EXAMPLES, AlertEvent, Incident, OffsetGap, Segment, timestamp
from dqwatch.monitor.incidents.flow import keys
from dqwatch.monitor.incidents.flow.event_windows import EventWindow
from dqwatch.monitor.incidents.flow.volume import VolumeWatch
from dqwatch.monitor.incidents.flow.watermark import Fairness
from dqwatch.monitor.incidents.ratio_test import RatioTest
from dqwatch.monitor.incidents.schema_changes import detect_schema_change
from dqwatch.monitor.incidents.scopes import Scopes
from dqwatch.monitor.incidents.severity import event_of
from dqwatch.monitor.incidents.state import TrackerState
from dqwatch.monitor.settings import FOR_FILES, Settings

_MOST_OPEN = 20  # of each kind; set by hand to bound the state, and stated in docs/inputs.md
_BIASED_RATIO = 0.1  # with this many records flagged, the rest are no fair sample of any column; set by hand
# After a start, a backlog gets this long to arrive before no news counts as silence. Set by hand.
_SETTLING_SECONDS = 60.0
_DEFAULT_SILENCE = HOUR
_ID_LENGTH = 16  # hex digits; set by hand, as 64 bits are short to read and unlikely to collide
_EXAMPLE_SHARE = 0.1  # of the commonest pattern's records, for another to give an example; set by hand
_SILENCE = "silence"


@dataclass(slots=True)
class Observation:
    """What one window meant for the incidents."""

    window: Window
    events: list[AlertEvent] = field(default_factory=list)
    active: list[Incident] = field(default_factory=list)  # open at some time in the window: also those that it resolved
    suspected_rows: int = 0  # before the window, in which evidence of errors had been gathering
    event_windows: list[EventWindow] = field(default_factory=list)  # that it completed
    # By incident and status, the event time at which an event came about, if that was before the window's end
    moments: dict[tuple[str, str], float] = field(default_factory=dict)


@dataclass(slots=True)
class TrackerUpdate:
    """What came of feeding a tracker."""

    events: list[AlertEvent] = field(default_factory=list)  # all of them, in order
    observations: list[Observation] = field(default_factory=list)  # one for each window


class Tracker:
    """Opens and resolves the incidents of one stream. Every interface drives it through `feed` alone.

    An incident stays open for `resolve_seconds` after it was last seen, so that a fast topic does not flap.
    """

    def __init__(
        self, stream: str, usual: UsualRatio, histograms: Mapping[str, Histogram], settings: Settings = FOR_FILES
    ) -> None:
        self.stream = stream
        self.histograms = histograms
        self.settings = settings
        self.model = ""
        self.test = RatioTest(usual)
        self.state = TrackerState()
        self.sees_all = True  # of the stream that training saw
        self.on_kafka = False  # its events go to an alerts topic, where `dqwatch accept` finds them
        self._profile = StreamProfile()
        self._scopes = Scopes(usual, None, 0, settings)
        self._volume: VolumeWatch | None = None
        self._key_signature = ""
        self._equations: list[set[str]] = []  # the columns of each
        self._listening_since = 0.0

    @classmethod
    def of(
        cls,
        model: TrainedModel,
        stream: str,
        settings: Settings = FOR_FILES,
        sees_all: bool = True,
        on_kafka: bool = False,
    ) -> Tracker:
        """A tracker that compares windows with what this model saw in training."""
        tracker = cls(stream, model.usual, {}, settings)
        tracker.sees_all = sees_all
        tracker.on_kafka = on_kafka
        tracker.use(model)
        return tracker

    def use(self, model: TrainedModel) -> None:
        """Go on with this model, which may be the same as before. Open incidents stay."""
        if model.id != self.model:
            self.model = model.id
            self.test = RatioTest(model.usual)
            self.histograms = dict(zip(model.names, model.histograms))
            self._profile = model.stream or StreamProfile()
            self._scopes = Scopes(model.usual, model.stream, len(model.columns), self.settings)
            self._volume = VolumeWatch(model.stream, self.settings, self.sees_all) if model.stream else None
            self._equations = [
                {part.names[at] for at in relation.members}
                for part in model.parts
                for relation in part.relations
                if isinstance(relation, Sum | Product)
            ]
            self._key_signature = signatures_of(model).get(Remembered.KEYS, "")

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
        state = self.state
        seen = Observation(window, suspected_rows=state.cusum.rows)
        state.rows += window.rows
        state.newest = max(state.newest, window.last_time)
        if window.rows or window.remarks:
            state.error_ratio = window.error_ratio
            state.heard_at = max(state.heard_at, window.closed_at)
            seen.events += [
                self._event(one, "resolved", window.error_ratio, window.closed_at) for one in state.silences
            ]
            state.silences = []
            seen.events += self._fire_rates(rates.without_stuck(window))
        if window.rows:
            state.sightings, change = detect_schema_change(state.sightings, window, state.changes)
            seen.events += self._open(change, state.changes, window.closed_at)
        self._follow_volume(window, seen)
        self._follow_keys(window, seen)
        seen.events += self._fire_drift(window) if window.histograms or (window.rows and state.drifts) else []
        seen.active += self.open
        seen.events += self._resolve(window.closed_at)
        return seen

    def _fire_rates(self, window: Window) -> list[AlertEvent]:
        state = self.state
        window = rates.under_open_columns(window, state.errors, self._equations)
        replayed = cusum.replayed(state.past, window, self.settings.resolve_seconds)
        rates.follow(state.errors, replayed, window, self._scopes, state.parts)
        events = []
        while window.rows and len(state.errors) < _MOST_OPEN:  # one window may show several faults
            known = state.errors + replayed
            state.cusum, fault = rates.in_stream(state.cusum, known, window, state.rows, self._scopes, state.parts)
            if fault is None:
                break
            events += self._open(_with_own_examples(fault, window), state.errors, window.closed_at)
            window = rates.under_open_columns(window, state.errors, self._equations)
        for fault in rates.in_parts(state.parts, state.errors + replayed, window, self._scopes):
            events += self._open(_with_own_examples(fault, window), state.errors, window.closed_at)
        return events

    def _follow_volume(self, window: Window, seen: Observation) -> None:
        state = self.state
        if self._volume is None:
            for incident in [*state.volumes]:
                self._end(incident, state.volumes, seen)
            return
        explained = {column for one in (*state.errors, *state.changes) for column in one.columns}
        explained |= {WHOLE_RECORD for one in state.errors if one.type == "schema"}
        news = self._volume.observe(state.volume, state.volumes, window, explained)
        seen.event_windows = news.event_windows
        # In the order of their times, as one window of a replay may hold several from start to end.
        changes = [(time, True, one) for one, time in news.opened] + [(time, False, one) for one, time in news.ended]
        for time, opened, incident in sorted(changes, key=lambda change: change[0]):
            if opened:
                seen.events += self._open(incident, state.volumes, window.closed_at)
            else:
                self._end(incident, state.volumes, seen)
            seen.moments[incident.id, "firing" if opened else "resolved"] = time

    def _follow_keys(self, window: Window, seen: Observation) -> None:
        state = self.state
        if state.keys.signature != self._key_signature:
            state.keys = keys.KeyState(self._key_signature)
        if (profile := self._profile.keys) and (window.episodes or state.keys.followed):
            keys.take_episodes(state.keys, window, state.rows)
            names = [*state.parts.segments] if profile.field == self.settings.segment else []
            volume = state.volume
            for incident in keys.opening(state.keys, state.of_keys, profile, volume.reached, volume.low_until, names):
                incident.until = state.newest
                seen.events += self._open(incident, state.of_keys, window.closed_at)
        if not (state.of_keys or state.keys.followed):
            return
        for incident in keys.ending(state.keys, state.of_keys, state.rows, state.volume.reached):
            self._end(incident, state.of_keys, seen)

    def _end(self, incident: Incident, known: list[Incident], seen: Observation) -> None:
        if incident in known:  # or else there were too many for it to fire
            known.remove(incident)
            seen.active.append(incident)
            seen.events.append(self._event(incident, "resolved", self.state.error_ratio, seen.window.closed_at))

    def _fire_drift(self, window: Window) -> list[AlertEvent]:
        state = self.state
        if state.model != self.model:
            state.model = self.model
            state.column_drifts = {}
        left_out = cusum.total_of(cusum.without(window.patterns, lambda _, reason: reason == Reason.NEW_VALUE))
        unusable = window.model != self.model or left_out >= (_BIASED_RATIO + self.test.usual.ratio) * window.rows
        sample = state.volume.watermark.end_sample(window.partitions, unusable)
        if sample is Fairness.UNFAIR:
            for column in state.column_drifts.values():
                column.counts = [0] * len(column.counts)
        if unusable or sample is Fairness.UNFAIR:
            return []
        explained = {
            column for one in (*state.drifts, *state.errors, *state.volumes, *state.of_keys) for column in one.columns
        }
        fair = sample is Fairness.FAIR
        drift = detect_drift(
            state.column_drifts, window, self.histograms, self._profile.mixes, state.drifts, explained, fair
        )
        return self._open(drift, state.drifts, window.closed_at)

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
        return self._open(incident, self.state.gaps, now)

    def _silence_seconds(self) -> float:
        """0 for never. A window is heard of only once it closes."""
        seconds = self.settings.silence_seconds
        if seconds is None:
            seconds = 0 if self._volume and self._volume.is_judging(self.state.volume) else _DEFAULT_SILENCE
        return seconds and seconds + self.settings.window_seconds

    def _notice_silence(self, now: float) -> list[AlertEvent]:
        state = self.state
        if not state.heard_at or state.silences or not (seconds := self._silence_seconds()):
            return []
        settled = now - self._listening_since >= min(seconds, _SETTLING_SECONDS)
        if not settled or now - state.heard_at < seconds:
            return []
        cause = f"no record has come since {timestamp(state.heard_at)}"
        return self._open(Incident("drift", [], {_SILENCE: 0}, cause, 0.0, [], now, now), state.silences, now)

    def _open(self, incident: Incident | None, known: list[Incident], now: float) -> list[AlertEvent]:
        if incident is None or len(known) >= _MOST_OPEN:
            return []
        incident.started_at = incident.started_at or now
        # With the window's own time, as two groups that read the same records must not share an incident.
        identity = f"{self.stream} {self.state.rows} {now} {incident.started_at} {incident.columns} {incident.cause}"
        incident.id = hashlib.sha256(identity.encode()).hexdigest()[:_ID_LENGTH]
        if incident.segment and not incident.members:
            incident.cause += f"; mostly where {self.settings.segment} is {incident.segment}"
        known.append(incident)
        return [self._event(incident, "firing", incident.error_ratio, now)]

    def _resolve(self, now: float) -> list[AlertEvent]:
        state = self.state
        events = []
        for known in (state.errors, state.changes, state.drifts, state.gaps):
            for incident in [*known]:
                if self._has_held(incident, now) and self._is_over(incident, known):
                    known.remove(incident)
                    if incident.until:
                        incident.resolved_at = state.newest
                        state.past = [*state.past, incident][-_MOST_OPEN:]
                    events.append(self._event(incident, "resolved", state.error_ratio, now))
        return events

    def _has_held(self, incident: Incident, now: float) -> bool:
        """In a replay, the records' own time does for the wait."""
        hold = self.settings.resolve_seconds
        replayed = 0 < incident.until < self.state.newest - hold - MINUTE
        return replayed or now - max(incident.last_seen_at, self._listening_since) >= hold

    def _is_over(self, incident: Incident, known: list[Incident]) -> bool:
        if known is self.state.errors:
            return cusum.is_over(incident, self._scopes.calm_test(incident, self.state.parts.segments))
        return known is self.state.gaps or incident.has_been_calm

    def _event(self, incident: Incident, status: Literal["firing", "resolved"], ratio: float, now: float) -> AlertEvent:
        event = event_of(incident, self.stream, status, ratio, now, self.on_kafka)
        event.model = self.model
        if self.settings.segment and incident.segment:
            event.segment = Segment(self.settings.segment, incident.segment)
        if status == "resolved" and (end := incident.until if incident.resolved_at else self.state.newest):
            event.ended_at = timestamp(end)
        return event


def _with_own_examples(incident: Incident, window: Window) -> Incident:
    """A sum of evidence may have begun with strays in the same column. The window that completes it has the fault."""
    own = {(column, reason) for column in incident.columns or [WHOLE_RECORD] for reason in incident.reasons}
    patterns = [pattern for pattern in (*window.patterns, *window.remarks) if not own.isdisjoint(pattern.cells)]
    patterns.sort(key=lambda pattern: -pattern.count)
    common = [pattern.example for pattern in patterns if pattern.count >= _EXAMPLE_SHARE * patterns[0].count]
    incident.examples = [*dict.fromkeys(common)][:MOST_EXAMPLES] or incident.examples[:1]
    return incident
