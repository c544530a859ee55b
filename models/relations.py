"""Relations between columns that hold on nearly all clean rows.

Each works on a frame's `values`. `status` gives 1 where it holds, -1 where it is broken and 0 where it has
nothing to say. `solve` gives the value that one member must have, or NaN where the others do not settle it.
"""

from collections.abc import Sequence
from functools import cached_property

import msgspec
import numpy as np

from dqwatch.models.calendar import is_part_of


def _status(holds: np.ndarray, applies: np.ndarray) -> np.ndarray:
    return (holds.astype(np.int8) * 2 - 1) * applies


class _Relation(msgspec.Struct, frozen=True, tag_field="kind", dict=True):
    target: int
    sources: tuple[int, ...]

    @property
    def members(self) -> tuple[int, ...]:
        return (self.target, *self.sources)

    def solve(self, values: np.ndarray, member: int) -> np.ndarray:
        return np.full(values.shape[1], np.nan)


class _Equation(_Relation, frozen=True):
    weights: tuple[float, ...]
    constant: float
    tolerance: float

    def status(self, values: np.ndarray) -> np.ndarray:
        gap = np.abs(self.solve(values, self.target) - values[self.target])
        return _status(gap <= self.tolerance + 1e-12 * np.abs(values[self.target]), np.isfinite(gap))


class Sum(_Equation, frozen=True, tag="sum"):
    """target = constant + the sum of weight * source"""

    def solve(self, values: np.ndarray, member: int) -> np.ndarray:
        weights = {self.target: -1.0, **dict(zip(self.sources, self.weights))}
        own = weights.pop(member)
        return sum((weight * values[at] for at, weight in weights.items()), np.array(self.constant)) / -own

    def describe(self, names: Sequence[str]) -> str:
        terms = [
            ("- " if weight < 0 else "+ ") + (f"{abs(weight):g} * " if abs(weight) != 1 else "") + names[at]
            for at, weight in zip(self.sources, self.weights)
        ]
        terms += [f"{'-' if self.constant < 0 else '+'} {abs(self.constant):g}"] if self.constant else []
        return f"{names[self.target]} = {' '.join(terms).removeprefix('+ ')}"


class Product(_Equation, frozen=True, tag="product"):
    """target = constant * the product of source ** weight, each weight 1 or -1"""

    def solve(self, values: np.ndarray, member: int) -> np.ndarray:
        powers = {self.target: -1.0, **dict(zip(self.sources, self.weights))}
        own, solved = powers.pop(member), np.full(values.shape[1], self.constant)
        with np.errstate(all="ignore"):
            for at, power in powers.items():
                solved = solved * values[at] if power > 0 else solved / values[at]
            solved = solved if own < 0 else 1 / solved
        return np.where(np.isfinite(solved), solved, np.nan)

    def describe(self, names: Sequence[str]) -> str:
        terms = " ".join(f"{'*' if power > 0 else '/'} {names[at]}" for at, power in zip(self.sources, self.weights))
        return f"{names[self.target]} = " + (terms[2:] if self.constant == 1 else f"{self.constant:g} {terms}")


class Order(_Relation, frozen=True, tag="order"):
    """source <= target"""

    def status(self, values: np.ndarray) -> np.ndarray:
        gap = values[self.target] - values[self.sources[0]]
        return _status(gap >= 0, np.isfinite(gap))

    def describe(self, names: Sequence[str]) -> str:
        return f"{names[self.sources[0]]} <= {names[self.target]}"


class Lookup(_Relation, frozen=True, tag="lookup"):
    """One or two sources settle the target. `keys` holds a sorted tuple for each source."""

    keys: tuple[tuple[float, ...], ...]
    results: tuple[float, ...]

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        return joined(np.array(self.keys)), np.array(self.results)

    @cached_property
    def telling(self) -> bool:
        """Whether it is unlikely to hold by chance."""
        return bool(np.unique(self.results, return_counts=True)[1].max() < 0.3 * len(self.results))

    def solve(self, values: np.ndarray, member: int) -> np.ndarray:
        if member != self.target:
            return super().solve(values, member)
        keys, results = self._table
        wanted = joined(values[list(self.sources)])
        at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return np.where(keys[at] == wanted, results[at], np.nan)

    def status(self, values: np.ndarray) -> np.ndarray:
        gap = self.solve(values, self.target) - values[self.target]
        return _status(gap == 0, np.isfinite(gap))

    def describe(self, names: Sequence[str]) -> str:
        return f"{names[self.target]} follows from {' and '.join(names[at] for at in self.sources)}"


class DatePart(_Relation, frozen=True, tag="date_part"):
    """The target is the year, month or day of the source, in some time zone."""

    part: str

    def status(self, values: np.ndarray) -> np.ndarray:
        numbers, seconds = values[self.target], values[self.sources[0]]
        return _status(is_part_of(numbers, seconds, self.part), np.isfinite(numbers + seconds))

    def describe(self, names: Sequence[str]) -> str:
        return f"{names[self.target]} is the {self.part} of {names[self.sources[0]]}"


Relation = Sum | Product | Order | Lookup | DatePart


def joined(keys: np.ndarray) -> np.ndarray:
    """One sortable key from one or two rows of them: NumPy orders complex numbers as pairs."""
    return keys[0] if len(keys) == 1 else keys[0] + 1j * keys[1]


def statuses(relations: Sequence[Relation], values: np.ndarray) -> np.ndarray:
    """[relation, row]"""
    return np.array([r.status(values) for r in relations], np.int8).reshape(len(relations), values.shape[1])
