"""The fields that conditions can name, and their values in a block of records."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqwatch.models.data import cells
from dqwatch.models.data.columns import Column
from dqwatch.models.data.forms.catalogue import DurationForm
from dqwatch.models.data.frame import measure
from dqwatch.models.data.vocabulary import category_texts
from dqwatch.models.recipe import Role
from dqwatch.models.records.rows import ShreddedRecords
from dqwatch.models.structure.layout import RECORDS, Layout
from dqwatch.models.structure.shredding import ABSENT, Level

_LONGEST_SHARED_TEXT = (
    256  # bytes of a record's text that each of its items gets a copy of; set by hand, to bound memory
)


class SqlType(StrEnum):
    """The types of a condition's values, as messages name them. Times and intervals are held as float seconds."""

    NUMBER = "a number"
    TEXT = "text"
    BOOLEAN = "true or false"
    TIME = "a time"
    INTERVAL = "an interval"


Changes = Mapping[str, Mapping[int, str | None]]  # by field and by row of its level, the text of a new value
type Values = pa.Array | pa.Scalar


def level_of(layout: Layout, name: str) -> str:
    """The level whose rows have this field."""
    return layout.routes[name].level if name in layout.routes else RECORDS


def ancestry(layout: Layout, level: str) -> list[str]:
    """The levels from the records down to this one."""
    return [*ancestry(layout, level_of(layout, level.removesuffix("[]"))), level] if level != RECORDS else [RECORDS]


def lifted(level: Level, rows: np.ndarray, outer: str) -> np.ndarray:
    """The rows of the level `outer` that these rows lie in."""
    while level.name != outer and level.parent is not None:
        rows = level.parent_rows[rows]
        level = level.parent
    return rows


def types_of(variants: Iterable[Column]) -> dict[SqlType, Column]:
    """What a field can be read as, the most natural first, each by one of the columns that types of record have."""
    found: dict[SqlType, Column] = {}
    for column in variants:
        if column.is_container:
            own = []
        elif column.role is Role.IGNORE:
            own = [SqlType.TEXT, SqlType.NUMBER, SqlType.TIME, SqlType.BOOLEAN]
        elif column.role is Role.TIME:
            own = [SqlType.TIME]
        elif column.numeric:
            own = [SqlType.NUMBER, *[SqlType.INTERVAL] * isinstance(column.form, DurationForm)]
            own += [SqlType.TEXT] if column.form else []
        else:
            own = [*[SqlType.BOOLEAN] * column.boolean, *[SqlType.NUMBER] * column.numbered, SqlType.TEXT]
        found |= {one: column for one in own if one not in found}
    return found


@dataclass
class _Read:
    values: pa.Array
    unknown: np.ndarray | None  # a mask of the cells that are withheld, or not of the type


@dataclass
class FieldValues:
    """The fields of a block of records, each read once. `withheld` has masks of the records' unknown cells."""

    records: ShreddedRecords
    withheld: Mapping[str, np.ndarray]
    changes: Changes = field(default_factory=dict)
    _reads: dict[tuple[str, SqlType | None], _Read] = field(default_factory=dict)  # without the changes

    def changed(self, changes: Changes) -> FieldValues:
        """The same records with further changes made."""
        merged = {name: {**self.changes.get(name, {}), **own} for name, own in changes.items()}
        return FieldValues(self.records, self.withheld, {**self.changes, **merged}, self._reads)

    def level(self, name: str) -> Level:
        """The level whose rows have this field."""
        return self.records.levels[level_of(self.records.layout, name)]

    def read(self, column: Column, kind: SqlType | None) -> _Read:
        """A field's cells as one type; with None, whether each is null."""
        if (read := self._reads.get((column.name, kind))) is None:
            read = self._reads[column.name, kind] = self._as_it_came(column, kind)
        if not (changes := self.changes.get(column.name)):
            return read
        rows = sorted(changes)
        new = _converted(pa.array([changes[row] for row in rows], pa.string()), column, kind)
        mask = np.zeros(len(read.values), bool)
        mask[rows] = True
        unknown = np.zeros_like(mask) if read.unknown is None else read.unknown.copy()
        unknown[rows] = False if new.unknown is None else new.unknown
        return _Read(pc.replace_with_mask(read.values, mask, new.values), unknown)

    def _as_it_came(self, column: Column, kind: SqlType | None) -> _Read:
        level = self.level(column.name)
        if column.is_container:
            sizes = level.sizes[column.name]
            read = _Read(pa.array(sizes.astype(float), mask=sizes < 0) if kind else pa.array(sizes == ABSENT), None)
            masks = [sizes < ABSENT]
        else:
            read = _converted(level.array(column.name), column, kind)
            masks = [mask for mask in (read.unknown, self.withheld.get(column.name)) if mask is not None]
        route = self.records.layout.routes.get(column.name)
        masks += [level.sizes[outer] < ABSENT for outer in (route.within if route else ())]
        return _Read(read.values, np.any(masks, axis=0) if masks else None)


def _converted(array: pa.Array, column: Column, kind: SqlType | None) -> _Read:
    empty = cells.nulls(array, column.blanks)
    if kind is None:
        return _Read(pa.array(empty), None)
    if kind is SqlType.TEXT:
        texts = category_texts(array, column)
        return _Read(pc.if_else(empty, None, texts) if empty.any() else texts, None)
    if kind is SqlType.BOOLEAN:
        places = pc.index_in(pc.utf8_lower(cells.as_texts(array)), pa.array(["false", "true"]))
        values = places.to_numpy(zero_copy_only=False).astype(float)
    else:
        form = column.form if column.numeric or column.role is Role.TIME else None
        values = measure(array, Role.TIME if kind is SqlType.TIME else Role.NUMBER, form)
    unread = np.isnan(values)
    values = values > 0 if kind is SqlType.BOOLEAN else values
    if not np.count_nonzero(null := unread | empty):
        return _Read(pa.array(values), None)
    return _Read(pa.array(values, mask=null), unread & ~empty)


class Rows:
    """The rows of one level on which one condition is evaluated: all of them, or those `chosen`, which may repeat.

    `trial` has numbers for the chosen rows, by field, in place of their own.
    """

    def __init__(
        self,
        values: FieldValues,
        level: str,
        chosen: np.ndarray | None = None,
        trial: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.values = values
        self.level = values.records.levels[level]
        self._chosen = chosen
        self._trial = trial or {}
        # The rows of which the condition can say nothing, as it has read a cell that is withheld or of a wrong type
        self.unknown = np.zeros(len(self.level) if chosen is None else len(chosen), bool)

    def field(self, column: Column, kind: SqlType | None) -> pa.Array:
        """A field of these rows or of their parents as one type; with None, whether each cell is null."""
        if (numbers := self._trial.get(column.name)) is not None:
            return pa.array(numbers).cast(pa.string()) if kind is SqlType.TEXT else _tried(numbers, kind)
        read = self.values.read(column, kind)
        return self.spread(read.values, read.unknown, level_of(self.values.records.layout, column.name))

    def are_of_type(self, record_type: int | None) -> np.ndarray | bool:
        """A mask of the rows whose records are of this type. With None, any type will do."""
        kinds = self.values.records.kinds
        records = self.level.records if self._chosen is None else self.level.records[self._chosen]
        return kinds is None or record_type is None or np.asarray(kinds[records] == record_type)

    def spread(self, values: pa.Array, unknown: np.ndarray | None, level: str) -> pa.Array:
        """Values by row of this level or an outer one, as values of these rows."""
        rows = self._chosen
        if level != self.level.name:
            rows = lifted(self.level, np.arange(len(self.level)) if rows is None else rows, level)
            if pa.types.is_string(values.type):
                long = pc.binary_length(values).to_numpy(zero_copy_only=False) > _LONGEST_SHARED_TEXT
                values = pc.if_else(long, None, values) if long.any() else values
                self.unknown |= long[rows]
        if unknown is not None:
            self.unknown |= unknown if rows is None else unknown[rows]
        return values if rows is None else values.take(rows)

    def numbers(self, evaluate: Evaluate) -> np.ndarray:
        """A term's value in each row, with 1 for true and 0 for false, and NaN where it is null or not known."""
        values = evaluate(self)
        if isinstance(values, pa.Scalar):
            values = pa.repeat(values, len(self.unknown))
        if values.null_count:
            values = values.cast(pa.float64())
        return np.where(self.unknown, np.nan, values.to_numpy(zero_copy_only=False))


def _tried(numbers: np.ndarray, kind: SqlType | None) -> pa.Array:
    return pa.array(numbers if kind else np.isnan(numbers), from_pandas=True)


Evaluate = Callable[[Rows], Values]
