"""The event time up to which all of a stream's partitions have been counted."""

from enum import Enum, auto

import msgspec

from dqwatch.models.stream.clock import DAY
from dqwatch.monitor.core.windows import Window

# How much less event time than the fastest partition the slowest may have covered. Set by hand: the mix of their
# records is then off by far less than a drift.
_UNEVEN_SHARE = 0.2
# That a partition is idle may be old news, as for all the windows of one batch. So it must stay idle this long after
# the stream has got somewhere, before it is taken to be there too. Set by hand, well above the time of a fetch.
_PROOF_SECONDS = 3.0


class Fairness(Enum):
    """Whether some records stand for all partitions, whose keys may differ much."""

    FAIR = auto()
    UNFINISHED = auto()  # some partitions are yet to catch up
    UNFAIR = auto()


class Watermark(msgspec.Struct):
    """A partition that is being read has come as far as its records. An idle one keeps up with the stream.

    While no record comes at all, the stream's time runs on as the wall clock does, so that a silence is seen. A
    partition that nobody reports on holds the watermark, so that a crash or a backlog is not taken for one.
    """

    marks: dict[int, float] = {}  # by partition
    clocks: dict[int, float] = {}  # the same, by its own records alone
    promised: dict[int, float] = {}  # the stream's time at its last report, which it has reached if it is idle still
    promised_at: dict[int, float] = {}
    newest: float = 0.0
    newest_seen_at: float = 0.0
    start: float = 0.0  # from when all partitions have been counted
    idle: set[int] = set()  # at their last report
    even_at: dict[int, float] = {}  # where each was at the start of this sample
    has_gaps: bool = False  # of this sample

    def see(self, window: Window) -> float:
        """Take a window's progress. Gives the watermark, or 0 while some partition has not been heard of."""
        renewed = []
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
            if not progress.idle or window.closed_at - self.promised_at.get(partition, 0.0) >= _PROOF_SECONDS:
                reached = self.promised.get(partition, 0.0) if progress.idle else progress.last
                self.marks[partition] = max(self.marks[partition], reached)
                renewed.append(partition)
        running = self.newest and self.newest + max(window.closed_at - self.newest_seen_at, 0)
        self.promised |= dict.fromkeys(renewed, running)
        self.promised_at |= dict.fromkeys(renewed, window.closed_at)
        return min(self.marks.get(partition, 0.0) for partition in range(window.partitions))

    def end_sample(self, partitions: int, left_out: bool) -> Fairness:
        """What the records since the last sample are, after a window that may have been `left_out` of them."""
        if partitions == 1:
            return Fairness.FAIR
        self.has_gaps |= left_out
        moves = {partition: self.clocks[partition] - start for partition, start in self.even_at.items()}
        most = max(moves.values(), default=0.0)
        # One that was idle before the others leapt ahead may have had its share of that since.
        resting = {one for one in self.idle if self.newest - self.marks[one] <= _UNEVEN_SHARE * most}
        busy = [partition for partition in range(partitions) if partition not in resting]
        even = all(most - moves.get(one, 0.0) <= _UNEVEN_SHARE * most for one in busy)
        # Once they are level, none will catch up any more.
        level = all(self.newest - self.clocks.get(one, 0.0) <= _UNEVEN_SHARE * most / 2 for one in busy)
        if not (even or level):
            return Fairness.UNFINISHED
        sample = Fairness.FAIR if even and not self.has_gaps else Fairness.UNFAIR
        self.even_at = {one: self.newest if one in self.idle else clock for one, clock in self.clocks.items() if clock}
        self.has_gaps = False
        return sample
