"""Event time as one partition tells it, in spite of records that are out of order or dated far ahead."""

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
# These are set by hand.
_WITNESSES = 9  # the clock follows the median of so many records, so that a few wrong times cannot move it
_MOST_BEHIND = 5000  # records in a row that are over a day behind the clock, after which it is the clock that is wrong


class EventClock(msgspec.Struct):
    """The latest time that most of some consecutive records have reached, in Unix seconds, or 0 before there is one."""

    now: float = 0.0
    recent: list[float] = msgspec.field(default_factory=lambda: [0.0] * (_WITNESSES - 1))
    behind: int = 0

    def advance(self, times: np.ndarray) -> np.ndarray:
        """Take the times of the next records, with NaN for those that have none. Gives the clock after each."""
        known = ~np.isnan(times)
        padded = np.concatenate([self.recent, times[known]])
        if not known.any():
            return np.full(len(times), self.now)
        medians = _running_medians(padded)
        self.recent = padded[1 - _WITNESSES :].tolist()
        self.behind = self.behind + len(medians) if medians.max() < self.now - DAY else 0
        start = self.now if self.behind <= _MOST_BEHIND else medians[0]
        clocks = np.maximum.accumulate(np.concatenate([[start], medians]))
        self.now = float(clocks[-1])
        return clocks[np.cumsum(known)]


def _running_medians(times: np.ndarray) -> np.ndarray:
    """The median of each `_WITNESSES` in a row. Times that are in order, as most are, need no sorting."""
    middle = _WITNESSES // 2
    if (times[1:] >= times[:-1]).all():
        return times[middle:-middle]
    return np.sort(sliding_window_view(times, _WITNESSES), axis=1)[:, middle]


def spoken(seconds: float) -> str:
    """A length of time in round words, such as "3 hours"."""
    unit, name = (
        (DAY, "days") if seconds >= 2 * DAY else (HOUR, "hours") if seconds >= 2 * HOUR else (MINUTE, "minutes")
    )
    return f"{seconds / unit:.0f} {name}"


def credible(times: np.ndarray, produced: np.ndarray | float) -> np.ndarray:
    """The event times, with NaN for those before 1970 or over a day after their message, as no time zone is."""
    return np.where((times <= 0) | (times > produced + DAY), np.nan, times)
