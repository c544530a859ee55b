"""The part of a window that goes by event time: counts by tick, each partition's progress, late records and keys."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from dqwatch.models.stream.clock import MINUTE, EventClock
from dqwatch.models.stream.profile import StreamProfile, members
from dqwatch.models.stream.volume import WHOLE_STREAM
from dqwatch.monitor.core.memory.keys import MOST_EPISODES
from dqwatch.monitor.core.memory.stream_memory import StreamMemory
from dqwatch.monitor.core.segments import NONE, OTHER
from dqwatch.monitor.core.verdicts import QUIET, KeyEpisode
from dqwatch.monitor.core.windows import FLAGGED, SEGMENT_PREFIX, Progress
from dqwatch.monitor.settings import Settings

# These are set by hand.
_IDLE_SECONDS = 2.0  # with no record; what a consumer knows of a partition's end is a fetch old
_BURST = 100  # records in a batch
_MOST_ENDS = 5000  # of episodes in a window, which goes to the state topic as one message


def tick_of(profile: StreamProfile, settings: Settings) -> int:
    """The seconds of event time that are counted together."""
    own = int(profile.volume.tick if profile.volume else MINUTE)
    return math.gcd(own, int(MINUTE) * (settings.event_slide or settings.event_window or 0))


@dataclass
class Records:
    """Some of a window's records. The last axis of each array is the record."""

    partitions: np.ndarray
    offsets: np.ndarray
    produced: np.ndarray
    times: np.ndarray
    flagged: np.ndarray
    sound: np.ndarray  # clean, or with no finding but a new value, which may well be right
    nulls: np.ndarray  # [column and type that may be null, record]
    kinds: np.ndarray
    codes: np.ndarray  # of the categories that have groups
    segments: np.ndarray  # of names, or empty

    def part(self, start: int, end: int) -> Records:
        """Those from `start` up to `end`."""
        return Records(*(array[..., start:end] for array in vars(self).values()))

    @staticmethod
    def joined(parts: Sequence[Records]) -> Records:
        """All of at least one part, in order."""
        return Records(*(np.concatenate(own, axis=-1) for own in zip(*(vars(part).values() for part in parts))))


class Tally:
    """Keeps the clocks of the partitions that one instance reads."""

    def __init__(self, profile: StreamProfile, settings: Settings, memory: StreamMemory) -> None:
        self._profile = profile
        self._tick = tick_of(profile, settings)
        self._memory = memory
        own = {profile.keys and profile.keys.quiet_after and profile.keys.field, *(one.field for one in profile.groups)}
        self._counts_segments = settings.segment not in own
        self._clocks: dict[int, EventClock] = {}
        self._heard_at: dict[int, float] = {}
        self._idle: Collection[int] = ()
        self._newest = 0.0, 0.0  # the furthest clock, and when it got there
        self._returns: list[KeyEpisode] = []  # of quiet keys, later in the batch that is being counted

    def hear(self, partitions: np.ndarray, caught_up: Collection[int], now: float) -> None:
        """Take note of a batch with records from these partitions, after which others are read to their end."""
        if len(partitions) >= _BURST and now - max(self._heard_at.values(), default=now) >= _IDLE_SECONDS / 2:
            self._heard_at = {}  # after a pause, the other partitions' share of it may be on its way
        self._heard_at |= dict.fromkeys(np.unique(partitions).tolist(), now)
        self._idle = [one for one in caught_up if now - self._heard_at.setdefault(one, now) >= _IDLE_SECONDS]

    def keep_only(self, partitions: Collection[int]) -> None:
        """Forget the other partitions."""
        self._clocks = {partition: clock for partition, clock in self._clocks.items() if partition in partitions}
        self._heard_at = {}
        self._idle = ()

    def advance(self, records: Records | None, now: float) -> tuple[np.ndarray, dict[int, Progress]]:
        """The clock of each record's partition once it has been read, and the progress of all that have news."""
        clocks = np.zeros(len(records.times) if records else 0)
        progress = {one: Progress(0.0, self._clocks.get(one, EventClock()).now, True) for one in self._idle}
        for partition in np.unique(records.partitions).tolist() if records else ():
            assert records
            own = records.partitions == partition
            clocks[own] = passed = self._clocks.setdefault(partition, EventClock()).advance(records.times[own])
            if passed[-1]:
                progress[partition] = Progress(passed.item(np.argmax(passed > 0)), passed.item(-1), False)
                self._newest = (passed.item(-1), now) if passed[-1] > self._newest[0] else self._newest
        return clocks, progress

    def ticks(self, records: Records, clocks: np.ndarray) -> dict[int, dict[str, int]]:
        """A record with no time is counted at its partition's clock."""
        times = np.where(np.isnan(records.times), clocks, records.times)
        if not times.any():
            return {}
        ticks = np.floor(times / self._tick)
        order = np.argsort(ticks, kind="stable")
        firsts = np.flatnonzero(np.diff(ticks[order], prepend=-np.inf))
        starts = ticks[order[firsts]] * self._tick
        groups = [(WHOLE_STREAM, times > 0), (FLAGGED, records.flagged)]
        groups += members(self._profile, records.kinds, records.codes)
        if self._counts_segments:
            named = {*records.segments.tolist()} - {NONE, OTHER}
            groups += [(SEGMENT_PREFIX + name, records.segments == name) for name in sorted(named)]
        names, masks = zip(*groups)
        counts = np.add.reduceat(np.array(masks).take(order, 1), firsts, axis=1, dtype=int)
        found = {
            int(start): {name: count for name, count in zip(names, own) if count}
            for start, own in zip(starts.tolist(), counts.T.tolist())
        }
        return {start: counts for start, counts in found.items() if counts and start > 0}

    def episodes(self, shown: Sequence[KeyEpisode], progress: dict[int, Progress], now: float) -> list[KeyEpisode]:
        """Of those that the window's records have `shown`, and of the keys that are missed at its end."""
        going_on = {(one.key, one.column): one for one in shown}
        ended = [one for one in shown if one.over][:_MOST_ENDS]
        stuck = [one for one in going_on.values() if not one.over][:MOST_EPISODES]
        # A run that has come and gone within the window is told of before its end.
        passed = {(one.key, one.column): one for one in shown if not one.over and going_on[one.key, one.column].over}
        quiet = []
        for partition, own in progress.items():
            newest, reached_at = self._newest
            clock = newest + (now - reached_at) if own.idle and newest else own.last
            quiet += self._memory.quiet(partition, clock)
            away = (one for one in self._returns if one.example.partition == partition and one.due < clock)
            quiet += [msgspec.structs.replace(one, over=False) for one in away]
        return [*[*passed.values()][:MOST_EPISODES], *ended, *stuck, *quiet[:MOST_EPISODES]]

    def expect(self, episodes: Sequence[tuple[int, KeyEpisode]], end: int) -> None:
        """The memory is ahead of the window by the batch's records from `end` on, which may bring quiet keys back."""
        self._returns = [one for position, one in episodes if position >= end and one.column == QUIET]
