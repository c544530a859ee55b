"""What a model says about a wrong cell."""

from enum import StrEnum

import msgspec

from dqwatch.models.data.repairs import Value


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
