"""Relations between columns that hold on nearly all clean rows.

Each works on a frame's `values` [column, row], and answers for each row. `status` gives 1 where it holds, -1 where it
is broken and 0 where it has nothing to say. `solve` gives the value that one member must have, or NaN where the others
do not settle it. `describe` words it for users, given the names of all the model's columns.
"""

from collections.abc import Sequence
from functools import cached_property

import msgspec
import numpy as np

from dqwatch.models.data.backend import Array, DeviceArrays, KeyIndex, as_type, library_of
from dqwatch.models.data.calendar import is_part_of

_LEAST_ROWS = 30  # set by hand: on fewer rows, the share that holds says too little
_FLOAT_NOISE = 1e-12  # of an equation's target; set by hand, well above the rounding of a few float64 operations
ROUNDING = 0.51  # an equation's tolerance in steps of its target: half a step, and a little for float noise
# A dependency is telling if its commonest result has less than this share of its keys. Set by hand: with more, a
# value would too often fit by luck.
_TELLING_SHARE = 0.3


def _status(holds: Array, gap: Array) -> Array:
    return (as_type(holds, "int8") * 2 - 1) * library_of(gap).isfinite(gap)


class _Relation(msgspec.Struct, frozen=True, tag_field="kind", dict=True):
    # Column indices
    target: int
    sources: tuple[int, ...]

    @property
    def members(self) -> tuple[int, ...]:
        """The indices of all its columns, the target first."""
        return (self.target, *self.sources)

    def solve(self, values: Array, member: int) -> Array:
        """All NaN: a relation settles no member unless its class says how."""
        return np.full(values.shape[1], np.nan)


class _Equation(_Relation, frozen=True):
    weights: tuple[float, ...]  # one for each source
    constant: float
    tolerance: float  # how far the target may be off, in its own units

    def status(self, values: Array) -> Array:
        """Holds where the target is within `tolerance` of what the sources give; 0 where either is NaN."""
        gap = abs(self.solve(values, self.target) - values[self.target])
        return _status(gap <= self.tolerance + _FLOAT_NOISE * abs(values[self.target]), gap)


class Sum(_Equation, frozen=True, tag="sum"):
    """target = constant + the sum of weight * source"""

    def solve(self, values: Array, member: int) -> Array:
        """Works for any member, and does not round the result to its column's decimals."""
        weights = {self.target: -1.0, **dict(zip(self.sources, self.weights))}
        own = weights.pop(member)
        return sum((weight * values[at] for at, weight in weights.items()), self.constant) / -own

    def describe(self, names: Sequence[str]) -> str:
        """Such as `total = subtotal + 1.2 * fee - discount`."""
        terms = [
            ("- " if weight < 0 else "+ ") + (f"{abs(weight):g} * " if abs(weight) != 1 else "") + names[at]
            for at, weight in zip(self.sources, self.weights)
        ]
        terms += [f"{'-' if self.constant < 0 else '+'} {abs(self.constant):g}"] if self.constant else []
        return f"{names[self.target]} = {' '.join(terms).removeprefix('+ ')}"


class Product(_Equation, frozen=True, tag="product"):
    """target = constant * the product of source ** weight, each weight 1 or -1"""

    def solve(self, values: Array, member: int) -> Array:
        """Works for any member, and does not round. NaN where the result is not finite, as after dividing by 0."""
        powers = {self.target: -1.0, **dict(zip(self.sources, self.weights))}
        own = powers.pop(member)
        xp = library_of(values)
        solved = xp.full_like(values[0], self.constant)
        with np.errstate(all="ignore"):
            for at, power in powers.items():
                solved = solved * values[at] if power > 0 else solved / values[at]
            solved = solved if own < 0 else 1 / solved
        return xp.where(xp.isfinite(solved), solved, np.nan)

    def describe(self, names: Sequence[str]) -> str:
        """Such as `total = price * quantity`."""
        terms = " ".join(f"{'*' if power > 0 else '/'} {names[at]}" for at, power in zip(self.sources, self.weights))
        return f"{names[self.target]} = " + (terms[2:] if self.constant == 1 else f"{self.constant:g} {terms}")


class Ordering(_Relation, frozen=True, tag="order"):
    """source <= target"""

    def status(self, values: Array) -> Array:
        """Equal values hold too; 0 where either is NaN."""
        gap = values[self.target] - values[self.sources[0]]
        return _status(gap >= 0, gap)

    def describe(self, names: Sequence[str]) -> str:
        """Such as `ordered_at <= shipped_at`."""
        return f"{names[self.sources[0]]} <= {names[self.target]}"


class FunctionalDependency(_Relation, frozen=True, tag="lookup"):
    """One or two sources settle the target, by a table. Messages to users call it a lookup.

    `keys` holds a tuple for each source and `results` the target's values, entry by entry, in the order of the keys.
    """

    keys: tuple[tuple[float, ...], ...]
    results: tuple[float, ...]

    @cached_property
    def _table(self) -> tuple[list[KeyIndex], KeyIndex | None, DeviceArrays]:
        """An index of each source, one of their pairs, and the results with NaN for what is not there."""
        keys = np.array(self.keys, float)
        sources = [KeyIndex(np.unique(own)) for own in keys]
        pairs = KeyIndex(_paired(sources, keys)) if len(keys) > 1 else None
        return sources, pairs, DeviceArrays(results=np.array([*self.results, np.nan]))

    @cached_property
    def telling(self) -> bool:
        """Whether its results are so varied that a row is unlikely to fit it by chance."""
        return bool(np.unique(self.results, return_counts=True)[1].max() < _TELLING_SHARE * len(self.results))

    def solve(self, values: Array, member: int) -> Array:
        """The table's result for each row's key. NaN for a key that it lacks, and for any member but the target."""
        if member != self.target:
            return super().solve(values, member)
        sources, pairs, constants = self._table
        wanted = [values[at] for at in self.sources]
        at = pairs.find(_paired(sources, wanted)) if pairs else sources[0].find(wanted[0])
        return constants.beside(values).results[at]

    def status(self, values: Array) -> Array:
        """Holds where the target is exactly the table's result; 0 where it is NaN, or the table lacks the key."""
        gap = self.solve(values, self.target) - values[self.target]
        return _status(gap == 0, gap)

    def describe(self, names: Sequence[str]) -> str:
        """Such as `country follows from city`."""
        return f"{names[self.target]} follows from {' and '.join(names[at] for at in self.sources)}"


class RangeByKey(_Relation, frozen=True, tag="range_by_key"):
    """The target's size stays between two bounds that each key has for itself, as a product's price does."""

    keys: tuple[float, ...]  # rising
    lows: tuple[float, ...]
    highs: tuple[float, ...]

    @cached_property
    def _table(self) -> tuple[KeyIndex, DeviceArrays]:
        bounds = DeviceArrays(lows=np.array([*self.lows, np.nan]), highs=np.array([*self.highs, np.nan]))
        return KeyIndex(np.array(self.keys, float)), bounds

    def status(self, values: Array) -> Array:
        """0 where the target is 0 or NaN, or the table lacks the key."""
        index, table = self._table
        at = index.find(values[self.sources[0]])
        bounds = table.beside(values)
        sizes = abs(values[self.target])
        return _status((sizes >= bounds.lows[at]) & (sizes <= bounds.highs[at]), sizes + bounds.lows[at]) * (sizes > 0)

    def describe(self, names: Sequence[str]) -> str:
        """Such as `price stays near what is usual for each sku`."""
        return f"{names[self.target]} stays near what is usual for each {names[self.sources[0]]}"


class DatePart(_Relation, frozen=True, tag="date_part"):
    """The target is the year, month or day of the source, in some time zone."""

    part: str

    def status(self, values: Array) -> Array:
        """Holds for the date in UTC, or 14 hours to either side; 0 where either member is NaN."""
        numbers = values[self.target]
        seconds = values[self.sources[0]]
        return _status(is_part_of(numbers, seconds, self.part), numbers + seconds)

    def describe(self, names: Sequence[str]) -> str:
        """Such as `order_month is the month of ordered_at`."""
        return f"{names[self.target]} is the {self.part} of {names[self.sources[0]]}"


class SwitchedOff(_Relation, frozen=True, tag="off"):
    """A relation that the user has switched off, in its place among the networks' inputs. No model file holds one.

    It is never broken and settles no member. It still holds, as the networks are used to seeing that in right rows.
    """

    relation: Relation

    def status(self, values: Array) -> Array:
        """1 where the relation holds, and else 0."""
        return self.relation.status(values).clip(min=0)


Relation = Sum | Product | Ordering | FunctionalDependency | RangeByKey | DatePart


def _paired(sources: list[KeyIndex], keys: Array) -> Array:
    return as_type(sources[0].find(keys[0]) * (sources[1].size + 1) + sources[1].find(keys[1]), "float64")


def statuses(relations: Sequence[Relation], values: Array) -> Array:
    """[relation, row] of int8: 1 where a relation holds, -1 where it is broken, and 0 where it has nothing to say."""
    found = [relation.status(values) for relation in relations]
    return library_of(values).stack(found) if found else as_type(values[:0], "int8")


def membership(relations: Sequence[Relation], columns: int) -> np.ndarray:
    """[relation, column]: a mask of each relation's members."""
    members = np.zeros((len(relations), columns), bool)
    for own, relation in zip(members, relations):
        own[list(relation.members)] = True
    return members


def cells_in(members: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """[column, row]: a mask of the `members` [relation, column] of the relations that are `chosen` [relation, row]."""
    return np.asarray(np.matmul(members.T, chosen, dtype=np.float32) > 0)


def in_broken_relation(relations: Sequence[Relation], found: np.ndarray, columns: int) -> np.ndarray:
    """[column, row]: a mask of the cells that are members of a broken relation, from the statuses that were `found`."""
    return cells_in(membership(relations, columns), found < 0)


def share_holding(relation: Relation, values: np.ndarray) -> float:
    """The share on which it holds, of the rows that it has something to say about; 0 where those are too few."""
    status = relation.status(values)
    return float(np.mean(status[status != 0] > 0)) if np.count_nonzero(status) >= _LEAST_ROWS else 0.0
