"""64-bit hashes that are the same in every process and release, so that keys and ids are stored without their text."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from dqwatch.models.data import cells
from dqwatch.models.data.columns import CellState, Column
from dqwatch.models.data.frame import Frame

NO_HASH = 0  # stands for a null
_EMPTY = xxh3_64_intdigest(b"")
_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, the usual multiplier for hashing
_HALF = np.uint64(32)


def hash_keys(keys: Sequence[bytes | None]) -> np.ndarray:
    """A hash for each, and `NO_HASH` for one that is null or empty."""
    hashes = np.array([xxh3_64_intdigest(key or b"") for key in keys], np.uint64)
    hashes[hashes == _EMPTY] = NO_HASH
    return hashes


def hash_cells(array: pa.Array, column: Column) -> np.ndarray:
    """The same for a column's cells. A whole number has one hash, whether it comes as a number or as text."""
    texts = cells.as_codes(array) if column.numbered or cells.is_number(array.type) else cells.as_texts(array)
    return hash_keys(texts.view(pa.binary()).to_pylist())


def combined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A hash of each pair, in that order."""
    return np.asarray((first ^ (first >> _HALF)) * _ODD + second)


def hash_rows(frame: Frame, columns: Sequence[Column], record_type: int) -> np.ndarray:
    """A hash of each row's type, numbers, times and known categories.

    A row has `NO_HASH` if the frame does not hold one of its values, as two such rows may differ there.
    """
    bits = np.ascontiguousarray(frame.values).view(np.uint64)
    weights = np.full(len(bits), _ODD).cumprod()
    hashes = weights @ (bits ^ (bits >> _HALF)) + np.uint64(record_type + 1)
    # An open category is hashed as text, and a borrowed column is none of the row's own.
    clear = [CellState.MASKED if one.borrowed else CellState.NEW if one.open else CellState.NULL for one in columns]
    return np.where((frame.states > np.array(clear, np.uint8)[:, None]).any(axis=0), np.uint64(NO_HASH), hashes)
