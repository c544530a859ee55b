"""Turn a writer's Avro schema into the one that its records are read with."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from dqwatch.monitor.formats.batch import MAX_DEPTH
from dqwatch.monitor.formats.envelopes.connect_types import (
    DOCUMENT,
    DURATIONS,
    JSON_TEXT,
    MOMENTS,
    VARIABLE_DECIMAL,
    FieldType,
    seconds_of,
)
from dqwatch.monitor.formats.typed import MOST_DIGITS, decimal_of, moment, single

Schema = Any
_NAMED = ("record", "error", "enum", "fixed")
_MOMENTS = {  # nanoseconds a tick
    "date": 86_400 * 10**9,
    **dict.fromkeys(("timestamp-millis", "local-timestamp-millis"), 10**6),
    **dict.fromkeys(("timestamp-micros", "local-timestamp-micros"), 10**3),
    **dict.fromkeys(("timestamp-nanos", "local-timestamp-nanos"), 1),
    **MOMENTS,
}
# Levels of records in which aliases and JSON in strings are looked for. Set by hand: types that refer to each other
# could make more paths than there is time for.
_DEEPEST_TYPED = 5
_DECIMAL_PARTS = [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]
_NEVER_VALID = {"type": "enum", "symbols": []}


def _time(ticks: int, schema: Schema, _: Schema) -> object:
    if "duration" in schema:
        return seconds_of(ticks, schema["duration"])
    return moment(ticks * schema["nanoseconds"] // 1000)


def _decimal(whole: bytes, schema: Schema, _: Schema) -> object:
    return decimal_of(whole, schema["scale"])


# fastavro's own conversions raise on far dates and odd UUIDs, and round decimals.
LOGICAL_READERS.update(
    {
        "int-dqwatch": _time,
        "long-dqwatch": _time,
        "bytes-dqwatch": _decimal,
        "fixed-dqwatch": _decimal,
        "record-dqwatch": lambda parts, *_: decimal_of(parts["value"], parts["scale"]),
        "float-dqwatch": lambda value, *_: single(value),
    }
)


def _as_java_reads(schema: Schema) -> Schema:
    """Without defaults, which reading needs none of, and without the decimal type where that is invalid.

    Registries hold such schemas because Java lets them pass, while fastavro refuses them.
    """
    if isinstance(schema, list):
        return [*map(_as_java_reads, schema)]
    if not isinstance(schema, dict):
        return schema
    inner = {key: _as_java_reads(schema[key]) for key in ("type", "fields", "items", "values") if key in schema}
    schema = {key: value for key, value in (schema | inner).items() if key != "default"}
    if schema.get("logicalType") == "decimal":
        scale = schema.get("scale", 0)
        precision = schema.get("precision", MOST_DIGITS)
        room = (8 * schema["size"] - 1) * math.log10(2) if "size" in schema and "precision" in schema else math.inf
        if not (type(scale) is type(precision) is int and 0 <= scale <= precision and 0 < precision <= room):
            del schema["logicalType"]
    return schema


class ReadingSchema:
    """A writer's schema, rewritten so that fastavro decodes times, decimals and floats as the model needs.

    Each named type is defined anew for each depth, up to the limit: fastavro would recurse until it crashed.
    """

    def __init__(self, schema: Schema, references: Sequence[Schema]) -> None:
        self._written: dict[str, Schema] = {}
        for reference in references:
            fastavro.parse_schema(_as_java_reads(reference), self._written)
        self._defined: dict[str, Schema] = {}
        self._parsed: dict[str, Schema] = {}
        self._wrappers: dict[int, Schema] = {}
        written = fastavro.parse_schema(_as_java_reads(schema), self._written)
        self.root = self._derive(written, 0)
        self.type = self._type_of(written, ())
        self.parsed = fastavro.parse_schema(self.root, self._parsed)

    def resolve(self, schema: Schema) -> Schema:
        """The definition of a part of `root`, which may be given by name: a list for a union, or else a dictionary."""
        return self._defined.get(schema, {"type": schema}) if isinstance(schema, str) else schema

    def wrapped(self, schema: Schema) -> Schema:
        """A part of `root`, as the field "value" of a record that fastavro can read."""
        if id(schema) not in self._wrappers:
            wrapper = {"type": "record", "name": "wrapper", "fields": [{"name": "value", "type": schema}]}
            self._wrappers[id(schema)] = fastavro.parse_schema(wrapper, dict(self._parsed))
        return self._wrappers[id(schema)]

    def _type_of(self, schema: Schema, inside: tuple[str, ...]) -> FieldType:
        """Aliases, and JSON in strings: what the decoded values do not show."""
        if isinstance(schema, list):
            return next(filter(None, (self._type_of(branch, inside) for branch in schema)), FieldType())
        schema = self._written.get(schema, {}) if isinstance(schema, str) else schema
        if schema.get("connect.name") == JSON_TEXT:
            return FieldType(DOCUMENT)
        if "fields" not in schema or schema["name"] in inside or len(inside) >= _DEEPEST_TYPED:
            return FieldType()
        fields = {
            one["name"]: replace(
                self._type_of(one["type"], (*inside, schema["name"])), aliases=(*one.get("aliases", ()),)
            )
            for one in schema["fields"]
        }
        return FieldType(fields={name: kind for name, kind in fields.items() if kind})

    def _derive(self, schema: Schema, depth: int) -> Schema:
        if isinstance(schema, list):
            return [self._derive(branch, depth) for branch in schema]
        schema = self._written.get(schema, {"type": schema}) if isinstance(schema, str) else schema
        kind = schema["type"]
        derived = {"type": schema["type"]}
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
            if schema["name"] == VARIABLE_DECIMAL and derived["fields"] == _DECIMAL_PARTS:
                derived["logicalType"] = "dqwatch"
        elif kind == "array":
            derived["items"] = self._derive(schema["items"], depth + 1)
            if self._takes_no_bytes(derived["items"]):  # a few bytes could claim any number of them
                raise ValueError("it has an array of empty items")
        elif kind == "map":
            derived |= {"values": self._derive(schema["values"], depth + 1)}
        elif kind in ("int", "long") and logical in _MOMENTS:
            derived |= {"logicalType": "dqwatch", "nanoseconds": _MOMENTS[logical]}
        elif kind in ("int", "long") and schema.get("connect.name") in DURATIONS:
            derived |= {"logicalType": "dqwatch", "duration": DURATIONS[schema["connect.name"]]}
        elif kind in ("bytes", "fixed") and logical == "decimal":
            digits = {"scale": schema.get("scale", 0), "precision": schema.get("precision", MOST_DIGITS)}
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
