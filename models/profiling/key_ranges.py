"""Find the numbers that keep to a range of their own for each of very many keys, such as prices by product."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from dqwatch.models.data.columns import Column
from dqwatch.models.profiling.relations import RangeByKey
from dqwatch.models.recipe import Role

# All of these are set by hand.
_LEAST_KEYS = 250  # the networks learn each value of a smaller category by itself
_MARGINS = (2, 3, 5, 10, 20, 50)  # factors beyond what a key has had; the least that later rows keep to is taken
_MOST_EXCEPTIONS = 0.0005  # of the later rows, on each side
_EARLIER_ROWS = Fraction(2, 3)
_LEAST_KNOWN = 0.5  # of the later rows must have a key from the earlier ones
_LEAST_ROWS = 500
_LEAST_BY_CHANCE = 0.02  # of the rows would break it with another row's key: else it says little that is the key's own
_DIGITS = 2  # of a bound, so that the model keeps no value of a record


def discover_key_ranges(columns: Sequence[Column], values: np.ndarray, settled: set[int]) -> Iterator[RangeByKey]:
    """At most one for each number that is not `settled` by a lookup. `values` is [column, row], in stream order."""
    keys = [
        at for at, column in enumerate(columns) if column.role is Role.CATEGORY and len(column.values) >= _LEAST_KEYS
    ]
    for target, column in enumerate(columns):
        if column.role is Role.NUMBER and target not in settled:
            tried = [found for key in keys if (found := _tried(target, key, values))]
            if tried:
                yield max(tried, key=lambda found: found[0])[1]


def _tried(target: int, key: int, values: np.ndarray) -> tuple[float, RangeByKey] | None:
    """The share of rows that would break it by chance, and the relation, if it holds on later rows."""
    usable = (values[key] >= 0) & (np.abs(values[target]) > 0)
    codes = values[key, usable].astype(int)
    sizes = np.abs(values[target, usable])
    cut = int(len(codes) * _EARLIER_ROWS)
    if cut < _LEAST_ROWS:
        return None
    lows, highs = _extremes(codes[:cut], sizes[:cut], codes.max() + 1)
    known = np.isfinite(lows[codes[cut:]])
    later = codes[cut:][known]
    own = sizes[cut:][known]
    if known.mean() < _LEAST_KNOWN:
        return None
    below = _margin(lows[later] / own)
    above = _margin(own / highs[later])
    others = np.roll(own, len(own) // 2)
    if not (below and above):
        return None
    by_chance = float(np.mean((others < lows[later] / below) | (others > highs[later] * above)))
    if by_chance < _LEAST_BY_CHANCE:
        return None
    lows, highs = _extremes(codes, sizes, codes.max() + 1)
    kept = np.flatnonzero(np.isfinite(lows))
    keys = tuple(kept.astype(float).tolist())
    return by_chance, RangeByKey(target, (key,), keys, _rounded(lows[kept] / below), _rounded(highs[kept] * above))


def _extremes(codes: np.ndarray, sizes: np.ndarray, keys: int) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest size by key; infinite for a key that does not repeat."""
    lows = np.full(keys, np.inf)
    highs = np.zeros(keys)
    np.minimum.at(lows, codes, sizes)
    np.maximum.at(highs, codes, sizes)
    lows[np.bincount(codes, minlength=keys) < 2] = np.inf
    return lows, highs


def _margin(excesses: np.ndarray) -> int | None:
    return next((margin for margin in _MARGINS if np.mean(excesses > margin) <= _MOST_EXCEPTIONS), None)


def _rounded(bounds: np.ndarray) -> tuple[float, ...]:
    return tuple(float(f"{bound:.{_DIGITS}g}") for bound in bounds.tolist())
