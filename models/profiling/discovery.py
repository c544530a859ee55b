"""Find the relations that hold on nearly all clean rows."""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

import msgspec
import numpy as np

from dqwatch.models.data.calendar import followed_part
from dqwatch.models.data.columns import CellState, Column, Role
from dqwatch.models.data.frame import UNSEEN, Frame
from dqwatch.models.profiling.functional_dependencies import discover_dependencies
from dqwatch.models.profiling.relations import DatePart, Ordering, Product, Relation, Sum, share_holding

_EQUATION_HOLDS = 0.95
_MAX_TERMS = 12
_COARSE = 0.05  # rounding by this share of a usual value lets a near miss pass for an equation


def discover_relations(columns: Sequence[Column], frame: Frame, rng: np.random.Generator) -> list[Relation]:
    """`frame` is in the order of the stream."""
    values = np.where(frame.states > CellState.NEW, np.nan, frame.values)
    for at in (at for at, column in enumerate(columns) if column.role is Role.CATEGORY):
        one_offs = values[at] == UNSEEN  # each differs from all other values
        values[at, one_offs] = UNSEEN - np.arange(np.count_nonzero(one_offs))
    chosen = rng.permutation(len(frame))[:30_000]
    shuffled, in_order = values[:, chosen], values[:, np.sort(chosen)]
    having = {role: [at for at, column in enumerate(columns) if column.role is role] for role in Role}
    numbers = [at for at in having[Role.NUMBER] if np.isfinite(shuffled[at]).mean() > 0.2]
    equations = _equations(columns, numbers, shuffled[:, :4000])
    orders = [
        order
        for order in _orderings(numbers, having[Role.TIME], shuffled[:, :10_000])
        if not any({*order.members} <= {*equation.members} for equation in equations)
    ]
    date_parts = [
        DatePart(counter, (time,), part)
        for counter in having[Role.COUNTER]
        for time in having[Role.TIME]
        if (part := followed_part(shuffled[counter], shuffled[time]))
    ]
    lookups = discover_dependencies(columns, having[Role.CATEGORY] + having[Role.NUMBER], in_order, equations)
    return [*equations, *orders, *date_parts, *lookups]


def _commonest_share(values: np.ndarray) -> float:
    counts = np.unique(values[np.isfinite(values)], return_counts=True)[1]
    return counts.max() / counts.sum() if len(counts) else 1.0


def _equations(columns: Sequence[Column], numbers: list[int], values: np.ndarray) -> list[Sum | Product]:
    varying = [at for at in numbers if _commonest_share(values[at]) < 0.98]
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
        beats_chance = 1 - held < 0.1 * (1 - share_holding(guess, by_chance))
        if held >= _EQUATION_HOLDS and beats_chance and not _holds_by_rounding(guess, values):
            found.append(guess)
    return found


def _restates(guess: Sum | Product, known: Sum | Product, found: list[Sum | Product]) -> bool:
    """Whether it has mostly the members of a known equation, and none that is in no equation yet."""
    shared = len({*known.members} & {*guess.members}) > 0.7 * min(len(known.members), len(guess.members))
    return shared and {*guess.members} <= {at for equation in found for at in equation.members}


def _holds_by_rounding(equation: Sum | Product, values: np.ndarray) -> bool:
    """Rounded to a whole number, `total / price` is the quantity, whatever the fees and discounts in that total."""
    sizes = np.abs(values[equation.target])
    coarse = equation.tolerance > _COARSE * np.median(sizes[sizes > 0])
    exact = msgspec.structs.replace(equation, tolerance=equation.tolerance / 1000)
    return bool(coarse and share_holding(exact, values) < _EQUATION_HOLDS)


def _triples(column: Column, target: int, others: list[int], values: np.ndarray) -> Iterator[Sum | Product]:
    """Every a + b, a * b and a / b that gives the target on most of a few rows."""
    rows = np.flatnonzero(np.nan_to_num(values[target]))[:24]
    wanted, terms, rounding = values[target, rows], values[others][:, rows], 0.51 * column.step
    a, b = terms[:, None], terms[None]

    def pairs(results: np.ndarray, neutral: float, symmetric: bool) -> list[tuple[int, int]]:
        fits = np.argwhere((np.abs(results - wanted) <= rounding).mean(2) > 0.7)
        matters = (terms != neutral).mean(1) > 0.05
        return [(others[i], others[j]) for i, j in fits if matters[i] & matters[j] & (i < j if symmetric else i != j)]

    with np.errstate(all="ignore"):
        sums, products, ratios = pairs(a + b, 0, True), pairs(a * b, 1, True), pairs(a / b, 1, False)
    for pair in sums[:20]:
        short = Sum(target, pair, (1.0, 1.0), 0.0, rounding)
        if share_holding(short, values) >= 0.995:  # one that only mostly holds is a longer sum with a term left out
            yield short
    yield from (Product(target, pair, (1.0, 1.0), 1.0, rounding) for pair in products[:20])
    yield from (Product(target, pair, (1.0, -1.0), 1.0, rounding) for pair in ratios[:20])


def _long_sum(column: Column, target: int, others: list[int], steady: list[int], values: np.ndarray) -> Iterator[Sum]:
    """A regression that learns to ignore the rows that do not fit, with its weights rounded."""
    values = values[:, np.isfinite(values[target])][:, :1500]
    others = [at for at in others if np.isfinite(values[at]).mean() > 0.9]
    rows = values[:, np.isfinite(values[others]).all(0)]
    if not others or rows.shape[1] < 3 * len(others) + 30:
        return
    centre = np.median(rows[others], axis=1, keepdims=True)
    scale = np.abs(rows[others] - centre).mean(1, keepdims=True) + 1e-30
    design, wanted = np.vstack([(rows[others] - centre) / scale, np.ones(rows.shape[1])]), rows[target]
    deviations = np.abs(wanted - np.median(wanted))
    spread = max(np.quantile(deviations, 0.9), column.step)
    trust = 1 / (1 + (design**2).mean(0) + (deviations / spread) ** 4)
    ridge = np.ones(len(design))
    for attempt in range(20):
        weighted = design * (trust / trust.mean())
        fitted = np.linalg.solve(weighted @ design.T + 1e-7 * np.diag(ridge), weighted @ wanted)
        # Where the terms have a sum among themselves, many fits are exact. This leads to one with few terms.
        ridge = 1 / ((fitted / (np.abs(fitted).max() + 1e-30)) ** 2 + 1e-6)
        misses = np.abs(fitted @ design - wanted)
        if attempt == 3 and np.median(misses) > 0.05 * spread:
            return
        trust = 1 / (misses**2 + np.median(misses) ** 2 + (0.01 * column.step) ** 2)

    weights = fitted[:-1] / scale[:, 0]
    weights = np.where(np.abs(weights - weights.round()) < 0.004, weights.round(), weights.round(3))
    terms = {at: float(weight) for at, weight in zip(others, weights) if weight}
    if not 0 < len(terms) <= _MAX_TERMS:
        return
    rest = wanted - sum(weight * rows[at] for at, weight in terms.items())
    constant = round(float(np.median(rest)), column.decimals) + 0.0
    # A fee that hardly ever changes looks like a constant to the regression.
    fees = [fees for n in (1, 2, 3) for fees in combinations(steady[:12], n)] if constant else []
    paid = {some: np.mean(np.abs(rest - rows[list(some)].sum(0)) < column.step / 2) for some in fees}
    if paid and paid[best := max(paid, key=paid.__getitem__)] >= _EQUATION_HOLDS:
        terms, constant = terms | dict.fromkeys(best, 1.0), 0.0
    sources = tuple(sorted(terms, key=lambda at: (terms[at] < 0, at)))
    yield Sum(target, sources, tuple(terms[at] for at in sources), constant, 0.51 * column.step)


def _orderings(numbers: list[int], times: list[int], values: np.ndarray) -> list[Ordering]:
    found = []
    rolled = np.roll(values, 1, axis=1)
    for group in (times, numbers):
        ranked = []
        for low, high in permutations(group, 2):
            broken = np.count_nonzero(values[low] > values[high])
            by_chance = np.count_nonzero(rolled[low] > values[high])
            if by_chance >= 25 and broken <= 0.01 * by_chance and np.mean(values[low] < values[high]) > 0.05:
                ranked.append((-by_chance, low, high))
        found += [Ordering(high, (low,)) for _, low, high in sorted(ranked)[: 2 * len(group)]]
    return found
