"""Work out each column's role from clean records, and profile it in that role."""

from collections.abc import Mapping

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import rankdata

from dqwatch.models.data import cells, names
from dqwatch.models.data.calendar import CALENDAR_RANGES, followed_part
from dqwatch.models.data.cells import share_of
from dqwatch.models.data.columns import Column, Role
from dqwatch.models.data.shapes import learn_shape
from dqwatch.models.errors import InputError
from dqwatch.models.profiling.categories import MAX_CATEGORIES, MOST, profile_category

MAX_COLUMNS = 1000
_STRAY_NULLS = 0.0005
_YEAR = 365.25 * 86400
_SLOW = 0.2  # as often as in shuffled rows, a value differs from the one before it


def profile_columns(table: pa.Table, overrides: Mapping[str, Role]) -> list[Column]:
    if table.num_columns > MAX_COLUMNS:
        raise InputError(f"the data has {table.num_columns:,} columns, and the limit is {MAX_COLUMNS:,}")
    if unknown := [name for name in overrides if name not in table.column_names]:
        raise InputError(f"a role is given for {unknown[0]!r}, but the columns are {', '.join(table.column_names)}")
    arrays = {name: cells.plain(table[name]) for name in table.column_names}
    roles = {name: overrides.get(name) or _role_by_content(name, array) for name, array in arrays.items()}
    times = [cells.as_times(arrays[name]) for name, role in roles.items() if role is Role.TIME]
    columns = []
    for name, role in roles.items():
        if role is Role.NUMBER and name not in overrides:
            role = _role_of_numbers(name, arrays[name], times)
        column = _profile(name, role, arrays[name], times)
        quoted = column.holds_numbers and table.field(name).metadata == cells.TYPED_AS_TEXT
        columns.append(msgspec.structs.replace(column, quoted=quoted))
    return columns


def _blanks(array: pa.Array) -> tuple[str, ...]:
    if pa.types.is_floating(array.type):
        return ("nan",) if pc.any(pc.is_nan(array)).as_py() else ()
    seen = pc.unique(cells.as_texts(array)).drop_null().to_pylist() if cells.is_text(array.type) else []
    return tuple(sorted(text for text in seen if text.strip().lower() in cells.NULL_WORDS or text.isspace()))


def _role_by_content(name: str, array: pa.Array) -> Role:
    if cells.is_time(array.type):
        return Role.TIME
    present = array.filter(~cells.nulls(array, _blanks(array)))
    if not len(present):
        return Role.CATEGORY
    texts = cells.as_texts(present)
    distinct = len(pc.unique(texts))
    unique = distinct > max(0.9 * len(texts), 20)
    keyed = names.names_a_key(name) and (distinct > 1000 or distinct > max(0.5 * len(texts), 20))
    numbers = cells.as_numbers(present)
    if np.isfinite(numbers).mean() >= MOST and not _has_leading_zeros(texts):
        numbers = numbers[np.isfinite(numbers)]
        if names.names_a_time(name) and _looks_like_epoch(numbers):
            return Role.TIME
        whole = bool(np.all(numbers % 1 == 0))
        never_repeats = unique and distinct == len(texts) and np.ptp(numbers) < len(texts) ** 2 / 10
        return (
            Role.IDENTIFIER
            if whole and (keyed or never_repeats or np.median(numbers) > cells.LARGEST_EXACT)
            else Role.NUMBER
        )
    if np.isfinite(cells.iso_times(texts[:2000])).mean() >= MOST:
        return Role.TIME
    if share_of(pc.starts_with(texts, "[")) >= MOST:
        return Role.TEXT
    if share_of(pc.match_substring_regex(texts, r"^\d{1,4}[/.-]\w{1,3}[/.-]\d{2,4}\b|^\d\d?:\d\d:\d\d")) >= MOST:
        return Role.TEXT  # a date in a local form: which part is the month cannot be known
    if keyed or _hardly_repeat(distinct, len(texts)):
        even = np.ptp(pc.utf8_length(texts).to_numpy()) == 0
        coded = share_of(pc.match_substring_regex(texts, r"^[\w.:-]*\d[\w.:-]*$")) >= 0.9
        return Role.IDENTIFIER if even or coded else Role.TEXT
    return Role.CATEGORY


def _has_leading_zeros(texts: pa.Array) -> bool:
    return share_of(cells.has_leading_zero(texts)) > 0.001


def _is_numbered(array: pa.Array) -> bool:
    """Whether it holds whole numbers that a float can keep, and nothing in their spelling would be lost."""
    present = array.filter(~cells.nulls(array, _blanks(array)))
    whole = cells.is_whole(cells.as_numbers(present))
    return bool(len(present)) and whole.mean() >= MOST and not _has_leading_zeros(cells.as_texts(present))


def _role_of_numbers(name: str, array: pa.Array, times: list[np.ndarray]) -> Role:
    numbers = cells.as_numbers(array)
    if _advances(name, numbers, times):
        return Role.COUNTER
    if not (names.names_a_code(name) and _is_numbered(array)):
        return Role.NUMBER
    present = numbers[np.isfinite(numbers)]
    return Role.IDENTIFIER if _hardly_repeat(len(np.unique(present)), len(present)) else Role.CATEGORY


def _hardly_repeat(distinct: int, rows: int) -> bool:
    return distinct > min(max(0.6 * rows, 20), MAX_CATEGORIES)


def _looks_like_epoch(numbers: np.ndarray) -> bool:
    low, high = np.quantile(numbers, [0.01, 0.99])
    return any(3e8 * ticks < low and high < 5e9 * ticks for ticks in (1, 1e3, 1e6, 1e9))


def _calendar_part(name: str, numbers: np.ndarray, times: list[np.ndarray]) -> str | None:
    """The part of a date that these numbers are, unless training shows its whole cycle and no clock to follow."""
    present = numbers[np.isfinite(numbers)]
    if not len(present) or np.any(present % 1):
        return None
    if part := next(filter(None, (followed_part(numbers, seconds) for seconds in times)), None):
        return part
    if not (named := names.calendar_part_in(name, _changes_slowly(present))):
        return None
    low, high = CALENDAR_RANGES[named]
    cycle = 12 if named == "hour" else high - max(low, 1) + 1  # many things sleep at night
    unfinished = len(np.unique(present)) < 0.95 * cycle
    return named if unfinished and low <= present.min() and present.max() <= high else None


def _changes_slowly(numbers: np.ndarray) -> bool:
    shares = np.unique(numbers, return_counts=True)[1] / len(numbers)
    return bool(np.count_nonzero(np.diff(numbers)) < _SLOW * (1 - np.sum(shares**2)) * len(numbers))


def _advances(name: str, numbers: np.ndarray, times: list[np.ndarray]) -> bool:
    if _calendar_part(name, numbers, times):
        return True
    for clock in (np.arange(len(numbers), dtype=float), *times):
        both = np.isfinite(numbers) & np.isfinite(clock)
        if len(np.unique(numbers[both])) > 2 and np.ptp(clock[both]) > 0:
            agreement = np.corrcoef(rankdata(numbers[both]), rankdata(clock[both]))[0, 1]
            if abs(agreement) > 0.9:
                return True
    return False


def _decimals(numbers: np.ndarray) -> tuple[int, bool]:
    """The digits after the point that nearly all values get by with, and whether ten significant ones are too few."""
    size = np.abs(numbers[numbers != 0])
    most = max(0, 9 - int(np.floor(np.log10(np.median(size))))) if len(size) else 0
    for digits in range(min(most, 30) + 1):
        if np.mean(np.abs(numbers - numbers.round(digits)) <= 1e-11 * np.abs(numbers)) >= 0.998:
            return digits, False
    return min(most, 30), True


def _profile(name: str, role: Role, array: pa.Array, times: list[np.ndarray]) -> Column:
    if role is Role.IGNORE:
        return Column(name, role)
    if role is Role.CATEGORY and _is_numbered(array):
        return _profile_numbered(name, array)
    measured = role in (Role.NUMBER, Role.COUNTER, Role.TIME)
    blanks = _blanks(array) if measured else ()  # among categories, "NA" may be Namibia
    missing = cells.nulls(array, blanks)
    required = bool(missing.mean() <= _STRAY_NULLS)
    if not measured:
        texts = cells.as_texts(array.filter(~missing))
        if role is Role.CATEGORY:
            return profile_category(name, texts, required)
        return Column(name, role, required, shape=learn_shape(texts, free=role is Role.TEXT))

    values = cells.as_times(array) if role is Role.TIME else cells.as_numbers(array)
    present = values[np.isfinite(values)]
    if len(present) < max(0.5 * np.count_nonzero(~missing), 1):
        raise InputError(f"column {name!r} cannot be a {role}: only {len(present):,} of its values read as one")
    if role is Role.TIME:
        first, last = present.min() // _YEAR, present.max() // _YEAR
        low, high = (first - max(last - first, 20)) * _YEAR, (last + max(last - first, 50)) * _YEAR
        return Column(name, role, required, blanks, low=float(low), high=float(high))
    if role is Role.COUNTER and (part := _calendar_part(name, values, times)):
        return Column(name, role, required, blanks, low=CALENDAR_RANGES[part][0], high=CALENDAR_RANGES[part][1])
    return Column(name, role, required, blanks, *_decimals(present))


def _profile_numbered(name: str, array: pa.Array) -> Column:
    """A category whose values are whole numbers, and are read and written as numbers."""
    blanks = _blanks(array)
    missing = cells.nulls(array, blanks)
    column = profile_category(name, cells.as_codes(array.filter(~missing)), bool(missing.mean() <= _STRAY_NULLS))
    return msgspec.structs.replace(column, blanks=blanks, numbered=True)
