"""Decode a whole batch of plain Avro records into Arrow at once, which takes a twentieth of the time."""

import json
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyruhvro

from dqwatch.monitor.formats.avro.schema import Schema

_PRIMITIVES = ("boolean", "int", "long", "float", "double", "string")
_FARTHEST_NANOSECONDS = 6e19  # 1,900 years from the epoch, which both ways is within Python's calendar


class AvroFastPath:
    """Decodes bodies of one schema with pyruhvro, and checks the result by encoding it again."""

    def __init__(self, schema: Schema) -> None:
        """Raises ValueError for a schema that has more than primitives, enums, records and their optional forms."""
        if not (isinstance(schema, dict) and schema.get("fields")):
            raise ValueError
        self._times: dict[str, int] = {}  # nanoseconds a tick, by path
        self._schema = json.dumps(self._plain(schema, ""))

    def _plain(self, schema: Schema, path: str) -> Schema:
        if isinstance(schema, list) and len(schema) == 2 and schema.count("null") == 1:
            return [branch if branch == "null" else self._plain(branch, path) for branch in schema]
        kind = schema["type"] if isinstance(schema, dict) else schema
        if kind == "record" and schema["fields"]:
            inner = [(field["name"], field["type"]) for field in schema["fields"]]
            return schema | {
                "fields": [{"name": name, "type": self._plain(own, f"{path}.{name}")} for name, own in inner]
            }
        if kind == "enum" and schema["symbols"]:
            return schema
        if kind not in _PRIMITIVES or (isinstance(schema, dict) and "duration" in schema):
            raise ValueError
        if isinstance(schema, dict) and "nanoseconds" in schema:
            self._times[path[1:]] = schema["nanoseconds"]
        return kind

    def table(self, bodies: Sequence[bytes]) -> pa.Table | None:
        """A column for each path; None unless each body is exactly what its values encode to.

        Anything odd is for the record-wise reader.
        """
        try:
            records = pyruhvro.deserialize_array(bodies, self._schema)
            records.validate(full=True)  # it does not check that text is UTF-8
            (again,) = pyruhvro.serialize_record_batch(records, self._schema, 1)
            if again.equals(pa.array(bodies, again.type)):
                return pa.table(dict(self._columns(records.to_struct_array(), "")))
        except ValueError:
            pass
        return None

    def _columns(self, cells: pa.Array, path: str) -> Iterator[tuple[str, pa.Array]]:
        if pa.types.is_struct(cells.type):
            if cells.null_count:
                raise ValueError
            for field, inner in zip(cells.type, cells.flatten()):
                yield from self._columns(inner, f"{path}.{field.name}" if path else field.name)
        elif tick := self._times.get(path):
            ticks = cells.cast(pa.int64())
            ends = pc.min_max(cells).as_py()
            if tick < 1000 or max(abs(end or 0) for end in ends.values()) * tick > _FARTHEST_NANOSECONDS:
                raise ValueError
            yield path, pc.multiply(ticks, tick // 1000).view(pa.timestamp("us"))
        else:
            yield path, cells
