"""How many records a minute each half hour of the week has had, and what to expect of the next one."""

import math
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.ndimage import uniform_filter1d

from dqwatch.models.stream.clock import DAY, HOUR, WEEK

SLOT = HOUR / 2
_SLOTS_A_DAY = round(DAY / SLOT)
SLOTS = round(WEEK / SLOT)
_SLOT_STARTS = SLOT * np.arange(SLOTS + 1)
_WEEKEND = (2, 3)  # 1970 began on a Thursday, and so does the week here
_IS_WEEKEND = np.isin(np.arange(7), _WEEKEND)
# These are set by hand.
_WEEKS_KEPT = 5  # a median of them passes over two holidays, and follows a new level within three weeks
_RECENT_SLOTS = 4
_POOLED_RECORDS = 4  # a slow stream's half hours are averaged with their neighbours until they have about so many
_SHIFTS = (-2, 0, 2)  # slots; a day may come an hour early or late, as when the clocks change
_NEARBY = np.add.outer(_SHIFTS, np.arange(SLOTS)) % SLOTS
_DIGITS = 3  # of a stored rate
_LEAST_WEIGHT = 1e-3  # of a closed half hour in busy time, so that this can be turned back into a time


class Forecast(NamedTuple):
    """Records a minute: the likeliest rate, and the lowest and highest that would be no surprise."""

    usual: float
    low: float
    high: float
    sure: bool  # this time of day has been seen on such a day, a weekday or one of a weekend


def slot_of(time: float) -> int:
    """Which half hour of the week a Unix time lies in."""
    return int(time // SLOT) % SLOTS


def is_weekend(time: float) -> bool:
    """In UTC."""
    return int(time // DAY) % 7 in _WEEKEND


def _on_clock(times: np.ndarray, clock: np.ndarray) -> np.ndarray:
    weeks, rest = np.divmod(times, WEEK)
    return np.asarray(weeks * clock[-1] + np.interp(rest, _SLOT_STARTS, clock))


def _median(rates: np.ndarray) -> np.ndarray:
    """Of each column's known rates. `np.nanmedian` is slow, and a replay needs this twice for each day."""
    known = np.count_nonzero(~np.isnan(rates), axis=0)
    middle = np.take_along_axis(np.sort(rates, axis=0), np.array([(known - 1) // 2, known // 2]), 0)
    return np.asarray(middle.mean(0))


def _spread(rates: np.ndarray) -> np.ndarray:
    """The mean, least and greatest of each column's known rates."""
    known = ~np.isnan(rates)
    with np.errstate(invalid="ignore"):
        return np.array([rates.sum(0, where=known) / known.sum(0), np.fmin.reduce(rates), np.fmax.reduce(rates)])


def _filled(rates: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(rates), otherwise, rates)


class Schedule(msgspec.Struct, dict=True):
    """With a short history, it falls back from the week to the day, and from the day to the recent level."""

    weeks: list[list[float]] = msgspec.field(default_factory=lambda: [[] for _ in range(SLOTS)])  # by slot
    recent: list[float] = []

    def add(self, time: float, rate: float, is_recent: bool) -> None:
        """Note the records a minute of the half hour that `time` lies in, and if `is_recent`, as the recent level."""
        rate = float(f"{rate:.{_DIGITS}g}")
        slot = slot_of(time)
        self.weeks[slot] = [*self.weeks[slot], rate][-_WEEKS_KEPT:]
        self.recent = [*self.recent, rate][-_RECENT_SLOTS:] if is_recent else self.recent
        if slot % (_SLOTS_A_DAY // 2) == 0:  # no slot is asked for again within a day
            self.__dict__.pop("_forecasts", None)

    def rescale(self, factor: float) -> None:
        """Take all of the past to have been this many times as busy."""
        self.weeks = [[rate * factor for rate in rates] for rates in self.weeks]
        self.recent = [rate * factor for rate in self.recent]
        self.__dict__.pop("_forecasts", None)

    def forecast(self, time: float) -> Forecast | None:
        """For the half hour that `time` lies in. None with no history at all."""
        usual, low, high, sure = self._forecasts[slot_of(time)].tolist()
        if not math.isnan(usual):
            return Forecast(usual, low, high, bool(sure))
        recent = self.recent
        return Forecast(sum(recent) / len(recent), min(recent), max(recent), False) if recent else None

    def usual_time(self, times: np.ndarray) -> np.ndarray:
        """Unix times on a clock that runs as fast as records usually come, and so all but stops at a closed hour."""
        return _on_clock(times, self._clocks[0])

    def busy_time(self, times: np.ndarray) -> np.ndarray:
        """The same by the fewest records that would be no surprise, so that it never runs faster."""
        return _on_clock(times, self._clocks[1])

    def time_at(self, busy: float) -> float:
        """The reverse of `busy_time`."""
        weeks, rest = divmod(busy, self._clocks[1][-1])
        return float(weeks * WEEK + np.interp(rest, self._clocks[1], _SLOT_STARTS))

    @cached_property
    def _clocks(self) -> np.ndarray:
        """What each of the two shows at the start of each half hour of the week, and at its end."""
        rates = self._forecasts.T[:2]
        mean = np.nanmean(rates[0]) if np.nansum(rates[0]) else np.nan
        weights = np.nan_to_num(rates / mean, nan=1.0) + _LEAST_WEIGHT
        return np.asarray(SLOT * np.cumsum(np.pad(weights, ((0, 0), (1, 0))), axis=1))

    @cached_property
    def _forecasts(self) -> np.ndarray:
        """[slot, field of `Forecast`], with NaN where no day has had that half hour."""
        typical = _median(self._pooled()).reshape(7, _SLOTS_A_DAY)
        by_day = np.broadcast_to(typical, (3, *typical.shape)).copy()
        sure = np.empty(typical.shape, bool)
        of_any_day = _spread(typical)
        for alike in (_IS_WEEKEND, ~_IS_WEEKEND):
            of_alike = _spread(typical[alike])
            sure[alike] = ~np.isnan(of_alike[0])
            by_day[:, alike] = _filled(by_day[:, alike], _filled(of_alike, of_any_day)[:, None])
        usual, low, high = by_day.reshape(3, SLOTS)
        return np.column_stack([usual, np.fmin.reduce(low[_NEARBY]), np.fmax.reduce(high[_NEARBY]), sure.ravel()])

    def _pooled(self) -> np.ndarray:
        """[week, slot], the latest week last."""
        rates = np.array([[math.nan] * (_WEEKS_KEPT - len(own)) + own for own in self.weeks]).T
        known = ~np.isnan(rates)
        records = rates[known].mean() * SLOT / 60 if known.any() else 0
        if not records:
            return rates
        width = min(2 * int(_POOLED_RECORDS / 2 / records) + 1, SLOTS)
        sums, counts = (uniform_filter1d(one, width, mode="wrap") for one in (np.nan_to_num(rates), known * 1.0))
        return np.where(known, np.maximum(sums, 0) / np.maximum(counts, 1 / SLOTS), np.nan)
