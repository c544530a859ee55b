"""The event time up to which all of a stream's partitions have been counted."""

import math

import msgspec

from dqwatch.models.stream.clock import DAY, HOUR
from dqwatch.monitor.core.windows import Window

# How much less event time than the fastest partition the slowest may have covered. Both are set by hand.
_UNEVEN_SHARE = 0.2  # the mix is then off by far less than a drift
_MOST_UNEVEN = HOUR  # as it catches up in the next sample, which must then be several times as long


class Watermark(msgspec.Struct):
    """A partition that is being read has come as far as its records. An idle one keeps up with the stream.

    While no record comes at all, the stream's time runs on as the wall clock does, so that a silence is seen. A
    partition that nobody reports on holds the watermark, so that a crash or a backlog is not taken for one.
    """

    marks: dict[int, float] = {}  # by partition
    clocks: dict[int, float] = {}  # the same, by its own records alone
    promised: dict[int, float] = {}  # the stream's time at its last report, which it has reached if it is idle still
    newest: float = 0.0
    newest_seen_at: float = 0.0
    start: float = 0.0  # from when all partitions have been counted
    idle: set[int] = set()  # at their last report
    even_at: dict[int, float] = {}  # where each was when they had last moved evenly

    def see(self, window: Window) -> float:
        """Take a window's progress. Gives the watermark, or 0 while some partition has not been heard of."""
        for partition, progress in window.progress.items():
            went_back = 0 < progress.last < self.clocks.get(partition, 0) - DAY
            if partition not in self.marks or went_back:
                self.start = max(self.start * (not went_back), progress.first)
                self.marks[partition] = 0.0
                self.even_at.pop(partition, None)
            if progress.last:
                self.even_at.setdefault(partition, progress.first or progress.last)
            (self.idle.add if progress.idle else self.idle.discard)(partition)
            self.clocks[partition] = progress.last or self.clocks.get(partition, 0.0)
            if progress.last > self.newest or went_back:
                self.newest = max(self.clocks.values())
                self.newest_seen_at = window.closed_at
            reached = self.promised.get(partition, 0.0) if progress.idle else progress.last
            self.marks[partition] = max(self.marks[partition], reached)
        running = self.newest and self.newest + max(window.closed_at - self.newest_seen_at, 0)
        self.promised |= dict.fromkeys(window.progress, running)
        return min(self.marks.get(partition, 0.0) for partition in range(window.partitions))

    def has_moved_evenly(self, partitions: int) -> bool:
        """Whether the records since it last said so are a fair sample of all partitions, whose keys may differ much."""
        moves = {partition: self.clocks[partition] - start for partition, start in self.even_at.items()}
        least = min((moves.get(one, 0.0) for one in range(partitions) if one not in self.idle), default=math.inf)
        most = max(moves.values(), default=0.0)
        if partitions > 1 and most - least > min(_UNEVEN_SHARE * most, _MOST_UNEVEN):
            return False
        self.even_at = {one: self.newest if one in self.idle else clock for one, clock in self.clocks.items() if clock}
        return True
