"""What both published methods say of a flagged cell."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dqwatch.models.data.cells import as_texts, text_of
from dqwatch.models.data.columns import CellState, Column
from dqwatch.models.data.findings import Finding, Reason
from dqwatch.models.data.frame import Frame
from dqwatch.models.data.repairs import value_of
from dqwatch.models.features.nodes import Node, NodeKind

_REASONS = {CellState.OK: Reason.UNLIKELY, CellState.NULL: Reason.MISSING, CellState.INVALID: Reason.WRONG_TYPE}


def value_nodes(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """The papers know numbers and categories, and nothing of times, identifiers or text."""
    return tuple(node for node in nodes if node.kind is NodeKind.VALUE)


def imputation(
    columns: Sequence[Column], arrays: list[pa.Array], frame: Frame, at: int, row: int, guess: float, why: str
) -> Finding:
    """A finding that suggests `guess`, not yet applied. Neither method finds causes, so they only ever guess."""
    column, observed = columns[at], as_texts(arrays[at][row : row + 1])[0].as_py()
    guess = round(guess, column.decimals) + 0.0 if column.numeric else min(max(round(guess), 0), len(column.values) - 1)
    value = value_of(column, guess) if column.numeric or column.values else None
    value = None if guess == frame.values[at, row] else value
    reason = _REASONS.get(frame.states[at, row], Reason.NEW_VALUE)
    explanation = f"{column.name} {'(null)' if observed is None else observed[:60]} {why}"
    return Finding(row, column.name, reason, explanation, observed, text_of(value), 1.0, False, value=value)


def in_row_order(flagged: np.ndarray) -> list[list[int]]:
    """Row and node of each flagged cell of a [node, row] mask."""
    pairs: list[list[int]] = np.argwhere(flagged.T).tolist()
    return pairs
