"""Estimate how many of a table's rows are stray errors, from those that show as such with no network.

A right record may be as unusual as a wrong one, so oddness alone cannot say that a history is dirty. But errors that
nobody could mean, such as a lone null in a full column or a one-off typo, come with others that only look odd. Where
the first kind is scattered over many columns, training leaves out a few of the oddest rows for each of them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from dqwatch.models.data.columns import CellState, Column, Slip
from dqwatch.models.data.frame import Frame
from dqwatch.models.data.spelling import Speller
from dqwatch.models.recipe import Role

_UNJUDGED_ROLES = (Role.TIME, Role.COUNTER, Role.IDENTIFIER, Role.TEXT)  # whose nulls no network may point out

# All of these are set by hand. With looser ones, a clean history would lose its rare records, and flag more like them.
_EVIDENT_STATES = (CellState.NULL, CellState.INVALID, CellState.NEAR, CellState.ODD)
_RARE = 0.02  # a state that more of a column's cells have is a habit
_MOST_CELLS = 2  # of a row: with more, it is a rare kind of record, such as a cancelled one
_LEAST_COLUMNS = 3
_LEAST_COLUMN_SHARE = 0.4
_LEAST_ROWS = 8
_LEAST_SHARE = 0.001
_ERRORS_PER_EVIDENT = 6
_MOST_SHARE = 0.1
# In a history that is known to be dirty, an error may repeat, and so pass for a rare value of a small category.
_FEW_VALUES = 20  # cover nearly all the cells of such a category
_NEARLY_ALL = 0.995
_STRAY_COUNT = 3  # times the evident errors of the usual column: a value that is no commoner may be one of them
_INFLATED = 2  # times its column's proven errors: up to half of a value that is no commoner may be errors too
_SLIP_RARITY = 50  # times rarer than the value that it resembles
_LEAST_SLIPS = 2  # of one value, as typing scatters a word while a true look-alike stands alone


def most_strays(columns: Sequence[Column], frame: Frame) -> int:
    """How many rows may be left out as stray errors: none, unless evident ones are scattered over the table."""
    own = [at for at, column in enumerate(columns) if column.role is not Role.IGNORE and not column.borrowed]
    states = frame.states[own]
    evident = np.zeros(states.shape, bool)
    for state in _EVIDENT_STATES:
        cells = states == state
        evident |= cells & (cells.mean(1, keepdims=True) <= _RARE)
    evident[:, evident.sum(0) > _MOST_CELLS] = False
    rows = int(evident.any(0).sum())
    scattered = np.count_nonzero(evident.any(1)) >= max(
        min(_LEAST_COLUMNS, len(own)), _LEAST_COLUMN_SHARE * len(own), 2
    )
    if not scattered or rows < max(_LEAST_ROWS, _LEAST_SHARE * len(frame)):
        return 0
    return int(min(_ERRORS_PER_EVIDENT * rows, _MOST_SHARE * len(frame)))


def stray_values(columns: Sequence[Column], frame: Frame, most: int) -> Iterator[tuple[int, np.ndarray, str]]:
    """The wrong rows of a dirty table that networks would not find, by column and with words for them.

    They would learn an error that repeats as a rare right value, and do not judge identifiers or times.
    `most` is what `most_strays` gave.
    """
    stray_count = _STRAY_COUNT * most / _ERRORS_PER_EVIDENT / len(columns)
    for at, column in enumerate(columns):
        nulls = frame.states[at] == CellState.NULL
        if column.role in _UNJUDGED_ROLES and not column.borrowed and nulls.mean() <= _RARE:
            yield at, np.flatnonzero(nulls), "is null"
        if column.role is not Role.CATEGORY or column.borrowed:
            continue
        codes = frame.values[at]
        if sum(column.counts[:_FEW_VALUES]) >= _NEARLY_ALL * np.isfinite(codes).sum():
            slips = np.isin(codes, _scattered_slips(column))
            common = sum(count > stray_count for count in column.counts)
            rare = ((codes < 0) | (codes >= common)) & ~slips
            yield at, np.flatnonzero(slips), "has a typo"
            yield at, np.flatnonzero(rare), "has a value as rare as the errors are"
            yield at, _inflating(column, codes, slips | rare), "has a rare value, of which about so many are errors"


def _inflating(column: Column, codes: np.ndarray, proven: np.ndarray) -> np.ndarray:
    """Half the rows of each value that is hardly commoner than its column's `proven` errors.

    An error that lands on a valid value cannot be told from it, and would make a rare one look ordinary.
    """
    rare = [code for code, count in enumerate(column.counts) if count <= _INFLATED * proven.sum()]
    return np.flatnonzero(np.isin(codes, rare) & ~proven)[1::2] if len(rare) < len(column.counts) else np.empty(0, int)


def _scattered_slips(column: Column) -> list[int]:
    by_meant = defaultdict(list)
    for code, matches in enumerate(Speller(column.values).matches([*column.values])):
        for match in matches:
            if match.slip is not Slip.EDIT and column.counts[code] * _SLIP_RARITY <= column.counts[match.code]:
                by_meant[match.code].append(code)
    return [code for codes in by_meant.values() if len(codes) >= _LEAST_SLIPS for code in codes]
