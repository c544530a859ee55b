"""What a model says about a wrong cell."""

import math
from collections.abc import Mapping, Sequence
from enum import StrEnum

import msgspec

from dqwatch.models.columns import Column
from dqwatch.models.errors import InputError


class Reason(StrEnum):
    MISSING = "missing"
    WRONG_TYPE = "wrong_type"
    NEW_VALUE = "new_value"
    ODD_SHAPE = "odd_shape"
    TYPO = "typo"
    FORMAT = "format"
    SCALE = "scale"
    SIGN = "sign"
    SWAPPED = "swapped"
    BROKEN_RELATION = "broken_relation"
    OUT_OF_RANGE = "out_of_range"
    UNLIKELY = "unlikely"
    UNREADABLE = "unreadable"  # the record as a whole


class RepairMode(StrEnum):
    SAFE = "safe"
    ALL = "all"
    NONE = "none"

    def allows(self, safe: bool) -> bool:
        return self is RepairMode.ALL or (safe and self is RepairMode.SAFE)


class RepairPolicy(msgspec.Struct, frozen=True):
    default: RepairMode = RepairMode.SAFE
    columns: Mapping[str, RepairMode] = {}

    def for_columns(self, columns: Sequence[Column]) -> list[RepairMode]:
        if unknown := self.columns.keys() - {column.name for column in columns}:
            raise InputError(f"a repair policy is given for {min(unknown)!r}, which is no column of the model")
        return [self.columns.get(column.name, self.default) for column in columns]


SAFE_REPAIRS = RepairPolicy()
Value = float | str | bool | None


class Finding(msgspec.Struct, gc=False):
    row: int
    column: str
    reason: Reason
    explanation: str
    observed: str | None
    suggested: str | None
    p_value: float
    applied: bool
    expected: str | None = None  # CDC's prediction interval or set for this cell
    expected_size: float | None = None  # relative to the column's range or number of categories
    # How to write the repair: this value, or the cell of another column, which keeps that cell's spelling.
    value: Value = None
    swap_with: str | None = None


def value_of(column: Column, held: float | None) -> Value:
    """The value that a frame's number stands for in a number or category column."""
    if held is None or math.isnan(held):
        return None
    if column.numeric:
        return float(held)
    return column.values[int(held)] == "true" if column.boolean else column.values[int(held)]
