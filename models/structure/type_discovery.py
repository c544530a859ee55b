"""Find out whether the training records are of several types, and what tells them apart."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqwatch.models.data import cells, names
from dqwatch.models.data.columns import Column
from dqwatch.models.errors import InputError
from dqwatch.models.profiling.categories import MOST
from dqwatch.models.recipe import Role
from dqwatch.models.structure.record_types import RecordTypes
from dqwatch.models.structure.shredding import Level

MAX_TYPES = 500  # as docs/inputs.md states; set by hand, as each type in a batch has a cost of its own

# All of these are set by hand. Types that are not real divide the rows that the networks learn from, and types that
# are missed hide a field that one of them loses.
_LEAST_ROWS = 30  # of a type, to say what it never has; and with a field and without it, to ask what decides that
_DECIDED = 0.7  # of the doubt about whether a record has a field, a type must remove this much to decide it
_LEAST_DECIDED = 3  # fields, unless the candidate is named as a type
_LEAST_DECIDED_SHARE = 0.2  # of all the fields
_NEARLY_AS_MANY = 0.7
_MOST_OVERLAP = 0.01  # of the rows with a marker also have another type's
_SAMPLE_ROWS = 30_000
# A field is at home in a type that has it this often. One that turns up more seldom, or that is optional in several
# types, may come with any record.
_AT_HOME = 0.1
_STRAY_FIELDS = 0.005  # a type has a field by error in this share of its records, and in one at the least


def discover_types(records: Level, columns: Sequence[Column], named: str | None) -> RecordTypes | None:
    """The types, by the `named` field or else as found. None for records that are all of one kind.

    `columns` are those of the records' own level. Raises `InputError` if the named field cannot tell types.
    """
    fields = [column for column in columns if column.role is not Role.IGNORE]
    presence = {column.name: records.present(column.name) for column in fields}
    types = _by_named_field(records, fields, named) if named else _likeliest(records, fields, presence)
    if types is None:
        return None
    return msgspec.structs.replace(types, misplaced_in=_misplaced(types.of(records), len(types.names), presence))


def _likeliest(records: Level, columns: Sequence[Column], presence: dict[str, np.ndarray]) -> RecordTypes | None:
    """The candidate that decides most fields. Among those that decide nearly as many, the one that reads best."""
    step = -(-len(records) // _SAMPLE_ROWS)
    varying = {name: mask[::step] for name, mask in presence.items() if _varies(mask)}
    least = max(_LEAST_DECIDED, _LEAST_DECIDED_SHARE * len(columns))
    found = []
    for candidate in (*_by_fields(records, columns), *_by_markers(varying)) if varying else ():
        kinds = candidate.of(records)[::step]
        decided = sum(_decided(kinds, mask) >= _DECIDED for mask in varying.values())
        is_named = bool(candidate.field and names.names_a_type(candidate.field))
        if decided >= (1 if is_named else least):
            found.append((candidate, decided, (bool(candidate.field), is_named, not candidate.numbered, decided)))
    most = max((decided for _, decided, _ in found), default=0)
    close = [(merit, candidate) for candidate, decided, merit in found if decided >= _NEARLY_AS_MANY * most]
    return max(close, key=itemgetter(0))[1] if close else None


def _varies(mask: np.ndarray) -> bool:
    return bool(_LEAST_ROWS <= np.count_nonzero(mask) <= len(mask) - _LEAST_ROWS)


def _by_field(records: Level, column: Column) -> RecordTypes | None:
    """None unless nearly every record has one of a few values there. A value that occurs once is no type."""
    if column.role not in (Role.CATEGORY, Role.NUMBER, Role.IDENTIFIER, Role.TEXT) or column.decimals:
        return None
    array = records.array(column.name)
    texts = (cells.as_codes(array) if column.holds_numbers else cells.as_texts(array)).fill_null("")
    # Where it is usual to have no value there, that is a type of its own.
    counted = pc.value_counts(texts.filter(pc.not_equal(texts, "")) if column.required else texts)
    counted = pa.table(counted.flatten(), ["value", "count"]).sort_by([("count", "descending"), ("value", "ascending")])
    known = counted.filter(pc.greater(counted["count"], 1))
    if not 0 < len(known) <= MAX_TYPES or pc.sum(known["count"]).as_py() < MOST * len(records):
        return None
    values = (value for value in known["value"].to_pylist() if value not in column.misspellings)
    return RecordTypes(tuple(values), column.name, column.holds_numbers)


def _by_named_field(records: Level, columns: Sequence[Column], name: str) -> RecordTypes:
    column = next((column for column in columns if column.name == name), None)
    if column is None:
        raise InputError(f"the type field {name!r} is no field of the records, outside their arrays")
    if types := _by_field(records, column):
        return types
    raise InputError(
        f"{name!r} cannot be the type field: nearly every record must have one of at most {MAX_TYPES} values"
    )


def _by_fields(records: Level, columns: Sequence[Column]) -> Iterator[RecordTypes]:
    for column in columns:
        likely = column.role is Role.CATEGORY or (column.role is Role.NUMBER and names.names_a_type(column.name))
        mostly_filled = likely and records.present(column.name).mean() >= MOST
        if mostly_filled and len(column.values) <= MAX_TYPES and (types := _by_field(records, column)):
            yield types


def _by_markers(presence: dict[str, np.ndarray]) -> Iterator[RecordTypes]:
    """Types with no field that names them, as several schemas or the branches of a union give: at most one set.

    Some fields exclude each other, and between them are in nearly every record. Each marks a type.
    """
    by_count = sorted(presence, key=lambda name: -np.count_nonzero(presence[name]))
    # The commonest fields may be shared by several types, so the search starts from each of them in turn.
    found = [_exclusive(by_count[first:], presence) for first in range(min(len(by_count), _LEAST_ROWS))]
    leaders = max(found, key=len)
    if len(leaders) < 2 or len(leaders) > MAX_TYPES:
        return
    markers = [tuple(name for name in by_count if _lies_within(presence[name], presence[one])) for one in leaders]
    yield RecordTypes(tuple(f"with {leader}" for leader in leaders), markers=tuple(markers))


def _exclusive(candidates: list[str], presence: dict[str, np.ndarray]) -> list[str]:
    covered = np.zeros_like(presence[candidates[0]])
    leaders = []
    for name in candidates:
        if _lies_within(presence[name], ~covered):
            leaders.append(name)
            covered |= presence[name]
    return leaders if covered.mean() >= MOST else []


def _lies_within(mask: np.ndarray, other: np.ndarray) -> bool:
    return bool(mask.any() and np.count_nonzero(mask & ~other) <= _MOST_OVERLAP * np.count_nonzero(mask))


def _decided(kinds: np.ndarray, present: np.ndarray) -> float:
    """How much of the variance in a field's presence the types account for, less what chance would."""
    rows = np.bincount(kinds + 1)
    having = np.bincount(kinds + 1, present)
    several = rows > 1
    within = np.sum((having * (rows - having))[several] / (rows[several] - 1)) / rows[several].sum()
    return float(1 - within / present.var()) if present.var() else 0.0


def _misplaced(kinds: np.ndarray, count: int, presence: dict[str, np.ndarray]) -> dict[str, tuple[int, ...]]:
    known = kinds >= 0
    rows = np.bincount(kinds[known], minlength=count)
    found = {}
    for name, present in presence.items():
        having = np.bincount(kinds[known & present], minlength=count)
        lacking = having <= np.maximum(_STRAY_FIELDS * rows, 1)
        seldom = ~lacking & (having < _AT_HOME * rows)
        optional = ~lacking & (having < MOST * rows)
        nowhere = np.flatnonzero(lacking & (rows >= _LEAST_ROWS))
        if len(nowhere) and having.sum() >= _LEAST_ROWS and not seldom.any() and optional.sum() <= 1:
            found[name] = tuple(nowhere.tolist())
    return found
