"""Work out each column's role from clean records, and profile it in that role."""

import re
from collections.abc import Mapping

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import rankdata

from dqwatch.models import cells
from dqwatch.models.calendar import CALENDAR_RANGES, followed_part
from dqwatch.models.columns import Column, Role, words_of
from dqwatch.models.errors import InputError
from dqwatch.models.shapes import learn_shape
from dqwatch.models.spelling import Slip, Speller, template_of

MAX_COLUMNS = 1000
MAX_CATEGORIES = 20_000
_MOST = 0.97  # the share of a column that settles its type; the rest are errors in the training data
_STRAY_NULLS = 0.0005
_SLIP_RARITY = 100
_MOST_TEMPLATES = 20
_YEAR = 365.25 * 86400
_KEY_WORDS = {"id", "uuid", "guid", "key", "email", "mail", "phone", "ssn", "iban", "token", "ip"}
_TIME_WORDS = {"ts", "time", "timestamp", "datetime", "date", "at", "epoch", "created", "updated", "modified"}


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
        if role is Role.NUMBER and name not in overrides and _advances(name, cells.as_numbers(arrays[name]), times):
            role = Role.COUNTER
        column = _profile(name, role, arrays[name], times)
        quoted = column.numeric and table.field(name).metadata == cells.TYPED_AS_TEXT
        columns.append(msgspec.structs.replace(column, quoted=quoted))
    return columns


def _share(mask: pa.Array) -> float:
    return pc.mean(mask).as_py() or 0.0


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
    texts, words = cells.as_texts(present), words_of(name)
    distinct = len(pc.unique(texts))
    unique = distinct > max(0.9 * len(texts), 20)
    keyed = words[-1] in _KEY_WORDS and (distinct > 1000 or distinct > max(0.5 * len(texts), 20))
    numbers = cells.as_numbers(present)
    padded = _share(pc.match_substring_regex(texts, r"^0\d+$")) > 0.001
    if np.isfinite(numbers).mean() >= _MOST and not padded:
        numbers = numbers[np.isfinite(numbers)]
        if _TIME_WORDS & set(words) and _looks_like_epoch(numbers):
            return Role.TIME
        whole = bool(np.all(numbers % 1 == 0))
        never_repeats = unique and distinct == len(texts) and np.ptp(numbers) < len(texts) ** 2 / 10
        return Role.IDENTIFIER if whole and (keyed or never_repeats or np.median(numbers) > 2**53) else Role.NUMBER
    if np.isfinite(cells.iso_times(texts[:2000])).mean() >= _MOST:
        return Role.TIME
    if _share(pc.starts_with(texts, "[")) >= _MOST:
        return Role.TEXT
    if _share(pc.match_substring_regex(texts, r"^\d{1,4}[/.-]\w{1,3}[/.-]\d{2,4}\b|^\d\d?:\d\d:\d\d")) >= _MOST:
        return Role.TEXT  # a date in a local form: which part is the month cannot be known
    if keyed or distinct > min(max(0.6 * len(texts), 20), MAX_CATEGORIES):
        even = np.ptp(pc.utf8_length(texts).to_numpy()) == 0
        coded = _share(pc.match_substring_regex(texts, r"^[\w.:-]*\d[\w.:-]*$")) >= 0.9
        return Role.IDENTIFIER if even or coded else Role.TEXT
    return Role.CATEGORY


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
    named = re.sub(r"_(number|num|no|nr|of_[a-z]+)$", "", "_".join(words_of(name))).rpartition("_")[2]
    if named not in CALENDAR_RANGES:
        return None
    low, high = CALENDAR_RANGES[named]
    cycle = 12 if named == "hour" else high - max(low, 1) + 1  # many things sleep at night
    unfinished = len(np.unique(present)) < 0.95 * cycle
    return named if unfinished and low <= present.min() and present.max() <= high else None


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
    measured = role in (Role.NUMBER, Role.COUNTER, Role.TIME)
    blanks = _blanks(array) if measured else ()  # among categories, "NA" may be Namibia
    missing = cells.nulls(array, blanks)
    required = bool(missing.mean() <= _STRAY_NULLS)
    if not measured:
        texts = cells.as_texts(array.filter(~missing))
        if role is Role.CATEGORY:
            return _profile_category(name, texts, required)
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


def _profile_category(name: str, texts: pa.Array, required: bool) -> Column:
    boolean = len(texts) > 0 and _share(pc.is_in(pc.utf8_lower(texts), pa.array(["true", "false"]))) >= _MOST
    texts = pc.utf8_lower(texts) if boolean else texts
    texts = texts.filter(pc.invert(pc.is_in(texts, pa.array(_slips(_tally(texts)), pa.string()))))
    tally = _tally(texts)
    kept = [(value, count) for value, count in tally[:MAX_CATEGORIES] if count >= 2]
    keeps_growing, templates = _keeps_growing(texts), []
    if keeps_growing:
        forms = pa.array(map(template_of, texts.to_pylist()), pa.string())
        templates = [] if _keeps_growing(forms) else [form for form, count in _tally(forms) if count >= 2]
    return Column(
        name,
        Role.CATEGORY,
        required,
        values=tuple(value for value, _ in kept),
        counts=tuple(count for _, count in kept),
        open=keeps_growing,
        templates=tuple(templates) if len(templates) <= _MOST_TEMPLATES else (),
        boolean=boolean,
        shape=learn_shape(pc.unique(texts), free=_share(pc.match_substring_regex(texts, r"\pL\p{Ll}")) > 0.5),
    )


def _tally(texts: pa.Array) -> list[tuple[str, int]]:
    counted = ((row["values"], row["counts"]) for row in pc.value_counts(texts).to_pylist())
    return sorted(counted, key=lambda item: (-item[1], item[0]))


def _slips(tally: list[tuple[str, int]]) -> list[str]:
    """Values that are evidently errors in the training data: a keystroke away from one that is far more common."""
    rare = [(value, count) for value, count in tally[:MAX_CATEGORIES] if count * _SLIP_RARITY <= tally[0][1]]
    matches = Speller([value for value, count in tally if count >= _SLIP_RARITY]).matches([value for value, _ in rare])
    return [
        value
        for (value, count), found in zip(rare, matches)
        if any(
            (match.evident or (match.slip is Slip.KEYSTROKE and len(value) > 4))
            and count * _SLIP_RARITY <= tally[match.code][1]
            for match in found
        )
    ]


def _keeps_growing(texts: pa.Array) -> bool:
    """Values seen once foretell the share of unseen ones (Good and Turing); late arrivals show a moving set."""
    one_offs = sum(count == 1 for _, count in _tally(texts))
    cut = len(texts) * 3 // 4
    late = texts[cut:].filter(pc.invert(pc.is_in(texts[cut:], pc.unique(texts[:cut]))))
    return (one_offs >= 3 and one_offs > 0.001 * len(texts)) or (
        len(pc.unique(late)) >= 3 and len(late) > 0.005 * len(texts)
    )
