"""Find the stretches of a table in which one column disagrees with all the rest of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dqwatch.models.data import cells
from dqwatch.models.data.columns import CellState, Column
from dqwatch.models.data.frame import Frame
from dqwatch.models.recipe import Role

# All of these are set by hand. An outage that is missed is learned as normal, while a real burst that is taken for
# one is flagged when it comes again. So a stretch must show what the rest of the history hardly ever does.
_SEGMENTS = 20  # what is usual is the median over so many parts of the history, which an outage does not move
_LEAST_ROWS = 400
_LEAST_ODD = 20  # cells in an outage
_LEAST_SHARE = 0.1  # of its rows are odd
_MOST_USUAL_SHARE = 0.01  # are odd elsewhere, unless
_WHOLLY = 0.98  # of its rows are, and no more than
_MOST_USUAL_SHARE_IF_WHOLLY = 0.7  # elsewhere
_CONTRAST = 20  # times as many are odd in it as elsewhere
_LEAST_WHOLE_RUN = 100  # rows, for a state that is common elsewhere too
_LEAST_WHOLE_SHARE = 0.01  # of the history, likewise
_MOST_OUTAGES = 3  # of one kind in one column: what comes back more often is a habit, such as a nightly job
_MOST_SHARE = 0.3  # of the history
_ONGOING = 0.005  # an outage that ends within this last share of the history may not have ended
_EXPLAINED = 0.9  # of its odd rows have one value of another column, which hardly occurs elsewhere
_TAIL = 0.005  # of a number's usual sizes lie beyond each of its limits
_FAR = 5  # times beyond such a limit
_UNITS = np.array([10.0**power for power in range(1, 10)] + [60, 3600, 1024])
_UNIT_QUANTILES = (0.25, 0.5, 0.75)
_UNIT_TOLERANCE = 1.35  # the factor by which each of those may miss its usual value times the unit
_MOSTLY_NUMBERS = 0.7
_TRIED_AS_NUMBERS = 500
_PLACEHOLDERS = cells.NULL_WORDS | {"unknown", "tbd", "error", "default"}
_LEAST_RATE = 0.001  # keeps logs finite


@dataclass
class Outage:
    """A run of rows in which one column is wrong."""

    column: int
    start: int
    end: int
    what: str  # the rest of a sentence about the column
    ongoing: bool  # it lasts to the end of the history, and so may be a true change


def find_outages(columns: Sequence[Column], arrays: Sequence[pa.Array], frame: Frame) -> Iterator[Outage]:
    """The outages of a table whose rows are in the order of the stream."""
    if len(frame) < _LEAST_ROWS:
        return
    for at, column in enumerate(columns):
        if column.borrowed or column.role is Role.IGNORE:
            continue
        taken = np.zeros(len(frame), bool)
        for rows, odd, what in _symptoms(column, arrays[at], frame.values[at], frame.states[at]):
            for start, end in _stretches(odd):
                span = slice(rows[start], rows[end - 1] + 1)
                words = what or _wrong_size(np.abs(frame.values[at, rows]), odd, start, end)
                if (
                    words
                    and not taken[span].any()
                    and not _is_explained(columns, frame, at, rows[start:end][odd[start:end]])
                ):
                    taken[span] = True
                    yield Outage(at, int(span.start), int(span.stop), words, bool(end >= (1 - _ONGOING) * len(odd)))


def _symptoms(
    column: Column, array: pa.Array, values: np.ndarray, states: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, str]]:
    """Each as the rows that could show it, a mask of those that do, and its words, unless those depend on the sizes."""
    everywhere = np.arange(len(values))
    filled = np.flatnonzero(states != CellState.NULL)
    yield everywhere, states == CellState.NULL, "is null"
    yield filled, states[filled] == CellState.INVALID, "is not of its type"
    if column.role is Role.CATEGORY:
        yield filled, np.isin(values[filled], _corrupt_codes(column)), "is a placeholder, or in another spelling"
    if column.shape and not column.numbered:
        tried = array.take(filled[:: max(len(filled) // _TRIED_AS_NUMBERS, 1)])
        if len(tried) and np.isfinite(cells.as_numbers(tried)).mean() >= _MOSTLY_NUMBERS:
            yield filled, np.isnan(cells.as_numbers(array))[filled], "is no number"
    if column.role is Role.NUMBER:
        known = np.flatnonzero(states == CellState.OK)
        sized = known[values[known] != 0]
        if len(sized) >= _LEAST_ROWS:
            sizes = np.abs(values[sized])
            low, high = np.median([np.quantile(own, [_TAIL, 1 - _TAIL]) for own in np.array_split(sizes, _SEGMENTS)], 0)
            yield sized, sizes > high, ""
            yield sized, sizes < low, ""
            yield sized, values[sized] < 0, "is negative"
        yield known, np.diff(values[known], prepend=np.nan) == 0, "is stuck on one value"


def _corrupt_codes(column: Column) -> list[int]:
    """The values that are placeholders, or a commoner value in other capitals or with padding."""
    seen = set(_PLACEHOLDERS)
    codes = []
    for code, value in enumerate(column.values):
        codes += [code] if value.strip().casefold() in seen else []
        seen.add(value.strip().casefold())
    return codes


def _stretches(odd: np.ndarray) -> list[tuple[int, int]]:
    """The runs in which the mask is set far more often than elsewhere; none if they are many or long."""
    if len(odd) < _LEAST_ROWS or np.count_nonzero(odd) < _LEAST_ODD:
        return []
    usual = float(np.median([own.mean() for own in np.array_split(odd, _SEGMENTS)]))
    if usual > _MOST_USUAL_SHARE_IF_WHOLLY:
        return []
    rare = usual <= _MOST_USUAL_SHARE
    share = max(_LEAST_SHARE, _CONTRAST * usual) if rare else _WHOLLY
    least = _LEAST_ODD if rare else max(_LEAST_WHOLE_RUN, _LEAST_WHOLE_SHARE * len(odd))
    found: list[tuple[int, int]] = []
    free = np.ones(len(odd), bool)
    while len(found) <= _MOST_OUTAGES:
        start, end = _likeliest_run(odd, free, max(usual, _LEAST_RATE), share)
        if np.count_nonzero(odd[start:end]) < least:
            break
        # Its own share gives a sharper edge than the least one does.
        own = min(max(odd[start:end].mean(), share), 1 - _LEAST_RATE)
        first, last = _likeliest_run(odd[start:end], free[start:end], max(usual, _LEAST_RATE), own)
        found.append((start + first, start + last))
        free[start + first : start + last] = False
    if len(found) > _MOST_OUTAGES or 1 - free.mean() > _MOST_SHARE:
        return []
    return [(start, end) for start, end in found if odd[start:end].mean() >= share]


def _likeliest_run(odd: np.ndarray, free: np.ndarray, usual: float, share: float) -> tuple[int, int]:
    """The run of free rows with the greatest likelihood ratio of `share` to `usual`, as CUSUM finds it."""
    evidence = np.where(odd, np.log(share / usual), np.log((1 - share) / (1 - usual)))
    sums = np.concatenate([[0], np.where(free, evidence, -np.abs(evidence).max() * 2).cumsum()])
    end = int((sums - np.minimum.accumulate(sums)).argmax())
    return int(sums[: end + 1].argmin()), end


def _wrong_size(sizes: np.ndarray, odd: np.ndarray, start: int, end: int) -> str | None:
    """Words for a stretch of large or small numbers, unless a real burst could have them."""
    rest = np.delete(sizes, slice(start, end))
    beyond_limit = sizes[start:end][odd[start:end]]
    larger = np.median(beyond_limit) > np.median(rest)
    direction = "large" if larger else "small"
    for affected in (sizes[start:end], beyond_limit):  # all of the stretch, or one producer's share of it
        ratios = np.quantile(affected, _UNIT_QUANTILES) / np.quantile(rest, _UNIT_QUANTILES)
        misses = np.abs(np.log(ratios if larger else 1 / ratios) - np.log(_UNITS)[:, None]).max(1)
        if misses.min() < np.log(_UNIT_TOLERANCE):
            return f"is {_UNITS[misses.argmin()]:,.0f} times too {direction}"
    beyond = np.median(beyond_limit) / np.quantile(rest, 1 - _TAIL if larger else _TAIL)
    return f"is far too {direction}" if max(beyond, 1 / beyond) >= _FAR else None


def _is_explained(columns: Sequence[Column], frame: Frame, own: int, rows: np.ndarray) -> bool:
    """Whether the odd rows are those of one host, currency or the like, which the history has only there."""
    for at, column in enumerate(columns):
        if (
            at != own
            and column.role is Role.CATEGORY
            and len(codes := frame.values[at, rows][frame.values[at, rows] >= 0])
        ):
            code = np.bincount(codes.astype(int)).argmax()
            having = frame.values[at] == code
            common = np.count_nonzero(codes == code) >= _EXPLAINED * len(rows)
            if common and np.count_nonzero(having[rows[0] : rows[-1] + 1]) >= _EXPLAINED * np.count_nonzero(having):
                return code not in _corrupt_codes(column)
    return False
