"""Plant the errors that real pipelines make in clean rows, for DQuaG to learn from."""

import numpy as np

from dqwatch.models.causes.catalogue import CAUSES
from dqwatch.models.causes.planting import CleanRows
from dqwatch.models.data.columns import CellState
from dqwatch.models.data.frame import UNSEEN, Frame
from dqwatch.models.features.encoding import Encoder
from dqwatch.models.fit.smoothing import Smoothing
from dqwatch.models.profiling.relations import FunctionalDependency

# Set by hand: most spoilt rows have one error, and enough have more for the network to meet those too. New values are
# common enough to learn from, and rare enough to leave most rows their context.
_MOST_ERRORS = 3  # in a row
_FURTHER_ERROR = 0.2  # the chance that a spoilt row gets one more
_NEW_VALUES = 0.01  # the share of an open category's cells that get a right value which training has not seen
_NEW_TWINS = 0.05  # the same for two that follow from each other, such as a code and its name, which come new together


class Corrupter:
    """Spoils copies of clean training rows. It draws on every cause that training plants, each by its weight."""

    def __init__(self, encoder: Encoder, clean: Frame, rng: np.random.Generator) -> None:
        self._rng = rng
        self._clean = CleanRows(encoder, clean, rng)
        self._smoothing = Smoothing(encoder)
        lookups = {one.members for one in encoder.relations if isinstance(one, FunctionalDependency)}
        twins = (pair for pair in sorted(lookups) if pair < pair[::-1] and pair[::-1] in lookups)
        self._twins = [[*pair] for pair in twins if self._clean.open[[*pair]].all()]
        self._corruptions = [one for cause in CAUSES for one in cause.corruptions(self._clean) if len(one.columns)]

    def plant(self, rows: np.ndarray, share: float) -> tuple[Frame, np.ndarray]:
        """Copies of the clean rows at these indices, about `share` of them spoilt, and a mask of the wrong cells.

        The mask is [column, row]. Some cells also get a rare or a new value that counts as right.
        """
        clean = self._smoothing.of_frame(self._clean.frame.take(rows), self._rng)
        frame = Frame(clean.values.copy(), clean.states.copy())
        spoilt = np.flatnonzero(self._rng.random(len(rows)) < share)
        for _ in range(_MOST_ERRORS):
            self._plant_one_each(frame, spoilt)
            spoilt = spoilt[self._rng.random(len(spoilt)) < _FURTHER_ERROR]
        restated = frame.states != clean.states
        frame.values[restated] = np.where(frame.states[restated] <= CellState.INVALID, np.nan, UNSEEN)
        wrong = restated | ((frame.states == CellState.OK) & (frame.values != clean.values))
        self._add_new_values(frame, wrong)
        return frame, wrong

    def _plant_one_each(self, frame: Frame, rows: np.ndarray) -> None:
        weights = np.array([corruption.weight for corruption in self._corruptions])
        chosen = self._rng.choice(len(weights), len(rows), p=weights / weights.sum())
        for index, corruption in enumerate(self._corruptions):
            own = rows[chosen == index]
            columns = self._rng.choice(corruption.columns, len(own))
            present = frame.states[columns, own] == CellState.OK
            corruption.plant(self._clean, frame, columns[present], own[present])

    def _add_new_values(self, frame: Frame, wrong: np.ndarray) -> None:
        """New values are no errors where they keep coming, and no reason to doubt their neighbours."""
        growing = self._clean.open
        new = np.zeros_like(wrong)
        new[growing] = self._rng.random((growing.sum(), len(frame))) < _NEW_VALUES
        for pair in self._twins:
            new[pair] |= self._rng.random(len(frame)) < _NEW_TWINS
        new &= ~wrong & (frame.states == CellState.OK)
        frame.states[new] = CellState.NEW
        frame.values[new] = np.nan
