"""Read decoded records into columns named by path."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from dqwatch.models.data.cells import TYPED_AS_TEXT, as_numbers, is_mostly_text, is_text, plain, text_of, to_array
from dqwatch.models.data.columns import Column
from dqwatch.models.errors import InputError
from dqwatch.models.profiling.roles import MAX_COLUMNS
from dqwatch.models.structure.keyed_objects import keyed_paths
from dqwatch.monitor.formats.batch import (
    MAX_NEW_FIELDS,
    MAX_RECORD_BYTES,
    Batch,
    Unreadable,
    UnreadableReason,
    required_names,
)
from dqwatch.monitor.formats.codec import Codec, Editable
from dqwatch.monitor.formats.envelopes.editing import open_record
from dqwatch.monitor.formats.envelopes.unwrapping import unwrap, withheld
from dqwatch.monitor.formats.json.codec import JSON
from dqwatch.monitor.formats.json.fast_path import JsonFastPath
from dqwatch.monitor.formats.paths import Paths, flatten
from dqwatch.monitor.formats.tabulation import Tabulation
from dqwatch.monitor.formats.wire_format import RegistryCodec

# Records that must have a field for it to be trained on. Set by hand: a key that only one has is likely data.
_LEAST_RECORDS_WITH_FIELD = 2
_NO_PATHS = Paths(())


def _decoded(codec: Codec, body: bytes) -> dict[str, Any]:
    if len(body) > MAX_RECORD_BYTES:
        raise Unreadable(UnreadableReason.TOO_LARGE)
    return codec.decode(body)


class RecordReader:
    """Decodes message bodies into a table of one model's columns, and opens single messages for repair."""

    def __init__(self, columns: Sequence[Column], codec: Codec = JSON) -> None:
        has_containers = any(column.is_container for column in columns)
        self.columns = columns = [column for column in columns if not column.inner]
        self.codec = codec
        self.names = [column.name for column in columns]
        self._unquoted = {column.name for column in columns if column.unquoted}
        self._known = set(self.names)
        self._required = required_names(columns)
        self._paths = Paths(self.names, has_containers)
        self._pick = itemgetter(*self.names) if len(columns) > 1 else lambda record: (record[self.names[0]],)
        # With a registry, a body that has no wire-format prefix is JSON too.
        self._fast_path = JsonFastPath.of(columns) if codec is JSON or isinstance(codec, RegistryCodec) else None

    def read(self, bodies: Sequence[bytes | None], refused: Mapping[int, UnreadableReason] | None = None) -> Batch:
        """Decode a batch, in which None is a tombstone. A bad body is noted as unreadable, and raises nothing.

        The bodies that are `refused`, by their index, are not looked at, and are unreadable for the reason given.
        """
        batch = None if refused else self._at_once(bodies)
        if batch is None:
            batch = self._one_by_one(bodies, refused or {})
        for name, array in zip(batch.table.column_names, batch.table.columns):
            if (mask := withheld(plain(array))) is not None:
                batch.hidden[name] = mask
        return batch

    def _at_once(self, bodies: Sequence[bytes | None]) -> Batch | None:
        """The codec's quick way, where every record has the model's fields and no others; else None."""
        if self.codec is JSON or not (present := [body for body in bodies if body is not None]):
            return None
        try:
            table = self.codec.table(present) if max(map(len, present)) <= MAX_RECORD_BYTES else None
        except Unreadable:
            return None
        if table is None or set(table.column_names) != self._known:
            return None
        if any(column.unquoted and is_text(table[column.name].type) for column in self.columns):
            return None
        passed = {at for at, body in enumerate(bodies) if body is None} if len(present) < len(bodies) else set()
        return Batch(table.select(self.names), passed=passed)

    def _one_by_one(self, bodies: Sequence[bytes | None], refused: Mapping[int, UnreadableReason]) -> Batch:
        batch = Batch(pa.table({}))
        rows = Tabulation(tuple(self.names))
        cells = rows.usual_cells
        known = self._known
        pick = self._pick
        codec = self.codec
        for at, body in self._fast_path.read(bodies, cells) if self._fast_path and not refused else enumerate(bodies):
            try:
                if at in refused:
                    raise Unreadable(refused[at])
                record = None if body is None else _decoded(codec, body)
                if type(record) is dict and record.keys() == known:
                    cells += pick(record)
                    continue
                envelope, record = unwrap(record, self._paths)
                if record is None:
                    batch.passed.add(at)
                else:
                    self._add_irregular(record, at - len(batch.passed), batch, rows)
                    if envelope.root or envelope.encodings or envelope.moved:
                        batch.envelopes[at - len(batch.passed)] = envelope
            except Unreadable as error:
                batch.unreadable[at - len(batch.passed)] = error.reason
        self._tabulate(rows, batch)
        return batch

    def open(self, body: bytes, batch: Batch, position: int) -> Editable:
        """The record at `position` of a batch that `read` gave, ready for repair inside its envelope, if any."""
        return open_record(self.codec, body, batch.envelopes.get(position), self._paths)

    def _add_irregular(self, record: dict[str, Any], at: int, batch: Batch, rows: Tabulation) -> None:
        """Adds a record that is nested or has other fields than the model's. Notes in `batch` how it differs."""
        flat = record if record.keys() == self._known else flatten(record, self._paths)
        if flat.keys() == self._known:
            rows.usual_cells += self._pick(flat)
            return
        unknown = flat.keys() - self._known
        if 2 * len(self._required & flat.keys()) < len(self._required) or (flat and self._known.isdisjoint(flat)):
            batch.foreign.add(at)
        else:
            for name in sorted(unknown):
                change = ("new_field", name)
                tracked = change in batch.changes or len(batch.changes) < MAX_NEW_FIELDS
                if tracked and flat[name] not in (None, {}) and self._paths.can_tell(name):
                    batch.changes.setdefault(change, []).append(at)
        rows.add({name: value for name, value in flat.items() if name not in unknown} if unknown else flat)

    def _tabulate(self, rows: Tabulation, batch: Batch) -> None:
        """A column that no record has is left out, but for the first, so that the table has its rows."""
        arrays = {self.names[0]: pa.nulls(len(rows))}
        quoted = {}
        for name, having, values in rows.fields():
            kinds = set(map(type, values))
            arrays[name] = rows.column(having, values, kinds)
            if str in kinds and name in self._unquoted:
                is_quoted = np.isfinite(as_numbers(to_array(values, kinds))) & [type(value) is str for value in values]
                quoted[name] = np.flatnonzero(is_quoted) if having is None else np.sort(having[is_quoted])
        batch.table = pa.table(arrays)
        positions = batch.positions()
        for name, found in quoted.items():
            batch.changes["quoted_number", name] = [positions[row] for row in found.tolist()]


def read_all_fields(bodies: Sequence[bytes | None], codec: Codec = JSON) -> Batch:
    """Decode bodies for training, where no columns are known yet: a column for each path that the records have.

    An array or a map is one cell of JSON. Raises `InputError` past `MAX_COLUMNS`.
    """
    batch = Batch(pa.table({}))
    records = {}
    for at, body in enumerate(bodies):
        try:
            envelope, record = unwrap(None if body is None else _decoded(codec, body), _NO_PATHS)
            batch.schemaless |= envelope.schemaless and codec is JSON
            batch.change_events += "after" in (*envelope.root, *envelope.encodings)
            batch.snapshots += envelope.snapshot
            if record is None:
                batch.passed.add(at)
            else:
                records[at - len(batch.passed)] = record
        except Unreadable as error:
            batch.unreadable[at - len(batch.passed)] = error.reason
    maps = keyed_paths([*records.values()])
    rows = Tabulation()
    for position, record in records.items():
        try:
            rows.add(flatten(record, maps=maps))
        except Unreadable as error:
            batch.unreadable[position] = error.reason
    batch.table = training_table(rows)
    return batch


def training_table(rows: Tabulation) -> pa.Table:
    """With the marks of text. A path that only one of several records has is left out."""
    least = min(_LEAST_RECORDS_WITH_FIELD, len(rows))
    found = [field for field in rows.fields() if len(field[2]) >= least and field[0] == text_of(field[0])]
    if len(found) > MAX_COLUMNS:
        raise InputError(f"the records have {len(found):,} different fields, and the limit is {MAX_COLUMNS:,}")
    fields = []
    arrays = []
    for name, having, values in found:
        kinds = set(map(type, values))
        array = rows.column(having, values, kinds)
        mask = withheld(array)
        arrays.append(array if mask is None else array.take(pa.array(np.arange(len(array)), mask=mask)))
        fields.append(pa.field(name, array.type, metadata=TYPED_AS_TEXT if is_mostly_text(values, kinds) else None))
    return pa.table(arrays, schema=pa.schema(fields))
