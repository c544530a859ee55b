"""The flagged rows of a batch, with all that diagnosis needs to know of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from dqwatch.models.data import cells
from dqwatch.models.data.columns import CellState
from dqwatch.models.data.frame import Frame, Framer
from dqwatch.models.detection.likelihood import Likelihood
from dqwatch.models.features.encoding import Encoder
from dqwatch.models.profiling.relations import FunctionalDependency, Product, Relation, Sum, statuses

UNSEEN_STATES = (CellState.NEW, CellState.NEAR, CellState.ODD)


@dataclass
class FlaggedRows:
    """The flagged rows of a batch, with what it takes to say what is wrong with them."""

    framer: Framer
    relations: Sequence[Relation]
    arrays: list[pa.Array]
    origins: np.ndarray  # each row's place in `arrays`
    frame: Frame
    statuses: np.ndarray  # [relation, row]
    _texts: dict[int, list[str | float | None]] = field(default_factory=dict, kw_only=True)
    _codes: dict[int, list[str | None]] = field(default_factory=dict, kw_only=True)
    _breaches: dict[int, list[tuple[str, float] | None]] = field(default_factory=dict, kw_only=True)

    def text(self, column: int, row: int) -> str | None:
        """The cell as its record has it, or None for null."""
        if column not in self._texts:
            own = self.arrays[column].take(self.origins)
            self._texts[column] = (own if pa.types.is_float64(own.type) else cells.as_texts(own)).to_pylist()
        cell = self._texts[column][row]
        return cells.text_of(cell) if isinstance(cell, float) else cell  # spelt one by one, as few are asked for

    def spelling(self, column: int, row: int) -> str:
        """The cell's text as the model compares it with known values."""
        if not self.framer.columns[column].numbered:
            return self.text(column, row) or ""
        if column not in self._codes:
            self._codes[column] = cells.as_codes(self.arrays[column].take(self.origins)).to_pylist()
        return self._codes[column][row] or ""

    def breach(self, column: int, row: int) -> tuple[str, float] | None:
        """The cell's first broken relation, in words, and what that gives for the cell if it is an equation."""
        if column not in self._breaches:
            self._breaches[column] = [None] * len(self.frame)
            found = self._breaches[column]
            columns = self.framer.columns
            for relation, status in zip(reversed(self.relations), self.statuses[::-1]):
                if column in relation.members and len(rows := np.flatnonzero(status < 0)):
                    words = relation.describe([one.name for one in columns])
                    gives = [math.nan] * len(rows)
                    if isinstance(relation, Sum | Product):
                        solved = relation.solve(self.frame.values[:, rows], column).tolist()
                        gives = [round(value, columns[column].decimals) + 0.0 for value in solved]
                    for at, value in zip(rows.tolist(), gives):
                        found[at] = words, value
        return self._breaches[column][row]

    def training_range(self, column: int) -> tuple[float, float] | None:
        """About the least and the greatest value that training had in a number column, if the method keeps them."""
        return None


@dataclass
class Suspects(FlaggedRows):
    """Flagged rows, with all that the networks make of them too."""

    encoder: Encoder
    scores: np.ndarray  # [column, row]
    flagged: np.ndarray  # [column, row]
    likelihood: Likelihood
    hopeless: np.ndarray  # [row]: so much is wrong that nothing in it can show what was meant

    def training_range(self, column: int) -> tuple[float, float]:
        """The ends of the column's codebook."""
        knots = self.encoder.codebooks[self.encoder.node_of[column]].knots
        return knots.item(0), knots.item(-1)

    def tried(self, values: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For changed copies of these rows: whether an exact relation now holds, and whether any newly breaks."""
        before = self.statuses[:, rows]
        after = statuses(self.encoder.relations, values)
        confirmed = np.zeros(len(rows), bool)
        for relation, was, now in zip(self.encoder.relations, before, after):
            if isinstance(relation, Sum | Product | FunctionalDependency):
                confirmed |= (now > 0) & (
                    was < 0 if isinstance(relation, FunctionalDependency) and not relation.telling else was <= 0
                )
        return confirmed, np.asarray(((after < 0) & (before >= 0)).any(0))

    def solved(self, column: int) -> np.ndarray:
        """[row]: the value that relations to unflagged cells give this column; NaN where none do, or they differ."""
        values = np.where(self.flagged, np.nan, self.frame.values)
        found = np.full(len(self.frame), np.nan)
        disputed = np.zeros(len(self.frame), bool)
        about = self.encoder.columns[column]
        for relation in (relation for relation in self.encoder.relations if column in relation.members):
            solution = relation.solve(values, column)
            if isinstance(relation, Sum | Product):
                solution = solution.round(about.decimals) + 0.0
                holds = []
                for offset in (-about.step, 0, about.step):  # rounding may leave room for several values
                    values[column] = solution + offset
                    holds.append(relation.status(values) > 0)
                solution = np.where(holds[1] & ~holds[0] & ~holds[2], solution, np.nan)
            disputed |= np.abs(solution - found) > 0
            found = np.where(np.isnan(found), solution, found)
        return np.where(disputed, np.nan, found)
