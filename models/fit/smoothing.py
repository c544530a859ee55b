"""Additive smoothing of rare categories.

A few rows cannot show where a value belongs. Left alone, the networks learn those rows by heart and call the value
wrong everywhere else. So in training it also turns up, as right, in a few rows at random.
"""

from collections.abc import Iterator

import numpy as np

from dqwatch.models.data.columns import CellState, Column
from dqwatch.models.data.frame import Frame
from dqwatch.models.features.encoding import Encoder
from dqwatch.models.recipe import Role

# Set by hand: more smoothing flags fewer right rows with a rare value, and hides more conflicts between values.
_PSEUDO_ROWS = 3  # for a rare value; half as many once it has `_WELL_KNOWN` rows of its own
_WELL_KNOWN = 30
# Below this share of the rows, a value comes by error as often as by right, and its context has to decide.
_AS_RARE_AS_ERRORS = 0.001
_MOST_SMOOTHED = 0.02  # of a column's rows


class Smoothing:
    """Puts rare categories into random training rows, as right values.

    A column in a relation is left as it is, since the relation says where each value belongs.
    """

    def __init__(self, encoder: Encoder) -> None:
        related = {at for relation in encoder.relations for at in relation.members}
        self._encoder = encoder
        self._cumulative = {
            at: _chances(column).cumsum()
            for at, column in enumerate(encoder.columns)
            if column.role is Role.CATEGORY and at not in related
        }

    def of_frame(self, frame: Frame, rng: np.random.Generator) -> Frame:
        """Give a few cells a rare value of their column, in place, and return the same frame."""
        for at, rows, codes in self._draw(len(frame), rng):
            frame.values[at, rows] = codes
            frame.states[at, rows] = CellState.OK
        return frame

    def of_tokens(self, tokens: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Give a few cells of [node, row] the token of a rare value, in place, and return the same array."""
        for at, rows, codes in self._draw(tokens.shape[1], rng):
            node = self._encoder.node_of[at]
            book = self._encoder.codebooks[node]
            tokens[node, rows] = book.tokens[book.slots(codes)]
        return tokens

    def _draw(self, rows: int, rng: np.random.Generator) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each column, which of so many rows get another value, and the codes of those."""
        for at, cumulative in self._cumulative.items():
            codes = np.searchsorted(cumulative, rng.random(rows))
            chosen = np.flatnonzero(codes < len(cumulative))
            yield at, chosen, codes[chosen]


def _chances(column: Column) -> np.ndarray:
    """For each of the column's values, the chance that a row gets it in place of its own."""
    counts = np.array(column.counts, float)
    rows = np.minimum(counts, _PSEUDO_ROWS / (1 + (counts / _WELL_KNOWN) ** 2))
    rows *= np.minimum(counts / (_AS_RARE_AS_ERRORS * counts.sum()), 1) ** 2
    return rows / max(counts.sum(), rows.sum() / _MOST_SMOOTHED, 1)
