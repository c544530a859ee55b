"""Count training's records by event time, and run the volume detector over them."""

import copy
import math
from collections.abc import Iterator, Mapping

import numpy as np

from dqwatch.models.stream.clock import MINUTE, WEEK
from dqwatch.models.stream.schedule import SLOT, Schedule
from dqwatch.models.stream.volume import WHOLE_STREAM, VolumeCusum, VolumeDetector, fall_evidence

# These are set by hand.
_TICKS = (MINUTE, 5 * MINUTE, 10 * MINUTE, SLOT)  # the first that usually holds `_RECORDS_IN_TICK`
_RECORDS_IN_TICK = 4
_MOST_TICKS = 60_000  # of the history, the latest; it bounds the time that training takes
_SHORTEST = 10 * MINUTE
_STRAY_TIMES = 0.001  # of the records at either end may be dated wrongly
_READ_TWICE_BELOW = 2 * WEEK  # a shorter history has too few days left to judge once it has learned from some

Ticks = list[dict[str, int] | None]  # the records of each group, or None where the sample does not tell


def learn_volume(times: np.ndarray, rows: np.ndarray, groups: Mapping[str, np.ndarray]) -> VolumeDetector | None:
    """A detector that has read the history, or None if that spans too little time.

    `rows` counts the source's records up to each one, so it jumps where some are left out. `groups` has masks.
    """
    known = ~np.isnan(times)
    first, last = np.quantile(times[known], (_STRAY_TIMES, 1 - _STRAY_TIMES))
    if last - first < _SHORTEST:
        return None
    rate = np.ptp(rows) / (last - first)
    tick = next((tick for tick in _TICKS if rate * tick >= _RECORDS_IN_TICK), SLOT)
    end = last // tick * tick
    start = max(math.ceil(first / tick) * tick, end - _MOST_TICKS * tick)
    if end <= start:
        return None
    edges = np.arange(start, end + tick / 2, tick)
    ticks = [*_counted(times[known], rows[known], {name: mask[known] for name, mask in groups.items()}, edges)]
    detector = VolumeDetector(tick, learning_until=math.inf)
    for name in groups:
        detector.follow(name)
    _read(detector, start, ticks, judge_unsure=False)
    again = copy.deepcopy(detector)
    if end - start < _READ_TWICE_BELOW:
        _read(again, start, ticks, judge_unsure=True)
    for name, group in detector.groups.items():
        own = again.groups[name]
        group.low = VolumeCusum(peaks=own.low.peaks)
        group.high = VolumeCusum(peaks=own.high.peaks)
    detector.learning_until = detector.started_at = detector.next_tick = detector.heard_at = 0.0
    detector.schedule = Schedule(detector.schedule.weeks, detector.schedule.recent)  # with no forecast made on the way
    return detector


def worst_fall(members: np.ndarray) -> float:
    """The most evidence for a fall in a group's share, given a mask of its records in the order they came."""
    sums = np.cumsum(fall_evidence(members.astype(float), float(members.mean())))
    return float(np.max(sums - np.minimum(np.minimum.accumulate(sums), 0)))


def _read(detector: VolumeDetector, start: float, ticks: Ticks, judge_unsure: bool) -> None:
    detector.start_at(start)
    for at, counts in enumerate(ticks):
        if counts is not None:
            if detector.next_tick != start + at * detector.tick:
                detector.end_slot()
                detector.start_at(start + at * detector.tick)
            detector.add(counts, math.inf, judge_unsure)
    detector.end_slot()


def _counted(
    times: np.ndarray, rows: np.ndarray, groups: Mapping[str, np.ndarray], edges: np.ndarray
) -> Iterator[dict[str, int] | None]:
    """Records that are left out are spread evenly over their gap, unless that is longer than half an hour."""
    sampled = np.histogram(times, edges)[0]
    by_group = {name: np.histogram(times[mask], edges)[0] for name, mask in groups.items()}
    ordered = np.sort(times)
    skipped = np.diff(rows, prepend=rows[0] - 1) - 1
    totals = sampled + np.diff(np.interp(edges, ordered, skipped.cumsum())).round().astype(int)
    hidden = np.zeros(len(sampled), bool)
    for at in np.flatnonzero((skipped[1:] > _RECORDS_IN_TICK) & (np.diff(ordered) > SLOT)):
        hidden |= (edges[1:] > ordered[at]) & (edges[:-1] < ordered[at + 1])
    # A tick that has none of the sample's records has the mix of the last one that had.
    mixes = np.maximum.accumulate(np.where(sampled > 0, np.arange(len(sampled)), 0))
    scales = totals / np.maximum(sampled[mixes], 1)
    columns = [totals, *((counts[mixes] * scales).round().astype(int) for counts in by_group.values())]
    for unknown, counts in zip(hidden.tolist(), np.column_stack(columns).tolist()):
        yield None if unknown else {name: count for name, count in zip([WHOLE_STREAM, *groups], counts) if count}
