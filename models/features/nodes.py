"""The quantities that the networks see: one node of the feature graph each."""

from collections.abc import Sequence
from enum import StrEnum

import msgspec
import numpy as np

from dqwatch.models.data.backend import Array, library_of
from dqwatch.models.data.columns import CellState, Column
from dqwatch.models.data.frame import Frame
from dqwatch.models.recipe import Role

_HOUR = 3600  # seconds
_DAY = 86400
_EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday, and Monday is 0
_GAP_DECIMALS = 3  # set by hand: milliseconds, which are clear of the float noise in two epoch times

# The days that training must show for a time's hour, and its weekday, to be nodes. Set by hand, to a few cycles each.
_LEAST_DAYS_FOR_HOURS = 4
_LEAST_DAYS_FOR_WEEKDAYS = 21

# Whether two times are tied. Set by hand: looser limits would judge more gaps, and more that only grow with time.
_LEAST_GAPS = 30  # rows that have both
_SPREAD_QUANTILES = (0.1, 0.9)
_MOST_GAP_SPREAD = 0.8  # of the spread of either time


class NodeKind(StrEnum):
    """What a node takes from its column. A time is never seen as it is, since it keeps moving on."""

    VALUE = "value"  # a number or a category
    GAP = "gap"  # seconds since another time of the record
    HOUR = "hour"
    WEEKDAY = "weekday"


class Node(msgspec.Struct, frozen=True, omit_defaults=True):
    """One quantity of each record, taken from the column with the index `column`."""

    kind: NodeKind
    column: int
    since: int | None = None  # for a gap, the column of the other time

    @property
    def judged(self) -> bool:
        """Whether its cell can be flagged. Hours and weekdays are only context: any of them is a fine time."""
        return self.kind in (NodeKind.VALUE, NodeKind.GAP)

    def read(self, frame: Frame) -> tuple[Array, Array]:
        """The quantity and its cell state, each [row]. Hours and weekdays are in UTC, and Monday is 0.

        A gap is masked where its own time is fine and the other is not.
        """
        values = frame.values[self.column]
        states = frame.states[self.column]
        xp = library_of(values)
        if self.since is not None:
            unanchored = (states == CellState.OK) & (frame.states[self.since] != CellState.OK)
            gaps = (values - frame.values[self.since]).round(decimals=_GAP_DECIMALS)
            return gaps, xp.where(unanchored, CellState.MASKED, states)
        if self.kind is NodeKind.HOUR:
            return xp.floor(values / _HOUR) - 24 * xp.floor(values / _DAY), states
        if self.kind is NodeKind.WEEKDAY:
            days = xp.floor(values / _DAY) + _EPOCH_WEEKDAY
            return days - 7 * xp.floor(days / 7), states
        return values, states


def choose_nodes(columns: Sequence[Column], frame: Frame) -> list[Node]:
    """A node for each number and category, then the nodes of the times.

    A time gets its gap to the most closely tied of the time columns before it. If none is tied to it, it gets its hour
    and its weekday, each where the frame covers enough days.
    """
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
        nodes += [Node(NodeKind.HOUR, at)] if days >= _LEAST_DAYS_FOR_HOURS and np.any(seconds % _DAY) else []
        nodes += [Node(NodeKind.WEEKDAY, at)] if days >= _LEAST_DAYS_FOR_WEEKDAYS else []
    return nodes


def _gap_spread(one: np.ndarray, other: np.ndarray) -> float:
    """How loosely two times are tied; infinite where the gap between them grows as time passes."""
    both = np.isfinite(one + other)
    if np.count_nonzero(both) < _LEAST_GAPS:
        return np.inf
    one = one[both]
    other = other[both]
    gap, *own = (np.ptp(np.quantile(seconds, _SPREAD_QUANTILES)) for seconds in (one - other, one, other))
    return float(gap) if gap < _MOST_GAP_SPREAD * min(own) else np.inf
