"""The quantities that the networks see: one node of the feature graph each."""

from collections.abc import Sequence
from enum import StrEnum

import msgspec
import numpy as np

from dqwatch.models.data.backend import Array, library_of
from dqwatch.models.data.columns import CellState, Column, Role
from dqwatch.models.data.frame import Frame

_DAY = 86400


class NodeKind(StrEnum):
    VALUE = "value"  # a number or a category
    GAP = "gap"  # seconds since another time of the record
    HOUR = "hour"
    WEEKDAY = "weekday"


class Node(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: NodeKind
    column: int
    since: int | None = None

    @property
    def judged(self) -> bool:
        """Hours and weekdays are context for other cells: any of them is a fine time."""
        return self.kind in (NodeKind.VALUE, NodeKind.GAP)

    def read(self, frame: Frame) -> tuple[Array, Array]:
        values, states = frame.values[self.column], frame.states[self.column]
        xp = library_of(values)
        if self.since is not None:
            unanchored = (states == CellState.OK) & (frame.states[self.since] != CellState.OK)
            return (values - frame.values[self.since]).round(decimals=3), xp.where(unanchored, CellState.MASKED, states)
        if self.kind is NodeKind.HOUR:
            return xp.floor(values / 3600) - 24 * xp.floor(values / _DAY), states
        if self.kind is NodeKind.WEEKDAY:
            days = xp.floor(values / _DAY) + 3
            return days - 7 * xp.floor(days / 7), states
        return values, states


def choose_nodes(columns: Sequence[Column], frame: Frame) -> list[Node]:
    nodes = [Node(NodeKind.VALUE, at) for at, c in enumerate(columns) if c.role in (Role.NUMBER, Role.CATEGORY)]
    times = [at for at, column in enumerate(columns) if column.role is Role.TIME]
    for index, at in enumerate(times):
        spreads = {other: _gap_spread(frame.values[at], frame.values[other]) for other in times[:index]}
        if spreads and np.isfinite(spreads[since := min(spreads, key=spreads.__getitem__)]):
            nodes.append(Node(NodeKind.GAP, at, since))
            continue
        # A cycle that training has not seen several times over would make its other phases look wrong.
        seconds = frame.values[at][np.isfinite(frame.values[at])]
        days = len(np.unique(seconds // _DAY))
        nodes += [Node(NodeKind.HOUR, at)] if days >= 4 and np.any(seconds % _DAY) else []
        nodes += [Node(NodeKind.WEEKDAY, at)] if days >= 21 else []
    return nodes


def _gap_spread(one: np.ndarray, other: np.ndarray) -> float:
    """How loosely two times are tied; infinite where the gap between them grows as time passes."""
    both = np.isfinite(one + other)
    if np.count_nonzero(both) < 30:
        return np.inf
    one, other = one[both], other[both]
    gap, *own = (np.ptp(np.quantile(seconds, [0.1, 0.9])) for seconds in (one - other, one, other))
    return float(gap) if gap < 0.8 * min(own) else np.inf
