"""Work out each column's role from clean records, and profile it in that role."""

from collections.abc import Mapping

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqwatch.models.data import cells, names
from dqwatch.models.data.calendar import CALENDAR_RANGES, followed_part
from dqwatch.models.data.cells import share_of
from dqwatch.models.data.columns import Column
from dqwatch.models.data.forms.catalogue import AddressForm, DateForm, DurationForm, Form, NumberForm, learn_form
from dqwatch.models.data.frame import measure, readable
from dqwatch.models.data.shapes import learn_shape
from dqwatch.models.errors import InputError
from dqwatch.models.profiling.categories import MAX_CATEGORIES, MOST, profile_category
from dqwatch.models.recipe import Role

_UUID = r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
_YEAR = 365.25 * 86400  # seconds
# The roles that a column with each form may have, its own first.
_ROLES_OF_FORMS: dict[type, tuple[Role, ...]] = {
    NumberForm: (Role.NUMBER, Role.COUNTER),
    DurationForm: (Role.NUMBER, Role.COUNTER),
    DateForm: (Role.TIME,),
    AddressForm: (Role.TEXT, Role.IDENTIFIER),
}

# The numbers from here on are set by hand.

# Bounds on the time and memory that training takes.
MAX_COLUMNS = 1000
_TEXTS_TRIED_AS_TIMES = 2000

# Shares of a column's rows, which leave room for a few errors in the training data.
STRAY_NULLS = 0.0005  # in a required column
_STRAY_LEADING_ZEROS = 0.001  # in a column of numbers
_LEAST_READABLE = 0.5  # of the filled cells, as numbers or times; less means that a given role is a mistake

# Whether values are too many to learn one by one. Lower limits would leave more columns to be checked by shape alone;
# higher ones would make categories of which most values are new. Shares are of distinct values among the rows.
_FEW_VALUES = 20  # so many are never too many
_FEW_AMOUNTS = 8  # likewise of amounts that are written as text
_FORM_GAIN = 0.01  # of the cells
_HARDLY_REPEATING_SHARE = 0.6
_KEY_SHARE = 0.5  # under a name such as `email`
_UUID_SHARE = 0.2  # of UUIDs, which refer to other records more often than they name a kind of thing
_MANY_KEYS = 1000  # under such a name, whatever their share
_BIRTHDAY_DIVISOR = 10  # n random numbers from a range of n ** 2 / this would have about five equal pairs
_CODED_SHARE = 0.9  # of the texts are one token with a digit in it, in a column of identifiers

# Epoch times lie between these, in 1979 and 2128, but for a few strays. A wider span would take in more amounts.
_EARLIEST_EPOCH = 3e8  # seconds
_LATEST_EPOCH = 5e9
_EPOCH_QUANTILES = (0.01, 0.99)
_TICKS = (1, 1e3, 1e6, 1e9)  # in a second
# A time may lie at least so far outside training's: room for a long-lived model, at the cost of some wrong dates.
_YEARS_BEFORE = 20
_YEARS_AFTER = 50

# Whether a number moves on with time. One that is wrongly taken to is hardly checked; one that is missed is flagged
# once it leaves its training range.
_SLOW = 0.2  # as often as in shuffled rows, a value differs from the one before it
_WHOLE_CYCLE = 0.95  # of a calendar part's values
_WAKING_HOURS = 12  # count as a whole day, since many things sleep at night
_COUNTER_CORRELATION = 0.9  # Spearman's, with row order or a time

# A number's decimals: as many as nearly all values need, and no more than a float holds clear of its noise.
_SIGNIFICANT_DIGITS = 10
_MOST_DECIMALS = 30
_FLOAT_NOISE = 1e-11  # of a value
_ROUNDED_SHARE = 0.998


def profile_columns(table: pa.Table, overrides: Mapping[str, Role]) -> list[Column]:
    """Each column of a table of clean records in stream order, in its role from `overrides` or else from its values.

    Raises InputError for too many columns, an override of no column, or a role that a column's values do not fit.
    """
    if table.num_columns > MAX_COLUMNS:
        raise InputError(f"the data has {table.num_columns:,} columns, and the limit is {MAX_COLUMNS:,}")
    if unknown := [name for name in overrides if name not in table.column_names]:
        raise InputError(f"a role is given for {unknown[0]!r}, but the columns are {', '.join(table.column_names)}")
    arrays = {name: readable(table[name], None) for name in table.column_names}
    forms = {name: _form(array, overrides.get(name)) for name, array in arrays.items()}
    roles = {name: overrides.get(name) or _role_by_content(name, arrays[name], form) for name, form in forms.items()}
    times = [measure(arrays[name], role, forms[name]) for name, role in roles.items() if role is Role.TIME]
    clocks = [*map(_ranks, (np.arange(table.num_rows, dtype=float), *times))]
    columns = []
    for name, role in roles.items():
        form = forms[name] if role in _ROLES_OF_FORMS.get(type(forms[name]), ()) else None
        if role is Role.NUMBER and name not in overrides:
            role = _role_of_numbers(name, arrays[name], form, times, clocks)
        column = msgspec.structs.replace(_profile(name, role, arrays[name], form, times), form=form)
        quoted = column.holds_numbers and table.field(name).metadata == cells.TYPED_AS_TEXT
        columns.append(msgspec.structs.replace(column, quoted=quoted))
    return columns


def _blanks(array: pa.Array) -> tuple[str, ...]:
    if pa.types.is_floating(array.type):
        return ("nan",) if pc.any(pc.is_nan(array)).as_py() else ()
    if not cells.is_text(array.type):
        return ()
    seen = pc.unique(cells.as_texts(array))
    short = seen.filter(pc.less_equal(pc.utf8_length(pc.utf8_trim_whitespace(seen)), max(map(len, cells.NULL_WORDS))))
    return tuple(
        sorted(text for text in short.to_pylist() if text.strip().lower() in cells.NULL_WORDS or text.isspace())
    )


def _form(array: pa.Array, role: Role | None) -> Form | None:
    """Of text that is not wholly plain numbers or ISO 8601 times, unless a given role has no use for one."""
    if not cells.is_text(array.type) or role in (Role.CATEGORY, Role.IGNORE):
        return None
    texts = cells.as_texts(array.filter(~cells.nulls(array, _blanks(array))))
    if not len(texts) or np.isfinite(cells.iso_times(texts[:_TEXTS_TRIED_AS_TIMES])).mean() >= MOST:
        return None
    plain = np.isfinite(cells.as_numbers(texts)).mean()
    form = learn_form(texts) if plain < 1 else None
    # Plain numbers with a few strays stay plain, unless a form reads clearly more of them.
    return form if form and np.isfinite(form.read(texts)).mean() > plain + _FORM_GAIN else None


def _role_by_content(name: str, array: pa.Array, form: Form | None) -> Role:
    if cells.is_time(array.type):
        return Role.TIME
    present = array.filter(~cells.nulls(array, _blanks(array)))
    if not len(present):
        return Role.CATEGORY
    texts = cells.as_texts(present)
    distinct = len(pc.unique(texts))
    keyed = names.names_a_key(name) and (distinct > _MANY_KEYS or distinct > max(_KEY_SHARE * len(texts), _FEW_VALUES))
    # A few sizes, plans or addresses are better known one by one, where a typo can be told and repaired.
    if isinstance(form, DateForm) or (
        form and distinct > (_FEW_VALUES if isinstance(form, AddressForm) else _FEW_AMOUNTS)
    ):
        return _ROLES_OF_FORMS[type(form)][0]
    numbers = cells.as_numbers(present)
    if np.isfinite(numbers).mean() >= MOST and not _has_leading_zeros(texts):
        numbers = numbers[np.isfinite(numbers)]
        if names.names_a_time(name) and _looks_like_epoch(numbers):
            return Role.TIME
        whole = bool(np.all(numbers % 1 == 0))
        never_repeats = _FEW_VALUES < distinct == len(texts) and np.ptp(numbers) < len(texts) ** 2 / _BIRTHDAY_DIVISOR
        return (
            Role.IDENTIFIER
            if whole and (keyed or never_repeats or np.median(numbers) > cells.LARGEST_EXACT)
            else Role.NUMBER
        )
    if np.isfinite(cells.iso_times(texts[:_TEXTS_TRIED_AS_TIMES])).mean() >= MOST:
        return Role.TIME
    if share_of(pc.starts_with(texts, "[")) >= MOST:
        return Role.TEXT
    if share_of(pc.match_substring_regex(texts, r"^\d{1,4}[/.-]\w{1,3}[/.-]\d{2,4}\b|^\d\d?:\d\d:\d\d")) >= MOST:
        return Role.TEXT  # a date in a local form: which part is the month cannot be known
    if distinct > _UUID_SHARE * len(texts) and share_of(pc.match_substring_regex(texts, _UUID)) >= MOST:
        return Role.IDENTIFIER
    if keyed or _hardly_repeat(distinct, len(texts)):
        even = np.ptp(pc.utf8_length(texts).to_numpy()) == 0
        coded = share_of(pc.match_substring_regex(texts, r"^[\w.:-]*\d[\w.:-]*$")) >= _CODED_SHARE
        return Role.IDENTIFIER if even or coded else Role.TEXT
    return Role.CATEGORY


def _has_leading_zeros(texts: pa.Array) -> bool:
    return share_of(cells.has_leading_zero(texts)) > _STRAY_LEADING_ZEROS


def _is_numbered(array: pa.Array) -> bool:
    """Whether it holds whole numbers that a float can keep, and nothing in their spelling would be lost."""
    present = array.filter(~cells.nulls(array, _blanks(array)))
    whole = cells.is_whole(cells.as_numbers(present))
    return bool(len(present)) and whole.mean() >= MOST and not _has_leading_zeros(cells.as_texts(present))


def _role_of_numbers(
    name: str, array: pa.Array, form: Form | None, times: list[np.ndarray], clocks: list[np.ndarray]
) -> Role:
    numbers = measure(array, Role.NUMBER, form)
    if _calendar_part(name, numbers, times) or _advances(_ranks(numbers), clocks):
        return Role.COUNTER
    if not (names.names_a_code(name) and _is_numbered(array)):
        return Role.NUMBER
    present = numbers[np.isfinite(numbers)]
    return Role.IDENTIFIER if _hardly_repeat(len(np.unique(present)), len(present)) else Role.CATEGORY


def _hardly_repeat(distinct: int, rows: int) -> bool:
    return distinct > min(max(_HARDLY_REPEATING_SHARE * rows, _FEW_VALUES), MAX_CATEGORIES)


def _looks_like_epoch(numbers: np.ndarray) -> bool:
    low, high = np.quantile(numbers, _EPOCH_QUANTILES)
    return any(_EARLIEST_EPOCH * ticks < low and high < _LATEST_EPOCH * ticks for ticks in _TICKS)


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
    cycle = _WAKING_HOURS if named == "hour" else high - max(low, 1) + 1
    unfinished = len(np.unique(present)) < _WHOLE_CYCLE * cycle
    return named if unfinished and low <= present.min() and present.max() <= high else None


def _changes_slowly(numbers: np.ndarray) -> bool:
    shares = np.unique(numbers, return_counts=True)[1] / len(numbers)
    return bool(np.count_nonzero(np.diff(numbers)) < _SLOW * (1 - np.sum(shares**2)) * len(numbers))


def _advances(ranks: np.ndarray, clocks: list[np.ndarray]) -> bool:
    """`clocks` are the ranks of the rows, and of each time."""
    for clock in clocks:
        both = np.isfinite(ranks) & np.isfinite(clock)
        own, other = (ranks, clock) if both.all() else (_ranks(ranks[both]), _ranks(clock[both]))
        if _has_a_middle(own) and np.ptp(other) > 0 and abs(np.corrcoef(own, other)[0, 1]) > _COUNTER_CORRELATION:
            return True
    return False


def _has_a_middle(numbers: np.ndarray) -> bool:
    return bool(np.any((numbers > numbers.min(initial=np.inf)) & (numbers < numbers.max(initial=-np.inf))))


def _ranks(numbers: np.ndarray) -> np.ndarray:
    """Equal numbers share their mean rank, and NaN stays. SciPy's statistics have this, but take 0.3 s to import."""
    _, places, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    return np.where(np.isfinite(numbers), (counts.cumsum() - (counts - 1) / 2)[places], np.nan)


def _decimals(numbers: np.ndarray) -> tuple[int, bool]:
    """The digits after the point that nearly all values get by with, and whether ten significant ones are too few."""
    size = np.abs(numbers[numbers != 0])
    most = max(0, _SIGNIFICANT_DIGITS - 1 - int(np.floor(np.log10(np.median(size))))) if len(size) else 0
    for digits in range(min(most, _MOST_DECIMALS) + 1):
        if np.mean(np.abs(numbers - numbers.round(digits)) <= _FLOAT_NOISE * np.abs(numbers)) >= _ROUNDED_SHARE:
            return digits, False
    return min(most, _MOST_DECIMALS), True


def _profile(name: str, role: Role, array: pa.Array, form: Form | None, times: list[np.ndarray]) -> Column:
    if role is Role.IGNORE:
        return Column(name, role)
    if role is Role.CATEGORY and _is_numbered(array):
        return _profile_numbered(name, array)
    measured = role in (Role.NUMBER, Role.COUNTER, Role.TIME)
    blanks = _blanks(array) if measured else ()  # among categories, "NA" may be Namibia
    missing = cells.nulls(array, blanks)
    required = bool(missing.mean() <= STRAY_NULLS)
    if not measured:
        texts = cells.as_texts(array.filter(~missing))
        if role is Role.CATEGORY:
            return profile_category(name, texts, required)
        return Column(name, role, required, shape=learn_shape(texts, free=role is Role.TEXT))

    values = measure(array, role, form)
    present = values[np.isfinite(values)]
    if len(present) < max(_LEAST_READABLE * np.count_nonzero(~missing), 1):
        raise InputError(f"column {name!r} cannot be a {role}: only {len(present):,} of its values read as one")
    if role is Role.TIME:
        first = present.min() // _YEAR
        last = present.max() // _YEAR
        low = (first - max(last - first, _YEARS_BEFORE)) * _YEAR
        high = (last + max(last - first, _YEARS_AFTER)) * _YEAR
        return Column(name, role, required, blanks, low=float(low), high=float(high))
    if role is Role.COUNTER and (part := _calendar_part(name, values, times)):
        return Column(name, role, required, blanks, low=CALENDAR_RANGES[part][0], high=CALENDAR_RANGES[part][1])
    return Column(name, role, required, blanks, *_decimals(present))


def _profile_numbered(name: str, array: pa.Array) -> Column:
    """A category whose values are whole numbers, and are read and written as numbers."""
    blanks = _blanks(array)
    missing = cells.nulls(array, blanks)
    column = profile_category(name, cells.as_codes(array.filter(~missing)), bool(missing.mean() <= STRAY_NULLS))
    return msgspec.structs.replace(column, blanks=blanks, numbered=True)
