"""Counts and sums over the items of an array, which the array's own record may have to agree with."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import msgspec
import numpy as np

from dqwatch.models.data.columns import CellState, Column
from dqwatch.models.data.frame import Framer
from dqwatch.models.recipe import Role
from dqwatch.models.structure.shredding import Level

# Set by hand: each candidate makes the search for equations slower.
_MOST_SUMMED = 8  # columns of one array
_MOST_MULTIPLIED = 5
_DECIMALS = 9  # rids a sum of float noise


class Aggregate(msgspec.Struct, frozen=True):
    """The sum over a level's items of the product of some of their columns. With none, it is their count."""

    level: str
    factors: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """As relations and explanations give it: `count(items)`, or `sum(items[].price * items[].quantity)`."""
        return f"sum({' * '.join(self.factors)})" if self.factors else f"count({self.level.removesuffix('[]')})"

    def of(self, items: Level, numbers: Mapping[str, np.ndarray]) -> np.ndarray:
        """Its value for each row of the items' parent, from their `numbers` by column. NaN where one is not known."""
        assert items.parent is not None
        terms = np.prod([numbers[name] for name in self.factors], axis=0) if self.factors else np.ones(len(items))
        sums = np.bincount(items.parent_rows, terms, len(items.parent)).round(_DECIMALS)
        return np.where(items.parent.sizes[items.container] >= 0, sums, np.nan)


def candidate_aggregates(level: str, columns: Sequence[Column]) -> list[Aggregate]:
    """Those that are worth trying for a level with these columns."""
    names = [column.name for column in columns if column.role is Role.NUMBER]
    factors = [(), *((name,) for name in names[:_MOST_SUMMED]), *combinations(names[:_MOST_MULTIPLIED], 2)]
    return [Aggregate(level, own) for own in factors]


def summands(items: Level, column: Column) -> np.ndarray:
    """An item column's numbers. An empty cell counts as 0 where that is usual, and else makes its sum unknown."""
    frame = Framer([column]).frame([items.array(column.name)])
    return np.where((frame.states[0] == CellState.NULL) & (not column.required), 0, frame.values[0])
