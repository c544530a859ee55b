"""Turn a writer's Avro schema into the one that its records are read with."""

from collections.abc import Sequence
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from dqwatch.monitor.formats.batch import MAX_DEPTH
from dqwatch.monitor.formats.typed import decimal_of, moment, single

Schema = Any
_NAMED = ("record", "error", "enum", "fixed")
_NANOSECONDS = {
    "date": 86_400 * 10**9,
    **dict.fromkeys(("timestamp-millis", "local-timestamp-millis", "io.debezium.time.Timestamp"), 10**6),
    **dict.fromkeys(("timestamp-micros", "local-timestamp-micros", "io.debezium.time.MicroTimestamp"), 10**3),
    **dict.fromkeys(("timestamp-nanos", "local-timestamp-nanos", "io.debezium.time.NanoTimestamp"), 1),
    "io.debezium.time.Date": 86_400 * 10**9,
}
_MOST_DIGITS = 1000
_NEVER_VALID = {"type": "enum", "symbols": []}


def _time(ticks: int, schema: Schema, _: Schema) -> object:
    return moment(ticks * schema["nanoseconds"] // 1000)


def _decimal(whole: bytes, schema: Schema, _: Schema) -> object:
    return decimal_of(whole, schema["scale"]) if len(whole) < _MOST_DIGITS // 2 else float("inf")


# fastavro's own conversions raise on far dates and odd UUIDs, and round decimals.
LOGICAL_READERS.update(
    {
        "int-dqwatch": _time,
        "long-dqwatch": _time,
        "bytes-dqwatch": _decimal,
        "fixed-dqwatch": _decimal,
        "float-dqwatch": lambda value, *_: single(value),
        "map-dqwatch": lambda pairs, *_: [*pairs.items()],  # one value, as its keys are data and not fields
    }
)


class ReadingSchema:
    """Each named type is defined anew for each depth, up to the limit: fastavro would recurse until it crashed."""

    def __init__(self, schema: Schema, references: Sequence[Schema]) -> None:
        self._written: dict[str, Schema] = {}
        for reference in references:
            fastavro.parse_schema(reference, self._written)
        self._defined: dict[str, Schema] = {}
        self._parsed: dict[str, Schema] = {}
        self._wrappers: dict[int, Schema] = {}
        self.root = self._derive(fastavro.parse_schema(schema, self._written), 0)
        self.parsed = fastavro.parse_schema(self.root, self._parsed)

    def resolve(self, schema: Schema) -> Schema:
        """A part of `root`, as a union or a dictionary."""
        return self._defined.get(schema, {"type": schema}) if isinstance(schema, str) else schema

    def wrapped(self, schema: Schema) -> Schema:
        """A part of `root`, as the field "value" of a record that fastavro can read."""
        if id(schema) not in self._wrappers:
            wrapper = {"type": "record", "name": "wrapper", "fields": [{"name": "value", "type": schema}]}
            self._wrappers[id(schema)] = fastavro.parse_schema(wrapper, dict(self._parsed))
        return self._wrappers[id(schema)]

    def _derive(self, schema: Schema, depth: int) -> Schema:
        if isinstance(schema, list):
            return [self._derive(branch, depth) for branch in schema]
        schema = self._written.get(schema, {"type": schema}) if isinstance(schema, str) else schema
        kind, derived = schema["type"], {"type": schema["type"]}
        if kind in _NAMED:
            name = f"{schema['name']}_{depth}".replace(".", "_")
            if name in self._defined:
                return name
            self._defined[name] = derived = {"type": kind, "name": name}
            derived |= {key: schema[key] for key in ("symbols", "size") if key in schema}
        logical = schema.get("logicalType") or schema.get("connect.name")
        if "fields" in schema and depth >= MAX_DEPTH:
            derived |= _NEVER_VALID
        elif "fields" in schema:
            derived["fields"] = [
                {"name": f["name"], "type": self._derive(f["type"], depth + 1)} for f in schema["fields"]
            ]
        elif kind == "array":
            derived["items"] = self._derive(schema["items"], depth + 1)
            if self._takes_no_bytes(derived["items"]):  # a few bytes could claim any number of them
                raise ValueError("it has an array of empty items")
        elif kind == "map":
            derived |= {"values": self._derive(schema["values"], depth + 1), "logicalType": "dqwatch"}
        elif kind in ("int", "long") and logical in _NANOSECONDS:
            derived |= {"logicalType": "dqwatch", "nanoseconds": _NANOSECONDS[logical]}
        elif kind in ("bytes", "fixed") and logical == "decimal":
            digits = {"scale": schema.get("scale", 0), "precision": schema.get("precision", _MOST_DIGITS)}
            derived |= {"logicalType": "dqwatch", **digits}
        elif kind == "float":
            derived["logicalType"] = "dqwatch"
        return derived if len(derived) > 1 else kind

    def _takes_no_bytes(self, schema: Schema) -> bool:
        schema = self.resolve(schema)
        if isinstance(schema, list):
            return False
        empty_record = "fields" in schema and all(self._takes_no_bytes(field["type"]) for field in schema["fields"])
        return empty_record or schema["type"] == "null" or schema.get("size") == 0
