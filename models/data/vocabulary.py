"""Look the cells of a category up among its known values."""

import math
import re
from collections.abc import Callable
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqwatch.models.data import cells
from dqwatch.models.data.columns import Column

# Arrow hashes all the known values anew in each call, so a dictionary is quicker for few cells. Set by hand.
_FEW_CELLS = 100
_KNOWN_VALUES_A_CELL = 4  # with so many more of them, there may be one cell more


def _integer_spelt(text: str) -> int | None:
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,18}", text) and -(2**63) <= int(text) < 2**63 else None


# The value of each type that is spelt as a given text, or None.
_READERS: dict[pa.DataType, Callable[[str], object]] = {
    pa.bool_(): {"true": True, "false": False}.get,
    pa.int64(): _integer_spelt,
}


def category_texts(array: pa.Array, column: Column) -> pa.Array:
    """A category's cells, spelt as its known values are."""
    texts = cells.as_codes(array) if column.numbered else cells.as_texts(array)
    return pc.utf8_lower(texts) if column.boolean else texts


class Vocabulary:
    """The known values of one category. A value's code is its place among them."""

    def __init__(self, column: Column) -> None:
        self.by_text = {text: code for code, text in enumerate(column.values)}
        self._column = column
        self._by_type: dict[pa.DataType, tuple[dict[Any, int], pc.SetLookupOptions]] = {}

    def codes(self, array: pa.Array) -> np.ndarray:
        """Each cell's code, or NaN. Booleans and integers are looked up as they are, which costs less than as text."""
        array = array if array.type in _READERS else category_texts(array, self._column)
        by_value, options = self._by_type.get(array.type) or self._learn_type(array.type)
        if len(array) <= _FEW_CELLS + len(by_value) // _KNOWN_VALUES_A_CELL:
            return np.fromiter(map(by_value.get, array.to_pylist(), repeat(math.nan)), float, len(array))
        return np.asarray(pc.call_function("index_in", [array], options).to_numpy(zero_copy_only=False), float)

    def _learn_type(self, kind: pa.DataType) -> tuple[dict[Any, int], pc.SetLookupOptions]:
        values = [*map(_READERS.get(kind, str), self._column.values)]
        by_value = {value: code for code, value in enumerate(values) if value is not None}
        self._by_type[kind] = by_value, pc.SetLookupOptions(pa.array(values, kind), skip_nulls=True)
        return self._by_type[kind]
