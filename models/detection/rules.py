"""Score the cells that are wrong on their face, with no network: a bad type, a lost value, a number past a bound."""

from collections.abc import Sequence

import numpy as np

from dqwatch.models.constants import CascadeConstants
from dqwatch.models.data.backend import Array, DeviceArrays, as_type, library_of
from dqwatch.models.data.columns import CellState, Column
from dqwatch.models.data.frame import Frame
from dqwatch.models.profiling.relations import DatePart, FunctionalDependency, Relation


class Rules:
    """What follows from the columns' profile alone. It works on NumPy arrays and on a GPU's tensors alike."""

    def __init__(self, columns: Sequence[Column], relations: Sequence[Relation], constants: CascadeConstants) -> None:
        self._columns = columns
        self._relations = relations
        self._constants = constants
        by_state = np.full((len(columns), CellState.COUNT), constants.cleared, np.float32)
        by_state[:, CellState.INVALID] = constants.rules.invalid
        by_state[:, CellState.ODD] = constants.rules.odd_shape
        by_state[:, CellState.NEAR] = constants.rules.near_known
        by_state[[column.required for column in columns], CellState.NULL] = constants.rules.null
        by_state[[not column.open for column in columns], CellState.NEW] = constants.rules.new_value
        self._tables = DeviceArrays(scores=by_state.ravel(), starts=np.arange(len(columns))[:, None] * CellState.COUNT)

    def scores(self, frame: Frame, statuses: Array) -> Array:
        """[column, row]: each cell's score, which is `cleared` if it breaks no rule. `statuses` is [relation, row]."""
        xp = library_of(frame.values)
        tables = self._tables.beside(frame.values)
        rules = self._constants.rules
        scores = tables.scores[as_type(frame.states, "int64") + tables.starts]
        for at, column in enumerate(self._columns):
            if column.low is not None:
                outside = (frame.values[at] < column.low) | (frame.values[at] > column.high)
                scores[at] = xp.where(outside, rules.out_of_range, scores[at])
        for relation, status in zip(self._relations, statuses):
            if isinstance(relation, DatePart):
                broken = (status < 0) & (scores[relation.sources[0]] == self._constants.cleared)
            elif isinstance(relation, FunctionalDependency):
                # Even an open column may not take a new value for a known key.
                broken = (status < 0) & (frame.states[relation.target] == CellState.NEW)
            else:
                continue
            own = scores[relation.target]
            scores[relation.target] = xp.where(broken, own.clip(min=rules.broken_relation), own)
        return scores
