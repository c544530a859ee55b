"""Estimate how many of a table's rows are stray errors, from those that show as such with no network.

A right record may be as unusual as a wrong one, so oddness alone cannot say that a history is dirty. But errors that
nobody could mean, such as a lone null in a full column or a one-off typo, come with others that only look odd. Where
the first kind is scattered over many columns, training leaves out a few of the oddest rows for each of them.
"""

from collections.abc import Sequence

import numpy as np

from dqwatch.models.data.columns import CellState, Column, Role
from dqwatch.models.data.frame import Frame

# All of these are set by hand. With looser ones, a clean history would lose its rare records, and flag more like them.
_EVIDENT_STATES = (CellState.NULL, CellState.INVALID, CellState.NEAR, CellState.ODD)
_RARE = 0.02  # a state that more of a column's cells have is a habit
_MOST_CELLS = 2  # of a row: with more, it is a rare kind of record, such as a cancelled one
_LEAST_COLUMNS = 3
_LEAST_COLUMN_SHARE = 0.4
_LEAST_ROWS = 8
_LEAST_SHARE = 0.001
_ERRORS_PER_EVIDENT = 6
_MOST_SHARE = 0.1


def most_strays(columns: Sequence[Column], frame: Frame) -> int:
    """How many rows may be left out as stray errors: none, unless evident ones are scattered over the table."""
    own = [at for at, column in enumerate(columns) if column.role is not Role.IGNORE and not column.borrowed]
    states = frame.states[own]
    evident = np.zeros(states.shape, bool)
    for state in _EVIDENT_STATES:
        cells = states == state
        evident |= cells & (cells.mean(1, keepdims=True) <= _RARE)
    evident[:, evident.sum(0) > _MOST_CELLS] = False
    rows = int(evident.any(0).sum())
    scattered = np.count_nonzero(evident.any(1)) >= max(
        min(_LEAST_COLUMNS, len(own)), _LEAST_COLUMN_SHARE * len(own), 2
    )
    if not scattered or rows < max(_LEAST_ROWS, _LEAST_SHARE * len(frame)):
        return 0
    return int(min(_ERRORS_PER_EVIDENT * rows, _MOST_SHARE * len(frame)))
