"""Take records apart into flat tables: one of the records themselves, and one for the items of each array or map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, repeat
from typing import Any

import numpy as np
import pyarrow as pa

from dqwatch.models.data import cells
from dqwatch.models.data.columns import Column
from dqwatch.models.data.frame import readable
from dqwatch.models.data.paths import FieldPath
from dqwatch.models.structure.containers import all_parsed, parsed
from dqwatch.models.structure.layout import ITEM, KEY, RECORDS, VALUE, Layout, Nest, NestKind
from dqwatch.models.structure.points import coordinates

# In all the arrays and maps of one record, as docs/inputs.md states. Set by hand: it bounds the time that one record
# can hold a stream up to about a second.
MAX_ITEMS = 100_000
# What stands for a container's size where there is no container.
ABSENT = -1
INVALID = -2  # there is some other value
WITHHELD = -3  # the source says that it does not know the value


@dataclass
class Level:
    """The rows at one depth of some records: the records themselves, or the items at one place in them."""

    name: str
    records: np.ndarray  # the record that each row belongs to
    table: pa.Table | None = None  # of the records: their fields as they came
    parent: Level | None = None
    container: str = ""  # the parent's column that holds these items
    parent_rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    places: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # of each row in its container
    keys: list[str] | None = None  # where that is a map
    arrays: dict[str, pa.Array] = field(default_factory=dict)  # the columns that lay inside containers
    known: Mapping[str, Column] = field(default_factory=dict)  # of the records: the model's columns, if there is one
    texts: set[str] = field(default_factory=set)  # those of them that held strings
    sizes: dict[str, np.ndarray] = field(default_factory=dict)  # of each container, by row
    strangers: dict[tuple[str, int], Any] = field(default_factory=dict)  # what stands where a size is `INVALID`

    def __post_init__(self) -> None:
        self._fields = set(self.table.column_names) if self.table is not None else set()
        self._read: dict[str, pa.Array] = {}  # those fields' cells, which each type of record asks for again

    def __len__(self) -> int:
        return len(self.records)

    def has(self, name: str) -> bool:
        """Whether any row may have a value in this column of its own."""
        return name in self.arrays or name in self.sizes or name in self._fields

    def array(self, name: str, rows: np.ndarray | None = None) -> pa.Array:
        """A column's cells in these rows, or in all. It may be a parent's, and is null where the records lack it."""
        if self.parent is not None and name not in self.arrays:
            return self.parent.array(name, self.parent_rows if rows is None else self.parent_rows[rows])
        if name in self.arrays:
            array = self.arrays[name]
        elif self.table is not None and name in self._fields:
            if name not in self._read:
                self._read[name] = readable(self.table[name], self.known.get(name))
            array = self._read[name]
        else:
            return pa.nulls(len(self) if rows is None else len(rows))
        return array if rows is None else array.take(rows)

    def columns(self, names: Sequence[str], rows: np.ndarray) -> dict[str, pa.Array]:
        """The same for several columns and rising rows. One call takes from all of its own, which costs less."""
        if len(rows) == len(self):
            return {name: self.array(name) for name in names}
        own = [*filter(self.has, names)]
        taken = pa.record_batch([*map(self.array, own)], names=own).take(rows).columns if own else []
        return {name: self.array(name, rows) for name in names if not self.has(name)} | dict(zip(own, taken))

    def is_text(self, name: str) -> bool:
        """Whether the column's source could have held numbers, and held text."""
        if self.table is not None and name in self._fields:
            return bool(self.table.field(name).metadata == cells.TYPED_AS_TEXT)
        return name in self.texts or (self.parent is not None and self.parent.is_text(name))

    def present(self, name: str) -> np.ndarray:
        """A mask of the rows that have a value in this column, which may be a container."""
        return self.sizes[name] != ABSENT if name in self.sizes else ~cells.nulls(self.array(name))

    def locate(self, layout: Layout, column: str, row: int) -> tuple[FieldPath, tuple[int, ...]]:
        """A cell's path in its record, and its place in each array or map on the way. It may be a parent's cell."""
        route = layout.routes.get(column)
        if self.parent is None:
            return FieldPath(route.field or column, route.steps) if route else FieldPath(column), ()
        parent_row = self.parent_rows.item(row)
        if route is None or route.level != self.name:
            return self.parent.locate(layout, column, parent_row)
        container, item = self.parent.locate(layout, self.container, parent_row)
        place = self.places.item(row)
        return container.inside(place if self.keys is None else self.keys[row], *route.steps), (*item, place)


@dataclass
class Shreds:
    """Some records, taken apart."""

    levels: dict[str, Level]  # a parent before its items
    too_long: np.ndarray  # a mask of the records with over `MAX_ITEMS`, which are not taken apart any further
    new_fields: dict[str, list[int]]  # the records that have each field which the layout does not know


def shred(layout: Layout, table: pa.Table, withheld: Mapping[str, np.ndarray] | None = None) -> Shreds:
    """The levels of a table's records. `withheld` has masks, by column, of the cells whose value is not known."""
    shredder = _Shredder(table)
    records = shredder.levels[RECORDS]
    for nest in layout.nests:
        array = records.array(nest.name)
        unknown = (withheld or {}).get(nest.name, np.zeros(len(records), bool))
        rows = np.flatnonzero(~cells.nulls(array) & ~unknown)
        present = array if len(rows) == len(array) else array.take(rows)
        shredder.spread(nest, records, rows, cells.as_texts(present).to_pylist())
        records.sizes[nest.name][unknown] = WITHHELD
    return Shreds(shredder.levels, shredder.items > MAX_ITEMS, shredder.new_fields)


class _Shredder:
    def __init__(self, table: pa.Table) -> None:
        self.levels = {RECORDS: Level(RECORDS, np.arange(table.num_rows), table)}
        self.items = np.zeros(table.num_rows, int)  # so far, by record
        self.new_fields: dict[str, list[int]] = {}

    def spread(self, nest: Nest, level: Level, rows: np.ndarray, values: list[Any]) -> None:
        """Adds the values that these rows of a level have at one place, and all that lies inside them."""
        if nest.kind is NestKind.SINGLE:
            kinds = set(map(type, values))
            array = cells.to_array(values, kinds)
            level.arrays[nest.name] = array if len(rows) == len(level) else cells.scattered(array, rows, len(level))
            level.texts.update([nest.name] if cells.is_mostly_text(values, kinds) else ())
            return
        rows, containers = self._opened(nest, level, rows, values)
        if nest.level:
            self._spread_items(nest, level, rows, containers)
        elif nest.kind is NestKind.TUPLE:
            for at, inner in enumerate(nest.inner.values()):
                self.spread(inner, level, rows, [one[at] if at < len(one) else None for one in containers])
        else:
            self._note_new_fields(nest, level, rows, containers)
            for key, inner in nest.inner.items():
                self.spread(inner, level, rows, [*map(dict.get, containers, repeat(key))])

    def _opened(self, nest: Nest, level: Level, rows: np.ndarray, values: list[Any]) -> tuple[np.ndarray, list[Any]]:
        """The rows that do have a container of the nest's kind, and those containers."""
        wanted = list if nest.kind in (NestKind.ARRAY, NestKind.TUPLE) else dict
        containers = _from_texts(values, nest) if str in set(map(type, values)) else values
        fine = np.ones(len(containers), bool)
        if set(map(type, containers)) != {wanted}:
            fine[:] = [type(one) is wanted for one in containers]
            containers = [*compress(containers, fine)]
        # A struct has a null for each key that some other row has.
        if nest.kind is NestKind.MAP and None in chain.from_iterable(map(dict.values, containers)):
            containers = [{key: value for key, value in one.items() if value is not None} for one in containers]
        if nest.role:
            level.sizes[nest.name] = sizes = np.full(len(level), ABSENT)
            sizes[rows[fine]] = [*map(len, containers)]
            for at in np.flatnonzero(~fine).tolist():
                if values[at] is not None and values[at] != "":
                    sizes[rows[at]] = INVALID
                    level.strangers[nest.name, rows.item(at)] = values[at]
        return rows[fine], containers

    def _spread_items(self, nest: Nest, parent: Level, rows: np.ndarray, containers: list[Any]) -> None:
        assert nest.level
        lengths = parent.sizes[nest.name][rows]
        np.add.at(self.items, parent.records[rows], lengths)
        if (refused := self.items[parent.records[rows]] > MAX_ITEMS).any():
            containers = [one for one, too_long in zip(containers, refused) if not too_long]
            rows = rows[~refused]
            lengths = lengths[~refused]
        parent_rows = rows.repeat(lengths)
        everyone = np.arange(len(parent_rows))
        places = everyone - (lengths.cumsum() - lengths).repeat(lengths)
        level = Level(nest.level, parent.records[parent_rows], None, parent, nest.name, parent_rows, places)
        self.levels[nest.level] = level
        items = [*chain.from_iterable(containers)]
        if nest.kind is NestKind.MAP:
            level.keys = items
            self.spread(nest.inner[KEY], level, everyone, items)
            self.spread(nest.inner[VALUE], level, everyone, [*chain.from_iterable(map(dict.values, containers))])
        elif nest.inner:
            self.spread(nest.inner[ITEM], level, everyone, items)

    def _note_new_fields(self, nest: Nest, level: Level, rows: np.ndarray, objects: list[dict[str, Any]]) -> None:
        if set().union(*objects) <= nest.inner.keys():
            return
        for record, one in zip(level.records[rows].tolist(), objects):
            for key in sorted(key for key in one.keys() - nest.inner.keys() if one[key] not in (None, {})):
                records = self.new_fields.setdefault(f"{nest.name}.{key}", [])
                records += [record] if records[-1:] != [record] else []


def _from_texts(values: list[Any], nest: Nest) -> list[Any]:
    """The values, with the container in place of each string that holds one."""
    if nest.point:
        return [coordinates(value) if type(value) is str else value for value in values]
    return all_parsed(values) or [*map(parsed, values)]
