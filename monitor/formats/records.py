"""Read decoded records into columns named by path."""

from collections import Counter
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from dqwatch.models.data.cells import TYPED_AS_TEXT, as_numbers, is_text, plain, text_of
from dqwatch.models.data.columns import Column
from dqwatch.models.errors import InputError
from dqwatch.models.profiling.roles import MAX_COLUMNS
from dqwatch.monitor.formats.batch import (
    MAX_RECORD_BYTES,
    Batch,
    Unreadable,
    UnreadableReason,
    required_names,
    to_array,
)
from dqwatch.monitor.formats.codec import Codec, Editable
from dqwatch.monitor.formats.envelopes.editing import open_record
from dqwatch.monitor.formats.envelopes.unwrapping import unwrap, withheld
from dqwatch.monitor.formats.json.codec import JSON
from dqwatch.monitor.formats.json.fast_path import JsonFastPath
from dqwatch.monitor.formats.paths import Paths, flatten

# Tracked in one batch. Set by hand: ample for a new schema, and a bound where every record brings new keys.
_MAX_NEW_FIELDS = 200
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
        self.columns = columns
        self.codec = codec
        self.names = [column.name for column in columns]
        self._known = set(self.names)
        self._required = required_names(columns)
        self._paths = Paths(self.names)
        self._pick = itemgetter(*self.names) if len(columns) > 1 else lambda record: (record[self.names[0]],)
        self._fast_path = JsonFastPath.of(columns) if codec is JSON else None

    def read(self, bodies: Sequence[bytes | None], refused: Mapping[int, UnreadableReason] | None = None) -> Batch:
        """Decode a batch, in which None is a tombstone. A bad body is noted as unreadable, and raises nothing.

        The bodies that are `refused`, by their index, are not looked at, and are unreadable for the reason given.
        """
        batch = None if refused else self._at_once(bodies)
        if batch is None:
            batch = self._one_by_one(bodies, refused or {})
        for name, array in zip(self.names, batch.table.columns):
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
        cells: list[Any] = []  # row after row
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
                    cells += self._irregular(record, at - len(batch.passed), batch)
                    if envelope.root or envelope.encodings or envelope.moved:
                        batch.envelopes[at - len(batch.passed)] = envelope
            except Unreadable as error:
                batch.unreadable[at - len(batch.passed)] = error.reason
        self._tabulate(cells, batch)
        return batch

    def open(self, body: bytes, batch: Batch, position: int) -> Editable:
        """The record at `position` of a batch that `read` gave, ready for repair inside its envelope, if any."""
        return open_record(self.codec, body, batch.envelopes.get(position), self._paths)

    def _irregular(self, record: dict[str, Any], at: int, batch: Batch) -> tuple[Any, ...]:
        """The row of a record that is nested or has other fields than the model's. Notes in `batch` how it differs."""
        flat = flatten(record, self._paths)
        if flat.keys() == self._known:
            return self._pick(flat)
        if 2 * len(self._required & flat.keys()) < len(self._required) or (flat and self._known.isdisjoint(flat)):
            batch.foreign.add(at)
        else:
            for name in sorted(flat.keys() - self._known):
                change = ("new_field", name)
                tracked = change in batch.changes or len(batch.changes) < _MAX_NEW_FIELDS
                if tracked and flat[name] not in (None, {}) and self._paths.can_tell(name):
                    batch.changes.setdefault(change, []).append(at)
        return tuple(map(flat.get, self.names))

    def _tabulate(self, cells: list[Any], batch: Batch) -> None:
        arrays = {}
        quoted = {}
        for at, column in enumerate(self.columns):
            values = cells[at :: len(self.columns)]
            kinds = set(map(type, values))
            arrays[column.name] = array = to_array(values, kinds)
            if str in kinds and column.unquoted:
                quoted[column.name] = np.isfinite(as_numbers(array)) & [type(value) is str for value in values]
        batch.table = pa.table(arrays)
        positions = batch.positions()
        for name, found in quoted.items():
            batch.changes["quoted_number", name] = [positions[row] for row in np.flatnonzero(found).tolist()]


def read_all_fields(bodies: Sequence[bytes | None], codec: Codec = JSON) -> Batch:
    """Decode bodies for training, where no columns are known yet: a column for each path that the records have.

    A path that only one of several records has is left out. Raises `InputError` past `MAX_COLUMNS`.
    """
    batch = Batch(pa.table({}))
    records = []
    for at, body in enumerate(bodies):
        try:
            envelope, record = unwrap(None if body is None else _decoded(codec, body), _NO_PATHS)
            batch.schemaless |= envelope.schemaless and codec is JSON
            if record is None:
                batch.passed.add(at)
            else:
                records.append(flatten(record))
        except Unreadable as error:
            batch.unreadable[at - len(batch.passed)] = error.reason
    seen = Counter(name for record in records for name in record)
    least = min(_LEAST_RECORDS_WITH_FIELD, len(records))
    names = [name for name, count in seen.items() if count >= least and name == text_of(name)]
    if len(names) > MAX_COLUMNS:
        raise InputError(f"the records have {len(names):,} different fields, and the limit is {MAX_COLUMNS:,}")
    fields = []
    arrays = []
    for name in names:
        values = [record.get(name) for record in records]
        kinds = Counter(map(type, values))
        array = to_array(values, set(kinds))
        mask = withheld(array)
        arrays.append(array if mask is None else array.take(pa.array(np.arange(len(array)), mask=mask)))
        mostly_text = kinds[str] > kinds[int] + kinds[float]
        fields.append(pa.field(name, array.type, metadata=TYPED_AS_TEXT if mostly_text else None))
    batch.table = pa.table(arrays, schema=pa.schema(fields))
    return batch
