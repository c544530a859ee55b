"""Find the training rows that are probably errors themselves, so that the networks do not learn them as normal."""

import numpy as np

from dqwatch.models.columns import State
from dqwatch.models.encoding import FAMILIARITY, RESIDUALS, Encoder
from dqwatch.models.frame import Frame

_MOST_WEEDED = 0.03
_RARE_STATE = 0.002
# Misses from a cell's linear prediction, in usual misses.
_GROSS_MISS, _GROSS_MISS_WITH_BROKEN_RELATION = 12.0, 5.0


def weeded(encoder: Encoder, frame: Frame) -> Frame:
    doubts = []
    for rows in frame.batches():
        encoded = encoder.encode(rows, trained_on=True)
        # A value that repeats is real, however far out it lies: a rare tariff, say.
        unfamiliar = encoded.features[:, FAMILIARITY] == 0
        misses = np.expm1((encoded.features[:, RESIDUALS[1::2]].max(1) * unfamiliar).max(0))
        doubts.append(misses / np.where((encoded.statuses < 0).any(0), _GROSS_MISS_WITH_BROKEN_RELATION, _GROSS_MISS))
    doubt = np.concatenate(doubts)
    for state in (State.NULL, State.INVALID, State.NEAR, State.ODD):
        cells = frame.states == state
        doubt[cells[cells.mean(1) < _RARE_STATE].any(0)] = 1e6
    return frame.take(np.flatnonzero(doubt <= max(1, np.quantile(doubt, 1 - _MOST_WEEDED))))
