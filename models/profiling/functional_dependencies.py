"""Find the columns that follow from one or two others, and tell them from those that seem to by chance."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from dqwatch.models.data.columns import Column, Role
from dqwatch.models.profiling.relations import FunctionalDependency, Product, Sum, share_holding

_MAX_KEYS = 5000
_LOOKUPS_PER_COLUMN = 3
_MOST_LISTED = 50  # a number with more values than this is measured or computed, and not picked from a list
_MOST_MISSES = 0.03  # of the misses that chance would make
_LEAST_TELLING_ROWS = 25  # on which chance would have missed


def _codes(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), np.unique(values, return_inverse=True)[1], -1)


def _agreement(keys: np.ndarray, results: np.ndarray, by_key: np.ndarray) -> tuple[float, int]:
    """How often a row's result is that of the row before it with the same key, and the number of such rows."""
    rows = by_key[results[by_key] >= 0]
    repeats = keys[rows[1:]] == keys[rows[:-1]]
    count = int(np.count_nonzero(repeats))
    return np.count_nonzero(repeats & (results[rows[1:]] == results[rows[:-1]])) / max(count, 1), count


def _by_key(keys: np.ndarray) -> np.ndarray:
    return np.argsort(keys, kind="stable")[np.count_nonzero(keys < 0) :]


def _pair_agreement(first: np.ndarray, second: np.ndarray, results: np.ndarray) -> tuple[float, int]:
    pairs = np.where((first < 0) | (second < 0), -1, first * len(first) + second)
    return _agreement(pairs, results, _by_key(pairs))


def _by_chance(results: np.ndarray) -> float:
    """How often a row's result is that of the row before it, whatever their keys."""
    return _agreement(np.zeros(len(results)), results, np.arange(len(results)))[0]


def discover_dependencies(
    columns: Sequence[Column], candidates: list[int], values: np.ndarray, equations: list[Sum | Product]
) -> Iterator[FunctionalDependency]:
    """`values` is in the order of the stream."""
    codes = {at: _codes(values[at]) for at in candidates}
    # A column whose values hardly repeat can be neither key nor result.
    codes = {at: code for at, code in codes.items() if 0 < code.max() < 0.7 * np.count_nonzero(code >= 0)}
    # Amounts are no key: rows with the same total are alike in much else, and two prices differ only by luck.
    amounts = {at for at in codes if columns[at].decimals}.union(*(equation.members for equation in equations))
    keys = [at for at in codes if at not in amounts]
    measures = {at for at in keys if columns[at].role is Role.NUMBER and codes[at].max() >= _MOST_LISTED}
    orders = {at: _by_key(codes[at]) for at in keys}
    small = sorted(keys, key=lambda at: codes[at].max())[:20]
    for target, results in codes.items():
        by_chance = _by_chance(results)
        needed, enough = 1 - _MOST_MISSES * (1 - by_chance), max(30, 0.15 * np.count_nonzero(results >= 0))
        scores: dict[tuple[int, ...], tuple[float, int]] = {
            (at,): _agreement(codes[at], results, orders[at]) for at in keys if at != target
        }
        promising = [key for key in sorted(scores, key=scores.__getitem__)[-3:] if scores[key][0] > 0.4 + by_chance / 2]
        # Some pair or other "settles" a column that is nearly constant anyway.
        for (first,) in (key for key in promising if scores[key][0] < needed and by_chance < 0.8):
            for second in (at for at in small if at not in (target, first) and (at, first) not in scores):
                if {first, second} <= measures:  # a table of such pairs would only learn the rows by heart
                    continue
                agreed, count = _pair_agreement(codes[first], codes[second], results)
                # Any second key thins out the repeats; it must do better than a meaningless one.
                if agreed >= needed and scores[second,][0] < needed:
                    unrelated = _pair_agreement(codes[first], np.roll(codes[second], 1), results)[0]
                    if 1 - agreed < 0.1 * (1 - unrelated):
                        scores[first, second] = agreed, count
        good = [
            sources
            for sources, (agreed, count) in scores.items()
            if agreed >= needed
            and count >= enough
            and _beats_chance(agreed, count, results[np.all([codes[at] >= 0 for at in sources], axis=0)])
            and not any({target, *sources} <= {*equation.members} for equation in equations)
        ]
        ranked = sorted(good, key=lambda sources: (len(sources), -scores[sources][1]))
        proven = (sources for sources in ranked if _generalises(target, sources, values))
        yield from (_lookup(target, sources, values) for sources in islice(proven, _LOOKUPS_PER_COLUMN))


def _beats_chance(agreed: float, count: int, results: np.ndarray) -> bool:
    """Among the `results` of the rows that have the key: a field that only one type has says nothing by its value."""
    missed_by_chance = 1 - _by_chance(results)
    return 1 - agreed <= _MOST_MISSES * missed_by_chance and count * missed_by_chance >= _LEAST_TELLING_ROWS


def _generalises(target: int, sources: tuple[int, ...], values: np.ndarray) -> bool:
    """Whether a table made from some of the rows is right on others, and on later ones: timetables change."""
    cut = values.shape[1] * 2 // 3
    alternate, earlier = _lookup(target, sources, values[:, ::2]), _lookup(target, sources, values[:, :cut])
    if not alternate.results or share_holding(alternate, values[:, 1::2]) < 0.99:
        return False
    later = earlier.status(values[:, cut:]) if earlier.results else np.zeros(0)
    return bool(np.count_nonzero(later < 0) <= 1 + 0.01 * np.count_nonzero(later))


def _lookup(target: int, sources: tuple[int, ...], values: np.ndarray) -> FunctionalDependency:
    rows = values[[*sources, target]]
    rows = rows[:, np.isfinite(rows).all(0)]
    combos, counts = np.unique(rows, axis=1, return_counts=True)
    key_of = np.unique(combos[:-1], axis=1, return_inverse=True)[1].ravel()
    settled = np.flatnonzero((counts >= 2) & (counts >= 0.97 * np.bincount(key_of, counts)[key_of]))
    kept = np.sort(settled[np.argsort(-counts[settled], kind="stable")][:_MAX_KEYS])
    *keys, results = (tuple(row) for row in combos[:, kept].tolist())
    return FunctionalDependency(target, sources, tuple(keys), results)
