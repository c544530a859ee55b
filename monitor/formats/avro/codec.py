"""Avro records of one schema."""

from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from typing import Any

import pyarrow as pa
from fastavro import schemaless_reader

from dqwatch.monitor.formats.avro.editing import AvroRecord
from dqwatch.monitor.formats.avro.fast_path import AvroFastPath
from dqwatch.monitor.formats.avro.schema import ReadingSchema, Schema
from dqwatch.monitor.formats.batch import Unreadable, UnreadableReason
from dqwatch.monitor.formats.codec import Root
from dqwatch.monitor.formats.envelopes.connect_types import FieldType, described
from dqwatch.monitor.formats.paths import Paths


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

    def open(self, body: bytes, root: Root, paths: Paths) -> AvroRecord:
        """Reads the body again, to find the bytes of each field."""
        return AvroRecord(self._schema, body, root)


def _has_documents(kind: FieldType) -> bool:
    return bool(kind.encoding) or any(map(_has_documents, kind.fields.values()))
