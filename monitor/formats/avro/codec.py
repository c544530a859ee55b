"""Avro records. A repair replaces the bytes of its field alone."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from io import BytesIO
from typing import Any, NamedTuple

import pyarrow as pa
from fastavro import schemaless_reader, schemaless_writer

from dqwatch.models.data.cells import text_of
from dqwatch.monitor.formats.avro.fast_path import AvroFastPath
from dqwatch.monitor.formats.avro.schema import ReadingSchema, Schema
from dqwatch.monitor.formats.batch import Unreadable, UnreadableReason
from dqwatch.monitor.formats.codec import Root
from dqwatch.monitor.formats.envelopes.connect_types import FieldType, described, duration_ticks, variable_decimal
from dqwatch.monitor.formats.paths import Paths
from dqwatch.monitor.formats.typed import TypedRecord, ticks_of, truth_of, twos_complement, unscaled

_BITS = {"int": 31, "long": 63}  # without the sign


class AvroCodec:
    """Avro bodies of one writer's schema, with no wire-format prefix. `references` define the types that it names."""

    def __init__(self, schema: Schema, references: Sequence[Schema] = ()) -> None:
        self._schema = ReadingSchema(schema, references)
        self._fast_path: AvroFastPath | None = None
        with suppress(ValueError):
            self._fast_path = None if _has_documents(self._schema.type) else AvroFastPath(self._schema.root)

    def decode(self, body: bytes) -> dict[str, Any]:
        """Dates and timestamps become datetimes, and decimals numbers. Bytes left over make the body unreadable."""
        stream = BytesIO(body)
        try:
            record = schemaless_reader(stream, self._schema.parsed, None)
        except Exception as error:  # fastavro has no one type for bad bytes
            raise Unreadable(UnreadableReason.INVALID_AVRO) from error
        if not isinstance(record, dict) or stream.tell() != len(body):
            raise Unreadable(UnreadableReason.INVALID_AVRO)
        return described(record, self._schema.type)

    def table(self, bodies: Sequence[bytes]) -> pa.Table | None:
        """None unless the schema and all the bodies are plain enough for `AvroFastPath`."""
        return self._fast_path.table(bodies) if self._fast_path else None

    def open(self, body: bytes, root: Root, paths: Paths) -> "AvroRecord":
        """Reads the body again, to find the bytes of each field."""
        return AvroRecord(self._schema, body, root, paths)


def _has_documents(kind: FieldType) -> bool:
    return bool(kind.encoding) or any(map(_has_documents, kind.fields.values()))


class _Field(NamedTuple):
    start: int
    end: int
    schema: Schema
    branch: int | None  # in a union
    value: Any


class AvroRecord(TypedRecord):
    """One Avro body, with the place of each field's bytes."""

    def __init__(self, schema: ReadingSchema, body: bytes, root: Root, paths: Paths) -> None:
        self._schema = schema
        self._body = body
        self._stream = BytesIO(body)
        self._prefix = "".join(f"{name}." for name in root)
        self._leaves = paths.leaves
        self._fields: dict[str, _Field] = {}
        self._edits: list[tuple[int, int, bytes]] = []
        self._walk(schema.root, "")

    def _walk(self, written: Schema, path: str) -> None:
        stream = self._stream
        resolve = self._schema.resolve
        start = stream.tell()
        schema = written
        branch = None
        if isinstance(written, list):
            branch = _read(stream, "long")
            schema = written[branch]
        fields = resolve(schema).get("fields")
        if (
            fields is not None
            and "logicalType" not in resolve(schema)
            and path.removeprefix(self._prefix) not in self._leaves
        ):
            for field in fields:
                self._walk(field["type"], f"{path}.{field['name']}" if path else field["name"])
        else:
            value = _read(stream, self._schema.wrapped(schema))["value"]
            self._fields[path] = _Field(start, stream.tell(), written, branch, value)

    def value(self, path: str) -> Any:
        """As it came: changes show only in `serialise`."""
        field = self._fields.get(self._prefix + path)
        return field and field.value

    def change(self, path: str, value: object, source: str | None) -> Callable[[], None]:
        """A swap between fields of one type copies the bytes. Any other value is encoded in the field's own type."""
        field = self._fields.get(self._prefix + path)
        other = self._fields.get(f"{self._prefix}{source}")
        if field is None:
            raise ValueError("the schema has no such field")
        same_type = source and other and other.schema == field.schema
        new = self._body[other.start : other.end] if other and same_type else self._encoded(field, value)
        return partial(self._edits.append, (field.start, field.end, new))

    def _encoded(self, field: _Field, value: object) -> bytes:
        """A union keeps its branch, unless null is what comes or goes."""
        if field.branch is None:
            return _encode(self._schema.resolve(field.schema), value, field.value)
        # Text can hold a number too, but that is the last resort.
        branches = sorted(
            range(len(field.schema)), key=lambda at: (field.schema[at] == "string") != (type(value) is str)
        )
        for branch in branches if value is None or field.value is None else [field.branch]:
            try:
                return _write("long", branch) + _encode(self._schema.resolve(field.schema[branch]), value, field.value)
            except (ValueError, OverflowError):
                continue
        raise ValueError("no branch holds it")

    def serialise(self) -> bytes:
        """The original body, in which only the bytes of the changed fields are replaced."""
        body = self._body
        for start, end, new in sorted(self._edits, reverse=True):
            body = body[:start] + new + body[end:]
        return body


def _read(stream: BytesIO, schema: Schema) -> Any:
    return schemaless_reader(stream, schema, None)


def _write(kind: str, value: object) -> bytes:
    stream = BytesIO()
    schemaless_writer(stream, kind, value)
    return stream.getvalue()


def _encode(schema: Schema, value: object, old: object) -> bytes:
    kind = schema["type"]
    text = text_of(value)
    if kind == "null" and text is None:
        return b""
    if text is None:
        raise ValueError("the field cannot be null")
    if kind == "record" and "logicalType" in schema:
        scale, digits = variable_decimal(value, -int(old.as_tuple().exponent) if isinstance(old, Decimal) else None)
        return _write("int", scale) + _write("bytes", digits)
    if "scale" in schema:
        if abs(whole := unscaled(value, schema["scale"])) >= 10 ** schema["precision"]:
            raise OverflowError
        return twos_complement(whole, schema["size"]) if kind == "fixed" else _write(kind, twos_complement(whole))
    if kind in _BITS:
        if "nanoseconds" in schema:
            whole = ticks_of(value, schema["nanoseconds"])
        else:
            whole = duration_ticks(value, schema["duration"]) if "duration" in schema else unscaled(value, 0)
        if whole.bit_length() > _BITS[kind]:
            raise OverflowError
        return _write(kind, whole)
    if kind in ("float", "double") and math.isfinite(float(text)):
        return _write(kind, float(text))
    if kind == "enum":
        return _write("int", schema["symbols"].index(text))
    if kind in ("string", "boolean"):
        return _write(kind, text if kind == "string" else truth_of(value))
    raise ValueError(f"no repair is written as {kind}")
