"""What both published methods say of a flagged cell."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dqwatch.models.causes.base import LONGEST_QUOTE
from dqwatch.models.data.cells import as_texts
from dqwatch.models.data.columns import CellState, Column
from dqwatch.models.data.findings import Finding, Reason
from dqwatch.models.data.frame import Frame
from dqwatch.models.data.paths import FieldPath
from dqwatch.models.data.repairs import Repair, repair_to, value_of
from dqwatch.models.detection.prediction_sets import Expected
from dqwatch.models.features.nodes import Node, NodeKind

_REASONS = {CellState.OK: Reason.UNLIKELY, CellState.NULL: Reason.MISSING, CellState.INVALID: Reason.WRONG_TYPE}


def value_nodes(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """The papers know numbers and categories, and nothing of times, identifiers or text."""
    return tuple(node for node in nodes if node.kind is NodeKind.VALUE)


def imputation(column: Column, frame: Frame, at: int, row: int, guess: float) -> Repair | None:
    """The repair that writes a network's `guess` as a value of the column; None if the cell holds that already."""
    if column.numeric:
        guess = round(guess, column.decimals) + 0.0
    elif column.values:
        guess = min(max(round(guess), 0), len(column.values) - 1)
    else:
        return None
    value = value_of(column, guess)
    return None if value is None or guess == frame.values[at, row] else repair_to(column, value)


def symptom_finding(
    column: Column,
    cell: pa.Array,
    state: int,
    why: str,
    repair: Repair | None,
    p_value: float,
    expected: Expected = (None, None),
) -> Finding:
    """A finding on an array of one cell. Neither method finds causes, so its reason is how the cell reads."""
    observed = as_texts(cell)[0].as_py()
    explanation = f"{column.name} {'(null)' if observed is None else observed[:LONGEST_QUOTE]} {why}"
    reason = _REASONS.get(state, Reason.NEW_VALUE)
    suggested = repair.text if repair else None
    return Finding(column.name, FieldPath(column.name), reason, explanation, observed, suggested, p_value, *expected)


def in_row_order(flagged: np.ndarray) -> list[list[int]]:
    """Row and node of each flagged cell of a [node, row] mask."""
    pairs: list[list[int]] = np.argwhere(flagged.T).tolist()
    return pairs
