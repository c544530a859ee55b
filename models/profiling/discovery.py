"""Find the relations that hold on nearly all clean rows."""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

import msgspec
import numpy as np

from dqwatch.models.data.calendar import followed_part
from dqwatch.models.data.columns import CellState, Column
from dqwatch.models.data.frame import UNSEEN, Frame
from dqwatch.models.profiling.functional_dependencies import discover_dependencies
from dqwatch.models.profiling.key_ranges import discover_key_ranges
from dqwatch.models.profiling.relations import (
    DatePart,
    FunctionalDependency,
    Ordering,
    Product,
    RangeByKey,
    Relation,
    Sum,
    share_holding,
)
from dqwatch.models.recipe import Role

# All the numbers here are set by hand.

# Bounds on the search: more would find rarer and longer relations, and take longer.
_SAMPLE_ROWS = 30_000
_ORDERING_ROWS = 10_000
_EQUATION_ROWS = 4000
_REGRESSION_ROWS = 1500
_TRIAL_ROWS = 24  # on which every pair of columns is tried
_MOST_PAIRS = 20  # for each target and operation
_MAX_TERMS = 12
_MOST_STEADY_COLUMNS = 12  # that are tried as fees
_FEES_AT_ONCE = (1, 2, 3)
_ORDERINGS_PER_COLUMN = 2  # on average

# Which columns and pairs are worth trying, as shares of the rows: looser limits would bring more chance fits.
_LEAST_PRESENT = 0.2
_LEAST_PRESENT_IN_SUM = 0.9  # the regression loses each row that lacks a term
_STEADY_SHARE = 0.98  # a column with one value this often hardly varies
_LEAST_TRIAL_FIT = 0.7
_LEAST_EFFECT = 0.05  # on which a term is not 0, or a factor not 1

# Which equations are kept: loose enough for some wrong training rows, and tight enough to leave out chance.
_EQUATION_HOLDS = 0.95  # on this share of the rows
_SHORT_SUM_HOLDS = 0.995
_MOST_EQUATION_MISSES = 0.1  # of the misses that chance would make
_ROUNDING = 0.51  # the tolerance in steps of the target: half a step, and a little for float noise
_COARSE = 0.05  # rounding by this share of a usual value lets a near miss pass for an equation
_EXACTNESS = 1000  # such an equation must also hold with a tolerance this many times smaller
_MOST_SHARED_MEMBERS = 0.7  # with a known equation, as a share of the shorter one's

# Which orderings are kept, by the same trade-off.
_LEAST_CHANCE_BREAKS = 25  # rows that would break it if the columns were unrelated
_MOST_ORDERING_MISSES = 0.01  # of those
_LEAST_STRICT = 0.05  # the share of rows on which the two differ

# The reweighted regression for long sums: enough rows and attempts to settle on exact weights, and an early end
# where there are none.
_ROWS_PER_TERM = 3
_SPARE_ROWS = 30
_ATTEMPTS = 20
_DECIDING_ATTEMPT = 3  # counted from 0
_HOPELESS_MISS = 0.05  # the median miss in that attempt, as a share of the target's spread
_SPREAD_QUANTILE = 0.9  # of the target's distances from its median
_OUTLIER_POWER = 4  # how fast the first attempt's trust in a row falls with that distance
_RIDGE = 1e-7
_RIDGE_FLOOR = 1e-6  # bounds the penalty on a weight near 0
_LEAST_MISS = 0.01  # in steps of the target; bounds the trust in a row that fits exactly
_NEARLY_WHOLE = 0.004  # a weight this close to a whole number is that number
_WEIGHT_DECIMALS = 3
_TINY = 1e-30  # keeps quotients finite


def discover_relations(columns: Sequence[Column], frame: Frame, rng: np.random.Generator) -> list[Relation]:
    """The equations, orderings, date parts, functional dependencies and ranges by key, in that order.

    `frame` is in the order of the stream.
    """
    values = np.where(frame.states > CellState.NEW, np.nan, frame.values)
    for at in (at for at, column in enumerate(columns) if column.role is Role.CATEGORY):
        one_offs = values[at] == UNSEEN  # each differs from all other values
        values[at, one_offs] = UNSEEN - np.arange(np.count_nonzero(one_offs))
    chosen = rng.permutation(len(frame))[:_SAMPLE_ROWS]
    shuffled = values[:, chosen]
    in_order = values[:, np.sort(chosen)]
    having = {role: [at for at, column in enumerate(columns) if column.role is role] for role in Role}
    numbers = [at for at in having[Role.NUMBER] if np.isfinite(shuffled[at]).mean() > _LEAST_PRESENT]
    equations = _equations(columns, numbers, shuffled[:, :_EQUATION_ROWS])
    orders = [
        order
        for order in _orderings(numbers, having[Role.TIME], shuffled[:, :_ORDERING_ROWS])
        if not any({*order.members} <= {*equation.members} for equation in equations)
    ]
    date_parts = [
        DatePart(counter, (time,), part)
        for counter in having[Role.COUNTER]
        for time in having[Role.TIME]
        if (part := followed_part(shuffled[counter], shuffled[time]))
    ]
    candidates = having[Role.CATEGORY] + having[Role.NUMBER]
    dependencies = [*discover_dependencies(columns, candidates, in_order, equations)]
    ranges = discover_key_ranges(columns, values, {dependency.target for dependency in dependencies})
    found: list[Relation] = [*equations, *orders, *date_parts, *dependencies, *ranges]
    return [relation for relation in found if _is_about_own_columns(relation, columns)]


def _is_about_own_columns(relation: Relation, columns: Sequence[Column]) -> bool:
    """What holds among borrowed columns is for their own table to find. A table by key speaks only of its target."""
    subjects = [relation.target] if isinstance(relation, FunctionalDependency | RangeByKey) else relation.members
    return not all(columns[at].borrowed for at in subjects)


def _commonest_share(values: np.ndarray) -> float:
    counts = np.unique(values[np.isfinite(values)], return_counts=True)[1]
    return counts.max() / counts.sum() if len(counts) else 1.0


def _equations(columns: Sequence[Column], numbers: list[int], values: np.ndarray) -> list[Sum | Product]:
    varying = [at for at in numbers if _commonest_share(values[at]) < _STEADY_SHARE]
    steady = [at for at in numbers if at not in varying and np.nanmedian(values[at]) != 0]
    rare = [at for at in numbers if at not in varying and at not in steady]
    guesses: list[Sum | Product] = []
    for target in varying:
        others = [at for at in varying if at != target]
        guesses += _triples(columns[target], target, others, values)
        guesses += _long_sum(columns[target], target, others + rare, steady, values)

    found: list[Sum | Product] = []

    # Of the forms of one equation, keep the one that reads best and loses least to rounding.
    def awkwardness(equation: Sum | Product) -> tuple[int, int, float]:
        constant = [equation.constant] if isinstance(equation, Sum) and equation.constant else []
        terms = [*equation.weights, *constant]
        minuses = sum(term < 0 for term in terms) if isinstance(equation, Sum) else 0
        return minuses, len(terms), equation.tolerance / np.nanmean(np.abs(values[equation.target]))

    for guess in sorted(guesses, key=awkwardness):
        if any(_restates(guess, known, found) for known in found):
            continue
        held = share_holding(guess, values)
        by_chance = values.copy()
        by_chance[guess.target] = np.roll(values[guess.target], 1)
        beats_chance = 1 - held < _MOST_EQUATION_MISSES * (1 - share_holding(guess, by_chance))
        if held >= _EQUATION_HOLDS and beats_chance and not _holds_by_rounding(guess, values):
            found.append(guess)
    return found


def _restates(guess: Sum | Product, known: Sum | Product, found: list[Sum | Product]) -> bool:
    """Whether it has mostly the members of a known equation, and none that is in no equation yet."""
    shorter = min(len(known.members), len(guess.members))
    shared = len({*known.members} & {*guess.members}) > _MOST_SHARED_MEMBERS * shorter
    return shared and {*guess.members} <= {at for equation in found for at in equation.members}


def _holds_by_rounding(equation: Sum | Product, values: np.ndarray) -> bool:
    """Whether only coarse rounding makes it hold.

    Rounded to a whole number, `total / price` is the quantity, whatever the fees and discounts in that total.
    """
    sizes = np.abs(values[equation.target])
    coarse = equation.tolerance > _COARSE * np.median(sizes[sizes > 0])
    exact = msgspec.structs.replace(equation, tolerance=equation.tolerance / _EXACTNESS)
    return bool(coarse and share_holding(exact, values) < _EQUATION_HOLDS)


def _triples(column: Column, target: int, others: list[int], values: np.ndarray) -> Iterator[Sum | Product]:
    """Every a + b, a * b and a / b that gives the target on most of a few rows."""
    rows = np.flatnonzero(np.nan_to_num(values[target]))[:_TRIAL_ROWS]
    wanted = values[target, rows]
    terms = values[others][:, rows]
    rounding = _ROUNDING * column.step
    a = terms[:, None]
    b = terms[None]

    def pairs(results: np.ndarray, neutral: float, symmetric: bool) -> list[tuple[int, int]]:
        fits = np.argwhere((np.abs(results - wanted) <= rounding).mean(2) > _LEAST_TRIAL_FIT)
        matters = (terms != neutral).mean(1) > _LEAST_EFFECT
        return [(others[i], others[j]) for i, j in fits if matters[i] & matters[j] & (i < j if symmetric else i != j)]

    with np.errstate(all="ignore"):
        sums = pairs(a + b, neutral=0, symmetric=True)
        products = pairs(a * b, neutral=1, symmetric=True)
        ratios = pairs(a / b, neutral=1, symmetric=False)
    for pair in sums[:_MOST_PAIRS]:
        short = Sum(target, pair, (1.0, 1.0), 0.0, rounding)
        # One that only mostly holds is a longer sum with a term left out.
        if share_holding(short, values) >= _SHORT_SUM_HOLDS:
            yield short
    yield from (Product(target, pair, (1.0, 1.0), 1.0, rounding) for pair in products[:_MOST_PAIRS])
    yield from (Product(target, pair, (1.0, -1.0), 1.0, rounding) for pair in ratios[:_MOST_PAIRS])


def _long_sum(column: Column, target: int, others: list[int], steady: list[int], values: np.ndarray) -> Iterator[Sum]:
    """At most one weighted sum for the target, from a regression that learns to ignore the rows that do not fit."""
    values = values[:, np.isfinite(values[target])][:, :_REGRESSION_ROWS]
    others = [at for at in others if np.isfinite(values[at]).mean() > _LEAST_PRESENT_IN_SUM]
    rows = values[:, np.isfinite(values[others]).all(0)]
    if not others or rows.shape[1] < _ROWS_PER_TERM * len(others) + _SPARE_ROWS:
        return
    centre = np.median(rows[others], axis=1, keepdims=True)
    scale = np.abs(rows[others] - centre).mean(1, keepdims=True) + _TINY
    design = np.vstack([(rows[others] - centre) / scale, np.ones(rows.shape[1])])
    wanted = rows[target]
    deviations = np.abs(wanted - np.median(wanted))
    spread = max(np.quantile(deviations, _SPREAD_QUANTILE), column.step)
    trust = 1 / (1 + (design**2).mean(0) + (deviations / spread) ** _OUTLIER_POWER)
    ridge = np.ones(len(design))
    for attempt in range(_ATTEMPTS):
        weighted = design * (trust / trust.mean())
        fitted = np.linalg.solve(weighted @ design.T + _RIDGE * np.diag(ridge), weighted @ wanted)
        # Where the terms have a sum among themselves, many fits are exact. This leads to one with few terms.
        ridge = 1 / ((fitted / (np.abs(fitted).max() + _TINY)) ** 2 + _RIDGE_FLOOR)
        misses = np.abs(fitted @ design - wanted)
        if attempt == _DECIDING_ATTEMPT and np.median(misses) > _HOPELESS_MISS * spread:
            return
        trust = 1 / (misses**2 + np.median(misses) ** 2 + (_LEAST_MISS * column.step) ** 2)

    weights = fitted[:-1] / scale[:, 0]
    nearly_whole = np.abs(weights - weights.round()) < _NEARLY_WHOLE
    weights = np.where(nearly_whole, weights.round(), weights.round(_WEIGHT_DECIMALS))
    terms = {at: float(weight) for at, weight in zip(others, weights) if weight}
    if not 0 < len(terms) <= _MAX_TERMS:
        return
    rest = wanted - sum(weight * rows[at] for at, weight in terms.items())
    constant = round(float(np.median(rest)), column.decimals) + 0.0
    # A fee that hardly ever changes looks like a constant to the regression.
    fees = [fees for n in _FEES_AT_ONCE for fees in combinations(steady[:_MOST_STEADY_COLUMNS], n)] if constant else []
    paid = {some: np.mean(np.abs(rest - rows[list(some)].sum(0)) < column.step / 2) for some in fees}
    if paid and paid[best := max(paid, key=paid.__getitem__)] >= _EQUATION_HOLDS:
        terms = terms | dict.fromkeys(best, 1.0)
        constant = 0.0
    sources = tuple(sorted(terms, key=lambda at: (terms[at] < 0, at)))
    yield Sum(target, sources, tuple(terms[at] for at in sources), constant, _ROUNDING * column.step)


def _orderings(numbers: list[int], times: list[int], values: np.ndarray) -> list[Ordering]:
    found = []
    rolled = np.roll(values, 1, axis=1)
    for group in (times, numbers):
        ranked = []
        for low, high in permutations(group, 2):
            broken = np.count_nonzero(values[low] > values[high])
            by_chance = np.count_nonzero(rolled[low] > values[high])
            beats_chance = by_chance >= _LEAST_CHANCE_BREAKS and broken <= _MOST_ORDERING_MISSES * by_chance
            if beats_chance and np.mean(values[low] < values[high]) > _LEAST_STRICT:
                ranked.append((-by_chance, low, high))
        found += [Ordering(high, (low,)) for _, low, high in sorted(ranked)[: _ORDERINGS_PER_COLUMN * len(group)]]
    return found
