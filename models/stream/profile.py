"""What a model knows of its stream as a whole, and the few values of each record that this is checked by."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import lru_cache

import msgspec
import numpy as np
import pyarrow as pa

from dqwatch.models.data import cells
from dqwatch.models.data.columns import Column
from dqwatch.models.data.frame import measure, readable
from dqwatch.models.data.vocabulary import Vocabulary
from dqwatch.models.recipe import Role
from dqwatch.models.stream.hashing import NO_HASH, combined, hash_cells
from dqwatch.models.stream.identity import Identity
from dqwatch.models.stream.keys.rules import KeyProfile
from dqwatch.models.stream.lateness import Lateness
from dqwatch.models.stream.mixes import Mix
from dqwatch.models.stream.rates import UsualShare
from dqwatch.models.stream.volume import VolumeDetector

_CACHED_VOCABULARIES = 512  # set by hand, to hold those of many models
ALL_TYPES = -2  # in place of a type, where the stream has just one


class WatchedGroup(msgspec.Struct, frozen=True):
    """Records whose volume is followed: those of one type, or with one value of a small category."""

    name: str  # such as `vendor #2`, in counts and state
    field: str | None  # None for a type that is told by its fields
    value: str
    code: int  # among the types, or among the category's values
    is_type: bool
    # Of a type, for records that have no times: its share, and the most evidence for a fall that training gave
    share: float = 0.0
    worst_fall: float = 0.0

    @property
    def label(self) -> str:
        """What events call it, as they may not name its value."""
        return ranked(self.code, "type" if self.is_type else self.field or "")


def ranked(code: int, noun: str) -> str:
    """Such as "the 2nd commonest type". Types and categories are kept in that order."""
    rank = code + 1
    ending = "th" if rank % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(rank % 10, "th")
    return f"the {rank}{ending} commonest {noun}" if code else f"the commonest {noun}"


class UsualNulls(msgspec.Struct, frozen=True):
    """How often a column that may be null is so, in one type of record or in `ALL_TYPES`."""

    column: str
    record_type: int
    share: UsualShare


class StreamProfile(msgspec.Struct, frozen=True, omit_defaults=True):
    """Each part is None or empty where training could not learn it."""

    time_field: str | None = None
    volume: VolumeDetector | None = None
    groups: tuple[WatchedGroup, ...] = ()
    lateness: Lateness | None = None
    keys: KeyProfile | None = None
    identity: Identity | None = None
    flagged_by_column: dict[str, float] = {}  # shares of clean records
    flagged_by_type: tuple[
        tuple[float, float], ...
    ] = ()  # its share of the records, and the share of it that is flagged
    nulls: tuple[UsualNulls, ...] = ()
    deletes: UsualShare | None = None
    mixes: dict[str, list[Mix]] = {}

    @property
    def group_fields(self) -> list[str]:
        """The categories that have watched groups."""
        return [*dict.fromkeys(group.field for group in self.groups if group.field and not group.is_type)]


@dataclass
class Signals:
    """The values of some records that the checks across records need. The last axis of each array is the record."""

    kinds: np.ndarray  # each one's type
    times: np.ndarray  # from the time field, or NaN
    keys: np.ndarray  # hashes of the key field, or `NO_HASH`
    fingerprints: np.ndarray  # the same in a duplicate, or `NO_HASH`
    values: np.ndarray  # [key rule, record]: a number, a category's code or NaN
    codes: np.ndarray  # [group field, record]: a category's code or NaN

    def spread(self, positions: np.ndarray, count: int) -> Signals:
        """Among `count` records, of which the others have no values."""
        arrays = []
        for field in fields(self):
            own = getattr(self, field.name)
            nothing = {"f": np.nan, "u": NO_HASH, "i": -1}[own.dtype.kind]
            arrays.append(np.full((*own.shape[:-1], count), nothing, own.dtype))
            arrays[-1][..., positions] = own
        return Signals(*arrays)


def read_signals(
    profile: StreamProfile, columns: Mapping[str, Column], table: pa.Table, kinds: np.ndarray, row_hashes: np.ndarray
) -> Signals:
    """`kinds` and `row_hashes` are as the model's check of the table has found them."""
    rows = table.num_rows
    none = np.zeros(rows, np.uint64)

    def matrix(names: list[str]) -> np.ndarray:
        return np.array([values_of(table, columns[name]) for name in names]).reshape(len(names), rows)

    keys = profile.keys
    return Signals(
        kinds,
        values_of(table, columns[profile.time_field]) if profile.time_field else np.full(rows, np.nan),
        hashes_of(table, columns[keys.field]) if keys and keys.field else none,
        fingerprints_of(profile.identity, columns, table, row_hashes) if profile.identity else none,
        matrix([rule.column for rule in keys.rules] if keys else []),
        matrix(profile.group_fields),
    )


def _array(table: pa.Table, column: Column) -> pa.Array:
    place = table.schema.get_field_index(column.name)
    return pa.nulls(table.num_rows) if place < 0 else readable(table.column(place), column)


@lru_cache(maxsize=_CACHED_VOCABULARIES)
def _vocabulary(column: Column) -> Vocabulary:
    return Vocabulary(column)


def values_of(table: pa.Table, column: Column) -> np.ndarray:
    """A column's numbers, times or codes, with NaN for a null, an unknown category or what does not read as one."""
    array = _array(table, column)
    if column.role is not Role.CATEGORY:
        values = measure(array, column.role, column.form)
        return np.where(np.isfinite(values), values, np.nan)
    return _vocabulary(column).codes(array)


def hashes_of(table: pa.Table, column: Column) -> np.ndarray:
    """A hash of each of a column's cells."""
    return hash_cells(_array(table, column), column)


def fingerprints_of(
    identity: Identity, columns: Mapping[str, Column], table: pa.Table, row_hashes: np.ndarray
) -> np.ndarray:
    """A record has none if it has no value in the identity's own column, or no row hash where that counts."""
    own = columns[identity.column]
    fingerprints = row_hashes if identity.whole else np.zeros(table.num_rows, np.uint64)
    for name in identity.texts:
        fingerprints = combined(fingerprints, hashes_of(table, columns[name]))
    unknown = cells.nulls(_array(table, own), own.blanks) | (identity.whole & (row_hashes == NO_HASH))
    return np.where(unknown, np.uint64(NO_HASH), fingerprints)


def members(profile: StreamProfile, kinds: np.ndarray, codes: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The name of each watched group, with a mask of its records."""
    by_field = dict(zip(profile.group_fields, codes))
    for group in profile.groups:
        yield group.name, (kinds if group.is_type else by_field[group.field or ""]) == group.code
