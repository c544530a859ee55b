"""Columns that hold a part of a date."""

import numpy as np

CALENDAR_RANGES = {
    "year": (1900.0, 2200.0),
    "quarter": (1.0, 4.0),
    "month": (1.0, 12.0),
    "week": (0.0, 53.0),
    "weekday": (0.0, 7.0),
    "day": (1.0, 31.0),
    "hour": (0.0, 23.0),
}
_WIDEST_ZONE = 14 * 3600


def date_part(seconds: np.ndarray, part: str) -> np.ndarray:
    """The year, month or day of each time, in UTC."""
    days = (np.nan_to_num(seconds).clip(-1e13, 1e13) // 86400).astype(np.int64).astype("M8[D]")
    months = days.astype("M8[M]")
    if part == "day":
        found = (days - months).astype(float) + 1
    else:
        found = months.astype(float) // 12 + 1970 if part == "year" else months.astype(float) % 12 + 1
    return np.where(np.isnan(seconds), np.nan, found)


def is_part_of(numbers: np.ndarray, seconds: np.ndarray, part: str) -> np.ndarray:
    """Whether each number is that part of its time in some time zone."""
    return np.any([numbers == date_part(seconds + shift, part) for shift in (0, -_WIDEST_ZONE, _WIDEST_ZONE)], axis=0)


def followed_part(numbers: np.ndarray, seconds: np.ndarray) -> str | None:
    """The part of these times that the numbers repeat, if any."""
    both = np.flatnonzero(np.isfinite(numbers) & np.isfinite(seconds))
    both = both[:: max(1, len(both) // 3000)]
    if not len(both):
        return None
    # A constant 1 in January's data is no evidence of a month; a constant 2024 in 2024's is of a year.
    parts = ("year", "month", "day") if np.ptp(numbers[both]) else ("year",)
    return next((part for part in parts if is_part_of(numbers[both], seconds[both], part).mean() >= 0.995), None)
