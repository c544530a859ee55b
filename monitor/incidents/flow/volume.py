"""Hand the ticks that the watermark has passed to the volume detector, and make incidents of its alarms."""

import copy
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import msgspec
from xxhash import xxh3_64_hexdigest

from dqwatch.models.stream.clock import DAY, MINUTE, spoken
from dqwatch.models.stream.profile import StreamProfile
from dqwatch.models.stream.volume import (
    PEAK_MARGIN,
    WHOLE_STREAM,
    VolumeCusum,
    VolumeDetector,
    fall_evidence,
)
from dqwatch.models.structure.record_types import UNKNOWN_TYPE
from dqwatch.monitor.core.segments import MOST_SEGMENTS
from dqwatch.monitor.core.tally import tick_of
from dqwatch.monitor.core.windows import FLAGGED, SEGMENT_PREFIX, WHOLE_RECORD, Window
from dqwatch.monitor.incidents.events import Incident
from dqwatch.monitor.incidents.flow.event_windows import EventWindow, add_tick
from dqwatch.monitor.incidents.flow.watermark import Watermark
from dqwatch.monitor.settings import Settings

# These are set by hand.
_LEARNING = 2 * DAY  # where training knew no times: a day to learn from, and one to see how far the stream strays
_LEAST_ALLOWANCE = 15.0  # seconds that a tick waits for records that are out of order
_PATIENCE_MARGIN = 1.5  # times how late most of a window's records were, where their ticks had been judged
_MOST_PENDING = 30_000  # counts that wait for a partition, which the state must hold; older ones go unjudged
# A silence of the whole stream that is so long excuses its keys', also where no records were known to be due.
_PAUSE_INTERVALS = 4
_LEAST_PAUSE = 5 * MINUTE
_LONGEST_GAP = 60 * DAY


class VolumeState(msgspec.Struct):
    """What a tracker remembers of volume."""

    signature: str = ""  # of what the detector started from
    detector: VolumeDetector | None = None
    watermark: Watermark = msgspec.field(default_factory=Watermark)
    reached: float = 0.0  # the watermark
    pending: dict[int, dict[str, int]] = {}  # the ticks that are yet to be judged
    patience: float = 0.0  # seconds, for a producer that has been seen to send in batches
    panes: list[EventWindow] = []
    latest: EventWindow | None = None
    low_until: float = 0.0  # the last tick at which the whole stream was low, seemed to be, or paused
    untimed: dict[str, VolumeCusum] = {}  # by type, where the records have no times
    muted: list[str] = []  # alarms that another incident has explained


@dataclass
class VolumeNews:
    """What one window has brought about. Each incident comes with the event time of that, or 0."""

    opened: list[tuple[Incident, float]] = field(default_factory=list)
    ended: list[tuple[Incident, float]] = field(default_factory=list)
    event_windows: list[EventWindow] = field(default_factory=list)


class VolumeWatch:
    """One model's checks of volume. An event names a group's value only if its field is the segment's."""

    def __init__(self, profile: StreamProfile, settings: Settings, sees_all: bool = True) -> None:
        self._profile = profile
        self._settings = settings
        self._sees_all = sees_all
        self._tick = tick_of(profile, settings)
        self._least = -math.log(settings.false_incident_rate)
        self._groups = {group.name: group for group in profile.groups}
        self._allowance = max(profile.lateness.allowance if profile.lateness else 0, _LEAST_ALLOWANCE)
        self._pause = max(_PAUSE_INTERVALS * (profile.keys.interval or 0 if profile.keys else 0), _LEAST_PAUSE)
        self._signature = xxh3_64_hexdigest(msgspec.json.encode((profile.volume, profile.groups, self._tick)))

    def is_judging(self, state: VolumeState) -> bool:
        """Whether the stream's usual volume is known, so that a silence would be an incident of volume."""
        detector = state.detector
        return bool(detector and detector.next_tick > detector.learning_until and detector.forecast)

    def observe(
        self, state: VolumeState, incidents: list[Incident], window: Window, explained: Collection[str]
    ) -> VolumeNews:
        """Take a window. `incidents` are the open ones of volume, and stay as they are but for their members.

        The `explained` columns have an incident of another kind, which their values' volume is taken to be part of.
        With the whole record or the time field among them, all volume is: such records cannot be counted.
        """
        news = VolumeNews()
        incidents = [*incidents]
        if state.signature != self._signature or state.detector is None:
            self._start(state)
        detector = state.detector
        assert detector
        self._take_ticks(state, detector, window)
        if not (window.ticks or state.watermark.newest):
            self._weigh_untimed(state, window)
        reached = state.watermark.see(window)
        if reached and (not detector.next_tick or reached < state.reached - DAY):
            self._start_at(state, detector, state.watermark.start or reached)
        state.reached = reached or state.reached
        self._skip_long_gaps(state, detector)
        waiting = max(self._allowance, state.patience)
        while detector.next_tick and detector.next_tick + self._tick + waiting <= reached:
            if self._judge_tick(state, detector, incidents, news):
                self._reconcile(state, incidents, explained, news, detector.next_tick + waiting)
        self._reconcile(state, incidents, explained, news, reached)
        if window.progress and len(state.pending) * len(detector.groups) > _MOST_PENDING:
            self._bound_pending(state, detector)
        return news

    def _start(self, state: VolumeState) -> None:
        """With a new history. Ticks that were counted for the old one name other groups."""
        state.signature = self._signature
        state.detector = copy.deepcopy(self._profile.volume) or VolumeDetector(self._tick)
        state.detector.tick = self._tick
        state.detector.sees_all = self._sees_all
        for name in self._groups:
            state.detector.follow(name)
        state.watermark.start = state.watermark.newest
        state.pending = {}
        state.untimed = {}

    def _start_at(self, state: VolumeState, detector: VolumeDetector, time: float) -> None:
        first = (time // self._tick + 1) * self._tick
        if not (detector.next_tick or self._profile.volume):
            detector.learning_until = first + _LEARNING
        detector.start_at(first)
        state.pending = {start: counts for start, counts in state.pending.items() if start >= first}

    def _take_ticks(self, state: VolumeState, detector: VolumeDetector, window: Window) -> None:
        missed = {}
        for start, counts in window.ticks.items():
            if start < detector.next_tick:
                missed[start] = counts.get(WHOLE_STREAM, 0)
                continue
            own = state.pending.setdefault(start // self._tick * self._tick, {})
            for name, count in counts.items():
                own[name] = own.get(name, 0) + count
                if name not in detector.groups and name.startswith(SEGMENT_PREFIX):
                    self._follow_segment(detector, name)
        # Records whose ticks were judged by the wall clock while none came: the next such pause gets that long.
        if 2 * sum(missed.values()) > window.rows and state.reached > state.watermark.newest:
            state.patience = min(max(state.patience, _PATIENCE_MARGIN * (state.reached - min(missed))), DAY)

    def _skip_long_gaps(self, state: VolumeState, detector: VolumeDetector) -> None:
        """Records after a gap of months are another period, as in a file of two, and not the end of a silence."""
        if detector.next_tick and state.reached - detector.next_tick > _LONGEST_GAP:
            starts = [
                detector.next_tick,
                *sorted(start for start in state.pending if start < state.reached),
                state.reached,
            ]
            if ends := [end for start, end in pairwise(starts) if end - start > _LONGEST_GAP]:
                self._start_at(state, detector, ends[-1])

    def _follow_segment(self, detector: VolumeDetector, name: str) -> None:
        """No history says how far it strays, so it needs more evidence."""
        if len(detector.groups) <= len(self._groups) + MOST_SEGMENTS:
            detector.follow(name)
            detector.groups[name].low.peaks = self._least, self._least

    def _bound_pending(self, state: VolumeState, detector: VolumeDetector) -> None:
        """Ticks that lie beyond all clocks are wrong, and go first. Then go those that a lagging partition holds up."""

        def has_too_many() -> bool:
            return sum(map(len, state.pending.values())) > _MOST_PENDING

        if has_too_many():
            state.pending = {start: own for start, own in state.pending.items() if start <= state.watermark.newest}
        if has_too_many():
            self._start_at(state, detector, sorted(state.pending)[len(state.pending) // 2])

    def _judge_tick(
        self, state: VolumeState, detector: VolumeDetector, incidents: list[Incident], news: VolumeNews
    ) -> bool:
        """Whether any sum has alarmed or come to rest."""
        start = detector.next_tick
        counts = state.pending.pop(int(start), {})
        tick = EventWindow(
            start, start + self._tick, counts.get(WHOLE_STREAM, 0), counts.pop(FLAGGED, 0), detector.expected
        )
        changed = detector.add(counts, self._least)
        state.patience *= 0.5 ** (self._tick / DAY)
        low = detector.groups[WHOLE_STREAM].low
        if low.alarmed or low.evidence > self._least / 2 or start - detector.heard_at > self._pause:
            state.low_until = tick.end
        tick.incident = bool(incidents)
        if closed := add_tick(state.panes, tick, self._settings):
            state.latest = closed
            news.event_windows.append(closed)
        return bool(changed)

    def _weigh_untimed(self, state: VolumeState, window: Window) -> None:
        """With no times there is no volume, but a type's share of the records can still fall."""
        for group in (group for group in self._profile.groups if group.is_type and window.types):
            cusum = state.untimed.setdefault(group.name, VolumeCusum())
            count = window.types.get(group.code, 0)
            expected = group.share * (window.rows - window.types.get(UNKNOWN_TYPE, 0))
            cusum.add(fall_evidence(float(count), expected), 0.0, count, expected)
            cusum.settle(max(self._least + math.log(len(self._groups)), PEAK_MARGIN * group.worst_fall))

    def _alarms(self, state: VolumeState) -> Iterator[tuple[str, VolumeCusum]]:
        """By the name that an incident has for each as its member. A fall comes first, as it may cause a rise."""
        groups = state.detector.groups.items() if state.detector else ()
        yield from ((f"low {name}", own.low) for name, own in groups if own.low.alarmed)
        yield from ((f"low {name}", cusum) for name, cusum in state.untimed.items() if cusum.alarmed)
        # A value or a segment that grows is a change of mix, as with a new version or market.
        rising = ((name, own.high) for name, own in groups if self._is_vital(name))
        yield from ((f"high {name}", cusum) for name, cusum in rising if cusum.alarmed)

    def _reconcile(
        self, state: VolumeState, incidents: list[Incident], explained: Collection[str], news: VolumeNews, now: float
    ) -> None:
        """An alarm joins an incident that fired after its own evidence began, or that is the whole stream's."""
        alarms = dict(self._alarms(state))
        state.muted = [member for member in state.muted if member in alarms]
        for incident in [*incidents]:
            incident.members = [member for member in incident.members if member in alarms]
            if not incident.members:
                incidents.remove(incident)
                news.ended.append((incident, now))
        for member, cusum in alarms.items():
            if member in state.muted or any(member in incident.members for incident in incidents):
                continue
            direction, _, name = member.partition(" ")
            kin = [one for one in incidents if cusum.since <= one.until or f"{direction} " in one.members]
            if kin := [one for one in kin if not (one.mild and member == "low ")]:
                kin[0].members.append(member)
            elif any(column in explained for column in (self._field_of(name), self._profile.time_field, WHOLE_RECORD)):
                state.muted.append(member)
            elif self._is_vital(name) or not cusum.is_relabelled:
                incidents.append(self._incident(state, member, cusum, now))
                news.opened.append((incidents[-1], now))

    def _is_vital(self, name: str) -> bool:
        """The whole stream and its types. Another group may give way to its siblings, which is for drift to report."""
        return name == WHOLE_STREAM or (name in self._groups and self._groups[name].is_type)

    def _field_of(self, name: str) -> str | None:
        if name.startswith(SEGMENT_PREFIX):
            return self._settings.segment
        return self._groups[name].field if name in self._groups else None

    def _incident(self, state: VolumeState, member: str, cusum: VolumeCusum, now: float) -> Incident:
        assert state.detector
        direction, _, name = member.partition(" ")
        group = self._groups.get(name)
        column = self._field_of(name)
        segment = None
        if column and column == self._settings.segment:
            segment = group.value if group else name.removeprefix(SEGMENT_PREFIX)
        whose = f" where {column} is {segment}" if segment else f" of {group.label}" if group else ""
        within = f" in {spoken(max(state.detector.next_tick - cusum.since, 2 * MINUTE))}" if cusum.since else ""
        cause = f"{cusum.records:,} records{whose} came{within}, where about {cusum.expected:,.0f} were due"
        incident = Incident(
            "drift", [column] if column else [], {f"volume_{direction}": 0}, cause, 0.0, [], cusum.since, 0.0
        )
        incident.members = [member]
        incident.segment = segment
        incident.until = now
        forecast = state.detector.forecast
        sure = not cusum.since or bool(forecast and forecast.sure)
        vital = self._is_vital(name) or cusum.is_telling
        incident.mild = direction == "high" or not (sure and vital)
        return incident
