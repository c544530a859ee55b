"""Find the columns that follow from one or two others, and tell them from those that seem to by chance."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import islice

import numpy as np

from dqwatch.models.data.columns import Column
from dqwatch.models.profiling.relations import FunctionalDependency, Product, Sum, share_holding
from dqwatch.models.recipe import Role

# All the numbers here are set by hand. A column's agreement is how often its value is that of the last row with the
# same key.

# Bounds on the search and on the model file: more would find more dependencies, and cost time in training and scoring.
_MAX_KEYS = 5000  # in one table
_DEPENDENCIES_PER_COLUMN = 3
_FIRST_KEYS = 3  # the columns that agree best alone, and are tried with a second
_SECOND_KEYS = 20  # the columns with the fewest values

# Which columns are worth trying: looser limits would bring more tables that only learn the rows by heart.
_MOST_DISTINCT = 0.7  # values, as a share of the rows
_MOST_LISTED = 50  # a number with more values than this is measured or computed, and not picked from a list
_PROMISING = 0.4  # the agreement that a first key needs, above half of that by chance
_NEARLY_CONSTANT = 0.8  # agreement by chance

# Which dependencies are kept: loose enough for some wrong training rows, and tight enough to leave out chance.
_MOST_MISSES = 0.03  # of the misses that chance would make
_MOST_PAIR_MISSES = 0.1  # of the misses with a meaningless second key
_LEAST_TELLING_ROWS = 25  # on which chance would have missed
_LEAST_REPEATS = 30  # rows whose key came before
_LEAST_REPEATED_SHARE = 0.15  # the same, of the rows that have a result
_LEAST_HOLDING = 0.99  # of the odd rows, for a table made from the even ones
_EARLIER_ROWS = Fraction(2, 3)
_MOST_LATER_MISSES = 0.01  # of the later rows, for a table made from the earlier ones
_SETTLED_SHARE = 0.97  # of a key's rows must have one result, for the key to enter the table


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
    """The dependencies among the `candidates`, which are column indices, less those within one of the `equations`.

    `values` is [column, row], with NaN for no value, and in the order of the stream.
    """
    codes = {at: _codes(values[at]) for at in candidates}
    # A column whose values hardly repeat can be neither key nor result.
    codes = {at: code for at, code in codes.items() if 0 < code.max() < _MOST_DISTINCT * np.count_nonzero(code >= 0)}
    # Amounts are no key: rows with the same total are alike in much else, and two prices differ only by luck.
    amounts = {at for at in codes if columns[at].decimals}.union(*(equation.members for equation in equations))
    keys = [at for at in codes if at not in amounts]
    measures = {at for at in keys if columns[at].role is Role.NUMBER and codes[at].max() >= _MOST_LISTED}
    orders = {at: _by_key(codes[at]) for at in keys}
    small = sorted(keys, key=lambda at: codes[at].max())[:_SECOND_KEYS]
    for target, results in codes.items():
        by_chance = _by_chance(results)
        needed = 1 - _MOST_MISSES * (1 - by_chance)
        enough = max(_LEAST_REPEATS, _LEAST_REPEATED_SHARE * np.count_nonzero(results >= 0))
        scores: dict[tuple[int, ...], tuple[float, int]] = {
            (at,): _agreement(codes[at], results, orders[at]) for at in keys if at != target
        }
        best = sorted(scores, key=scores.__getitem__)[-_FIRST_KEYS:]
        promising = [key for key in best if scores[key][0] > _PROMISING + by_chance / 2]
        # Some pair or other "settles" a column that is nearly constant anyway.
        for (first,) in (key for key in promising if scores[key][0] < needed and by_chance < _NEARLY_CONSTANT):
            for second in (at for at in small if at not in (target, first) and (at, first) not in scores):
                if {first, second} <= measures:  # a table of such pairs would only learn the rows by heart
                    continue
                agreed, count = _pair_agreement(codes[first], codes[second], results)
                # Any second key thins out the repeats; it must do better than a meaningless one.
                if agreed >= needed and scores[second,][0] < needed:
                    unrelated = _pair_agreement(codes[first], np.roll(codes[second], 1), results)[0]
                    if 1 - agreed < _MOST_PAIR_MISSES * (1 - unrelated):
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
        yield from (_tabulate(target, sources, values) for sources in islice(proven, _DEPENDENCIES_PER_COLUMN))


def _beats_chance(agreed: float, count: int, results: np.ndarray) -> bool:
    """Whether so much agreement on `count` repeats is far above chance among the rows that have the key.

    `results` are of those rows alone: a field that only one type has says nothing by its value.
    """
    missed_by_chance = 1 - _by_chance(results)
    return 1 - agreed <= _MOST_MISSES * missed_by_chance and count * missed_by_chance >= _LEAST_TELLING_ROWS


def _generalises(target: int, sources: tuple[int, ...], values: np.ndarray) -> bool:
    """Whether a table made from some of the rows is right on others, and on later ones: timetables change."""
    cut = int(values.shape[1] * _EARLIER_ROWS)
    alternate = _tabulate(target, sources, values[:, ::2])
    earlier = _tabulate(target, sources, values[:, :cut])
    if not alternate.results or share_holding(alternate, values[:, 1::2]) < _LEAST_HOLDING:
        return False
    later = earlier.status(values[:, cut:]) if earlier.results else np.zeros(0)
    return bool(np.count_nonzero(later < 0) <= 1 + _MOST_LATER_MISSES * np.count_nonzero(later))


def _tabulate(target: int, sources: tuple[int, ...], values: np.ndarray) -> FunctionalDependency:
    """The table of the commonest keys that repeat, and nearly always with one result."""
    rows = values[[*sources, target]]
    rows = rows[:, np.isfinite(rows).all(0)]
    combos, counts = np.unique(rows, axis=1, return_counts=True)
    key_of = np.unique(combos[:-1], axis=1, return_inverse=True)[1].ravel()
    settled = np.flatnonzero((counts >= 2) & (counts >= _SETTLED_SHARE * np.bincount(key_of, counts)[key_of]))
    kept = np.sort(settled[np.argsort(-counts[settled], kind="stable")][:_MAX_KEYS])
    *keys, results = (tuple(row) for row in combos[:, kept].tolist())
    return FunctionalDependency(target, sources, tuple(keys), results)
