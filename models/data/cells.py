"""Read Arrow cells of any type as text, numbers or times, alike for every source format."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NUMBER_PATTERN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_PLAIN_NULL_WORDS = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "\\n", "?", "undefined"})
NULL_WORDS = _PLAIN_NULL_WORDS - {""} | {"none", "nil", "-", "--"}  # these four may also stand for zero
TYPED_AS_TEXT = {b"dqwatch": b"text"}  # marks an Arrow field whose source could have held numbers but held text
_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=UTC)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE_FORMS = (
    re.compile(r"(?P<year>\d{4})/(?P<month>\d\d?)/(?P<day>\d\d?)\b"),
    re.compile(r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})\b"),
    re.compile(r"(?P<day>\d\d?)[ -](?P<month>[A-Za-z]{3,9})[ -](?P<year>\d{4})\b"),
    re.compile(r"(?P<month>[A-Za-z]{3,9}) (?P<day>\d\d?), (?P<year>\d{4})\b"),
)
LARGEST_EXACT = 2**53  # below this, a float keeps every digit of a whole number
_LARGEST_WRITTEN_WHOLE = 1e18  # the greatest power of ten in an int64; a float from here on keeps its exponent
_TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}  # in a second
_EXACT_SECONDS = LARGEST_EXACT / _TICKS["us"]
# The sizes above which an epoch number is in milli-, micro- and nanoseconds. Set by hand, so that each unit is read
# rightly from 1973 to the year 5138.
_EPOCH_UNIT_LIMITS = (1e11, 1e14, 1e17)
_CACHED_NULL_SETS = 4096  # set by hand: more than the columns of a few of the widest models
_CONTAINERS = list | dict | tuple | np.ndarray
_ARROW_TYPES: list[tuple[set[type], pa.DataType]] = [
    ({int}, pa.int64()),
    ({int, float}, pa.float64()),
    ({str}, pa.string()),
    ({bool}, pa.bool_()),
    ({datetime}, pa.timestamp("us")),
]


def _as_builtin(value: Any) -> object:
    """NumPy's arrays and numbers, as pandas holds them inside cells, and text for any other stranger."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


_encode_json = msgspec.json.Encoder(enc_hook=_as_builtin, decimal_format="number").encode


def text_of(value: Any) -> str | None:
    """The text form of one decoded value, in which 12 and 12.0 are the same."""
    if value is None:
        return None
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()  # lone surrogates
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < _LARGEST_WRITTEN_WHOLE else repr(float(value))
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, _CONTAINERS):
        try:
            return _encode_json(value).decode()
        except UnicodeError, RecursionError:
            return "[?]"
    return str(value)


def to_array(values: Sequence[Any], kinds: set[type]) -> pa.Array:
    """Decoded values, whose Python types are `kinds`, as an array: of text, where no one Arrow type holds them all.

    Whichever type the values' neighbours lead to, the model reads each of them the same.
    """
    present = kinds - {type(None)}
    for allowed, arrow_type in _ARROW_TYPES:
        if present <= allowed:
            try:
                return pa.array(values, arrow_type, from_pandas=False)
            except pa.ArrowInvalid, OverflowError, UnicodeError:
                break
    if present <= {list, dict}:
        with suppress(UnicodeError, RecursionError):
            texts = [None if value is None else _encode_json(value) for value in values]
            return pa.array(texts, pa.binary()).view(pa.string())
    return pa.array(map(text_of, values), pa.string(), size=len(values))


def is_mostly_text(values: Sequence[Any], kinds: set[type]) -> bool:
    """Whether more of these decoded values are strings than numbers, which is what `TYPED_AS_TEXT` marks."""
    if str not in kinds or kinds.isdisjoint((int, float)):
        return str in kinds
    counts = Counter(map(type, values))
    return counts[str] > counts[int] + counts[float]


def scattered(cells: pa.Array, rows: np.ndarray, size: int) -> pa.Array:
    """An array of `size` cells that has these at `rows`, and nulls elsewhere."""
    if cells.null_count or not (pa.types.is_int64(cells.type) or pa.types.is_float64(cells.type)):
        return cells.take(_numbers_at(np.arange(len(rows), dtype=np.int32), rows, size))
    return _numbers_at(cells.to_numpy(), rows, size)


def _numbers_at(numbers: np.ndarray, rows: np.ndarray, size: int) -> pa.Array:
    """From buffers, as that costs next to nothing for the rows that are null."""
    values = np.zeros(size, numbers.dtype)
    values[rows] = numbers
    valid = np.zeros(size, bool)
    valid[rows] = True
    buffers = [pa.py_buffer(np.packbits(valid, bitorder="little")), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), size, buffers, size - len(rows))


def means_null(text: str | None) -> bool:
    """Whether the text can only mean that there is no value, where a number or a time belongs."""
    return (text or "").strip().lower() in _PLAIN_NULL_WORDS


def share_of(mask: pa.Array) -> float:
    """The share of a boolean array's non-null entries that are true; 0 if it has none."""
    return pc.mean(mask).as_py() or 0.0


def is_text(kind: pa.DataType) -> bool:
    """Whether it is any of Arrow's three string types."""
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_number(kind: pa.DataType) -> bool:
    """Whether it is an integer, float or decimal type. Booleans and durations are not."""
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_time(kind: pa.DataType) -> bool:
    """Whether it is a timestamp or date type. A time of day is not."""
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def plain(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The cells as one chunk, with no dictionary or string view, and with durations as counts of their unit."""
    array = cells
    if isinstance(cells, pa.ChunkedArray):
        array = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    if pa.types.is_duration(array.type):
        return array.view(pa.int64())
    if pa.types.is_string_view(array.type):
        return array.cast(pa.string())
    return plain(array.dictionary_decode()) if pa.types.is_dictionary(array.type) else array


def as_texts(cells: pa.Array) -> pa.Array:
    """The cells as Arrow strings, with nulls kept. A whole float has no point, and a list or struct is JSON."""
    kind = cells.type
    if pa.types.is_string(kind):
        return cells
    if is_text(kind) or is_time(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return cells.cast(pa.string())
    if pa.types.is_float32(kind) or pa.types.is_decimal(kind):
        cells = cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_float64(cells.type):  # Python writes each distinct one, once
        coded = cells.dictionary_encode()
        return pa.array([*map(text_of, coded.dictionary.to_pylist())], pa.string()).take(coded.indices)
    if pa.types.is_nested(kind):
        cells = cells.cast(_with_singles_as(kind, pa.string())).cast(_with_singles_as(kind, pa.float64()))
    return pa.array([*map(text_of, cells.to_pylist(maps_as_pydicts="lossy"))], pa.string())


def _with_singles_as(kind: pa.DataType, other: pa.DataType) -> pa.DataType:
    """A nested type with each 32-bit float replaced. By way of text, one gets the value that its digits mean."""
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_with_singles_as(field.type, other)) for field in kind)
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _with_singles_as(kind.item_type, other))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.large_list(_with_singles_as(kind.value_type, other))
    return other if pa.types.is_float32(kind) else kind


def text_bounds(texts: pa.Array) -> np.ndarray:
    """Where each of Arrow's plain strings starts in its array's bytes, and where the last one ends."""
    if not len(texts):
        return np.zeros(1, np.int32)
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, texts.offset * 4)


def nulls(cells: pa.Array, blanks: tuple[str, ...] = ()) -> np.ndarray:
    """A mask of the cells that hold nothing: null, empty text, or one of the column's words for null, `blanks`.

    A CSV file cannot tell null from empty text, so no format does.
    """
    if pa.types.is_string(cells.type) and not (cells.null_count or blanks):
        bounds = text_bounds(cells)
        return np.equal(bounds[1:], bounds[:-1])
    if is_text(cells.type):
        return pc.is_in(cells, options=_nothings(blanks, cells.type)).to_numpy(zero_copy_only=False)
    if not (cells.null_count or blanks):
        return np.zeros(len(cells), bool)
    return cells.is_null(nan_is_null=any(word.lower() == "nan" for word in blanks)).to_numpy(zero_copy_only=False)


@lru_cache(maxsize=_CACHED_NULL_SETS)
def _nothings(blanks: tuple[str, ...], kind: pa.DataType) -> pc.SetLookupOptions:
    return pc.SetLookupOptions(pa.array([None, "", *blanks], kind))


def as_numbers(cells: pa.Array) -> np.ndarray:
    """The cells as finite float64 numbers, parsed where they are text, with NaN for everything else."""
    if pa.types.is_integer(cells.type):
        return cells.to_numpy(zero_copy_only=False).astype(float)
    if not pa.types.is_float64(cells.type):
        # Going through text also gives a float32 or a decimal the value that its digits mean.
        texts = cells.cast(pa.string()) if is_number(cells.type) else as_texts(cells)
        try:
            texts[:1].cast(pa.float64())  # failing is slow, so fail early
            cells = texts.cast(pa.float64())
        except pa.ArrowInvalid:
            texts = pc.utf8_trim_whitespace(texts)
            cells = pc.if_else(pc.match_substring_regex(texts, NUMBER_PATTERN), texts, None).cast(pa.float64())
    numbers = cells.to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def is_whole(numbers: np.ndarray) -> np.ndarray:
    """A mask of the numbers that are whole, and small enough for a float to keep every digit."""
    return np.asarray((numbers % 1 == 0) & (np.abs(numbers) < LARGEST_EXACT))


def has_leading_zero(texts: pa.Array) -> pa.Array:
    """An Arrow mask of texts such as "012": digits alone, which would lose a zero if read as a number."""
    return pc.match_substring_regex(texts, r"^0\d+$")


def as_codes(cells: pa.Array) -> pa.Array:
    """As texts, in which each whole number has one spelling: 12, 12.0 and " 12" are "12", but "012" is itself."""
    if pa.types.is_integer(cells.type):
        return cells.cast(pa.string())
    numbers = as_numbers(cells)
    whole = is_whole(numbers)
    if is_text(cells.type):
        whole &= ~has_leading_zero(cells).fill_null(False).to_numpy(zero_copy_only=False)
    codes = pa.array(np.where(whole, numbers, 0).astype(np.int64), mask=~whole).cast(pa.string())
    return codes if codes.null_count == cells.null_count else pc.coalesce(codes, as_texts(cells))


def _with_iso_date(text: str) -> str:
    """The text with its date in ISO form, if that can be read in one way only, as 01/02/2024 cannot."""
    for form in _DATE_FORMS:
        if date := form.match(text):
            month = date["month"]
            month = month if month.isdigit() else str(_MONTHS.index(month[:3].lower()) + 1)
            return f"{date['year']}-{month:0>2}-{date['day']:0>2}{text[date.end() :]}"
    return text


def _iso_seconds(text: str | None) -> float:
    if not text or text.isdigit():
        return np.nan
    text = text.strip().removesuffix(" UTC")
    try:
        moment = datetime.fromisoformat(text if text[4:5] == "-" else _with_iso_date(text))
    except ValueError:
        return np.nan
    return (moment - (_EPOCH if moment.tzinfo is None else _EPOCH_UTC)).total_seconds()


def _iso_times_at_once(texts: pa.Array) -> np.ndarray | None:
    """Seconds since 1970 by one Arrow cast. None unless all are plain ISO 8601, and all or none have a zone."""
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        try:
            texts[:1].cast(kind)  # failing is slow, so fail early
            return texts.cast(kind).view(pa.int64()).to_numpy(zero_copy_only=False) / _TICKS["us"]
        except pa.ArrowInvalid:
            continue
    return None


def iso_times(texts: pa.Array) -> np.ndarray:
    """Seconds since 1970 for ISO 8601 and unambiguous dates such as `1 Mar 2024`; else NaN, also for epoch numbers."""
    seconds = _iso_times_at_once(texts)
    if seconds is None:
        return np.fromiter(map(_iso_seconds, texts.to_pylist()), float, len(texts))
    far = np.flatnonzero(np.abs(seconds) > _EXACT_SECONDS)
    seconds[far] = [*map(_iso_seconds, texts.take(far).to_pylist())] if len(far) else []
    return seconds


def _epoch_seconds(ticks: np.ndarray) -> np.ndarray:
    """Seconds, milli-, micro- or nanoseconds, told apart by size."""
    return ticks / 1000.0 ** np.searchsorted(_EPOCH_UNIT_LIMITS, np.abs(ticks))


def as_times(cells: pa.Array) -> np.ndarray:
    """Seconds since 1970 in UTC, with NaN for what is no time. A time with no zone counts as UTC."""
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(cells.type):
        seconds = as_numbers(cells.view(pa.int64())) / _TICKS[cells.type.unit]
    elif is_number(cells.type):
        seconds = _epoch_seconds(as_numbers(cells))
    else:
        texts = as_texts(cells)
        seconds = iso_times(texts)
        rest = np.flatnonzero(np.isnan(seconds))
        if len(rest):
            seconds[rest] = _epoch_seconds(as_numbers(texts.take(rest)))
    return seconds
