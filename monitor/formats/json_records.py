"""Read JSON objects, each on its own, into columns named by path."""

import json
from collections import Counter
from collections.abc import Container, Sequence
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from dqwatch.models.cells import TYPED_AS_TEXT, as_numbers, text_of
from dqwatch.models.columns import Column
from dqwatch.models.errors import InputError
from dqwatch.models.roles import MAX_COLUMNS
from dqwatch.monitor.formats.batch import (
    MAX_DEPTH,
    MAX_RECORD_BYTES,
    Batch,
    Cause,
    Unreadable,
    required_names,
    to_array,
)

_decode_strictly = msgspec.json.Decoder(dict).decode
_MAX_NEW_FIELDS = 200  # tracked in one batch
_LONGEST_NAME = 200


def parse(body: bytes) -> dict[str, Any]:
    if len(body) > MAX_RECORD_BYTES:
        raise Unreadable(Cause.TOO_LARGE)
    try:
        return _decode_strictly(body)
    except (ValueError, RecursionError):
        pass
    # Producers write NaN and Infinity, which is a fault of one cell and not of the record.
    try:
        record = json.loads(body.decode("utf-8-sig"))
    except UnicodeError:
        raise Unreadable(Cause.NOT_UTF8) from None
    except ValueError:
        raise Unreadable(Cause.INVALID_JSON if body.strip() else Cause.EMPTY) from None
    except RecursionError:
        raise Unreadable(Cause.TOO_DEEP) from None
    if not isinstance(record, dict):
        raise Unreadable(Cause.NOT_AN_OBJECT)
    return record


def flatten(record: dict[str, Any], leaves: Container[str] = (), prefix: str = "", depth: int = 1) -> dict[str, Any]:
    """Values by dotted path. An array is one value, and so is an object at one of the `leaves`."""
    if depth > MAX_DEPTH:
        raise Unreadable(Cause.TOO_DEEP)
    flat = {}
    for key, value in record.items():
        path = prefix + key
        if type(value) is dict and path not in leaves:
            flat.update(flatten(value, leaves, path + ".", depth + 1))
        else:
            flat[path] = value
    return flat


class JsonReader:
    """Reads the fields of one model."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self.names = [column.name for column in columns]
        self._known, self._required = set(self.names), required_names(columns)
        self._pick = itemgetter(*self.names, self.names[0])  # a tuple, even of one column

    def read(self, bodies: Sequence[bytes]) -> Batch:
        batch, rows = Batch(pa.table({})), []
        known, pick = self._known, self._pick
        for at, body in enumerate(bodies):
            try:
                record = parse(body)
                rows.append(pick(record) if record.keys() == known else self._irregular(record, at, batch))
            except Unreadable as error:
                batch.unreadable[at] = error.cause
        arrays, quoted = {}, {}
        for column, values in zip(self.columns, zip(*rows) if rows else [()] * len(self.names)):
            kinds = set(map(type, values))
            arrays[column.name] = array = to_array(values, kinds)
            if str in kinds and column.numeric and not column.quoted:
                quoted[column.name] = np.isfinite(as_numbers(array)) & [type(value) is str for value in values]
        batch.table = pa.table(arrays)
        positions = batch.positions()
        for name, found in quoted.items():
            batch.changes["quoted_number", name] = [positions[row] for row in np.flatnonzero(found).tolist()]
        return batch

    def _irregular(self, record: dict[str, Any], at: int, batch: Batch) -> tuple[Any, ...]:
        flat = flatten(record, self._known)
        if 2 * len(self._required & flat.keys()) < len(self._required) or (flat and self._known.isdisjoint(flat)):
            batch.foreign.add(at)
        else:
            for name in sorted(flat.keys() - self._known):
                change = ("new_field", text_of(name[:_LONGEST_NAME]) or "")
                if flat[name] is not None and (change in batch.changes or len(batch.changes) < _MAX_NEW_FIELDS):
                    batch.changes.setdefault(change, []).append(at)
        return tuple(map(flat.get, self.names))


def read_all_fields(bodies: Sequence[bytes]) -> Batch:
    """For training, where no columns are known yet."""
    records, unreadable = [], {}
    for at, body in enumerate(bodies):
        try:
            records.append(flatten(parse(body)))
        except Unreadable as error:
            unreadable[at] = error.cause
    seen = Counter(name for record in records for name in record)
    names = [name for name, count in seen.items() if count >= min(2, len(records)) and name == text_of(name)]
    if len(names) > MAX_COLUMNS:
        raise InputError(f"the records have {len(names):,} different fields, and the limit is {MAX_COLUMNS:,}")
    fields, arrays = [], []
    for name in names:
        values = [record.get(name) for record in records]
        kinds = Counter(map(type, values))
        arrays.append(to_array(values, set(kinds)))
        mostly_text = kinds[str] > kinds[int] + kinds[float]
        fields.append(pa.field(name, arrays[-1].type, metadata=TYPED_AS_TEXT if mostly_text else None))
    return Batch(pa.table(arrays, schema=pa.schema(fields)), unreadable)
