"""Find the training rows that are probably errors themselves, so that the networks do not learn them as normal."""

from collections import Counter

import msgspec
import numpy as np

from dqwatch.models.data.columns import CellState
from dqwatch.models.data.findings import Reason
from dqwatch.models.data.frame import Frame
from dqwatch.models.features.encoding import FAMILIARITY, RESIDUALS, Encoder

# Set by hand: leaving out more would keep more errors from the networks, and more rare but right rows too.
_MOST_LEFT_OUT = 0.03  # of the rows
_RARE_STATE = 0.002  # a state that fewer of a column's cells have is taken for an error
# Misses from a cell's linear prediction, in usual misses.
_GROSS_MISS = 12.0
_GROSS_MISS_WITH_BROKEN_RELATION = 5.0

_CERTAIN = 1e6  # the doubt of a row with a rare state, where a gross miss has 1
_RARE_STATES = {
    CellState.NULL: Reason.MISSING,
    CellState.INVALID: Reason.WRONG_TYPE,
    CellState.NEAR: Reason.TYPO,
    CellState.ODD: Reason.ODD_SHAPE,
}


class LeftOut(msgspec.Struct, frozen=True):
    """Training rows that the networks did not learn from, by the cell that was most in doubt."""

    column: str
    reason: Reason
    rows: int


def without_outliers(encoder: Encoder, frame: Frame) -> tuple[Frame, list[LeftOut]]:
    """The rows to learn from, and for what the others are left out."""
    doubts = []
    nodes = []
    for rows in frame.batches():
        encoded = encoder.encode(rows, trained_on=True)
        # A value that repeats is real, however far out it lies: a rare tariff, say.
        unfamiliar = encoded.features[:, FAMILIARITY] == 0
        misses = np.expm1(encoded.features[:, RESIDUALS[1::2]].max(1) * unfamiliar)
        gross = np.where((encoded.statuses < 0).any(0), _GROSS_MISS_WITH_BROKEN_RELATION, _GROSS_MISS)
        doubts.append(misses.max(0) / gross)
        nodes.append(misses.argmax(0))
    doubt = np.concatenate(doubts)
    blamed = np.array([node.column for node in encoder.nodes])[np.concatenate(nodes)]
    states = np.full(len(frame), CellState.OK)
    for state in _RARE_STATES:
        cells = frame.states == state
        cells[cells.mean(1) >= _RARE_STATE] = False
        strange = cells.any(0)
        doubt[strange] = _CERTAIN
        blamed[strange] = cells[:, strange].argmax(0)
        states[strange] = state
    kept = doubt <= max(1, np.quantile(doubt, 1 - _MOST_LEFT_OUT))
    causes = Counter(zip(blamed[~kept].tolist(), states[~kept].tolist()))
    left_out = [
        LeftOut(encoder.columns[column].name, _RARE_STATES.get(state, Reason.UNLIKELY), rows)
        for (column, state), rows in causes.most_common()
    ]
    return frame.take(np.flatnonzero(kept)), left_out
