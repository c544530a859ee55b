"""Tests of a count of flagged records against what clean stretches of the stream show."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import betaln, gammaln

from dqwatch.models.stream.rates import UsualRatio

# Set by hand, to trade false alarms against missing a small fault.
_WINDOW_LEVEL = 0.003  # the share of clean windows that may alert
_LEAST_EXCESS = 0.015  # over the usual ratio, or half of that ratio if it is more
_HIGHEST_LEAST_RATIO = 0.95  # so that a window can alert however high the usual ratio is
# The error ratios that an incident may have: a geometric grid from just above the least ratio to nearly 1.
# Set by hand; each point costs time in every window.
_GRID_POINTS = 12
_GRID_MARGIN = 0.01  # or less, where the least excess is
_HIGHEST_GRID_START = 0.96
_GRID_END = 0.99
_CACHED_SIZES = 2048  # set by hand, to hold every size that a window can have at the default settings
_ROUNDING = 1e-9  # keeps a product that should be whole from falling just below


class RatioTest:
    """A beta-binomial test: the share of clean records that get flagged itself varies from stretch to stretch."""

    def __init__(self, usual: UsualRatio, least_excess: float = _LEAST_EXCESS) -> None:
        self.usual = usual
        self._a = usual.ratio * usual.concentration
        self._b = (1 - usual.ratio) * usual.concentration
        # However many records prove it, a ratio below this is no incident.
        self.least_ratio = min(usual.ratio + max(least_excess, usual.ratio / 2), _HIGHEST_LEAST_RATIO)
        start = min(self.least_ratio + min(_GRID_MARGIN, least_excess), _HIGHEST_GRID_START)
        ratios = np.geomspace(start, _GRID_END, _GRID_POINTS).tolist()
        self._incident_logs = [(math.log(ratio), math.log1p(-ratio)) for ratio in ratios]
        self.most_flagged = lru_cache(maxsize=_CACHED_SIZES)(self._most_flagged)

    def _most_flagged(self, rows: int) -> int:
        """The highest count at which a window of this size does not alert."""
        if self.usual.window_limit is not None:
            return math.floor(self.usual.window_limit * rows + _ROUNDING)
        counts = np.arange(rows + 1)
        ways = gammaln(rows + 1) - gammaln(counts + 1) - gammaln(rows - counts + 1)
        chances = np.exp(ways + betaln(counts + self._a, rows - counts + self._b) - betaln(self._a, self._b))
        return max(int(np.searchsorted(chances.cumsum(), 1 - _WINDOW_LEVEL)), math.floor(self.least_ratio * rows))

    def alerts(self, flagged: int, rows: int) -> bool:
        """Whether one window, taken alone, has more flagged records than is usual for its size."""
        return flagged > self.most_flagged(rows)

    def evidence(self, flagged: float, rows: float) -> float:
        """The log likelihood ratio of an incident of any size to a usual stretch."""
        logs = [flagged * wrong + (rows - flagged) * right for wrong, right in self._incident_logs]
        top = max(logs)
        incident = top + math.log(sum(math.exp(log - top) for log in logs) / len(logs))
        return incident - _log_beta(flagged + self._a, rows - flagged + self._b) + _log_beta(self._a, self._b)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
