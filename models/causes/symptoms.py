"""What can be said of a flagged cell when no cause is recognised."""

from dqwatch.models.data.columns import CellState
from dqwatch.models.data.findings import Reason
from dqwatch.models.data.shapes import oddity
from dqwatch.models.detection.suspects import UNSEEN_STATES, FlaggedRows
from dqwatch.models.recipe import Role

_STATE_REASONS = {CellState.NULL: Reason.MISSING, CellState.INVALID: Reason.WRONG_TYPE, CellState.ODD: Reason.ODD_SHAPE}


def symptom(suspects: FlaggedRows, at: int, row: int) -> Reason:
    """The plainest thing that is wrong with the cell."""
    column = suspects.framer.columns[at]
    state = suspects.frame.states[at, row]
    value = suspects.frame.values[at, row]
    if column.role is Role.CATEGORY and state in UNSEEN_STATES:
        return _of_unseen_category(suspects, at, row)
    if reason := _STATE_REASONS.get(state):
        return reason
    if column.low is not None and column.high is not None and not column.low <= value <= column.high:
        return Reason.OUT_OF_RANGE
    if suspects.breach(at, row):
        return Reason.BROKEN_RELATION
    if column.role is Role.NUMBER and (ends := suspects.training_range(at)) and not ends[0] <= value <= ends[1]:
        return Reason.OUT_OF_RANGE
    return Reason.UNLIKELY


def _of_unseen_category(suspects: FlaggedRows, at: int, row: int) -> Reason:
    """Where new values are expected, being new is not what is wrong with one."""
    column = suspects.framer.columns[at]
    if not column.open:
        return Reason.NEW_VALUE
    if oddity(column, suspects.spelling(at, row)):
        return Reason.ODD_SHAPE
    return Reason.BROKEN_RELATION if suspects.breach(at, row) else Reason.NEW_VALUE
