"""Find the record inside a Debezium change event, a CloudEvent or Kafka Connect's wrapper, and give it its types."""

from dataclasses import dataclass, field
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqwatch.monitor.formats.codec import Root
from dqwatch.monitor.formats.envelopes.connect_types import (
    DOCUMENT,
    UNAVAILABLE,
    UNAVAILABLE_BYTES,
    Described,
    FieldType,
    LogicalType,
    of_connect_schema,
)
from dqwatch.monitor.formats.json.codec import JSON, RepeatedSchema
from dqwatch.monitor.formats.paths import Paths

# In a text column, in a binary one as JSON writes it, and in an array.
_PLACEHOLDERS = pa.array([UNAVAILABLE, UNAVAILABLE_BYTES, f'["{UNAVAILABLE}"]'])
_MARKS = UNAVAILABLE.encode(), UNAVAILABLE_BYTES.encode()
_OPERATIONS = ("c", "r", "u", "d", "t", "m")  # Debezium's create, read, update, delete, truncate and message
_CLOUD_EVENT = {"specversion", "id", "source", "type", "data"}


@dataclass(slots=True)
class Envelope:
    """How to find a record's fields in its message again. Paths in the message start at `root`."""

    root: Root = ()
    encodings: dict[str, LogicalType] = field(default_factory=dict)  # by path in the message
    moved: dict[str, str] = field(default_factory=dict)  # the path in the message, where the record has another
    schemaless: bool = False  # a change event that does not say what its fields' types are
    snapshot: bool = False  # a change event that only reads a row as it stood


def unwrap(message: dict[str, Any] | None, known: Paths) -> tuple[Envelope, dict[str, Any] | None]:
    """The envelope of a decoded message, and the record inside it, with its logical types decoded in place.

    The record is None where there is none to check, as in a delete. A model's `known` fields are no envelope.
    """
    envelope = Envelope()
    outermost = known.outermost
    registered = message.type if isinstance(message, Described) else None
    schema = None
    typed_from = 0
    changed = False
    if message and "data" not in outermost and message.keys() >= _CLOUD_EVENT and isinstance(message["data"], dict):
        changed = "iodebeziumop" in message
        envelope.snapshot = message.get("iodebeziumop") == "r"
        envelope.root = ("data",)
        message = message["data"]
    if message and _is_connect_wrapper(message) and "payload" not in outermost:
        schema = message["schema"]
        typed_from = len(envelope.root) + 1
        envelope.root = (*envelope.root, "payload")
        message = message["payload"]
    if message and (changed or _is_change_event(message)) and "after" not in outermost:
        after = message.get("after")
        envelope.snapshot |= message.get("op") == "r"
        if isinstance(after, str) and after.startswith("{"):  # MongoDB's connector gives the document as text
            envelope.encodings["after"] = DOCUMENT
            envelope.moved = {name: f"after.{name}" for name in known.leaves}
            return envelope, JSON.decode(after.encode(errors="replace"))
        if after is None or isinstance(after, dict):
            envelope.root = (*envelope.root, "after")
            message = after
            envelope.schemaless = not schema
    if message and (schema or registered):
        kind = _type_in(schema, envelope.root[typed_from:]) if schema else _at(registered, envelope.root)
        _apply(kind, message, "", "", known, envelope)
    return envelope, message


def _is_connect_wrapper(message: dict[str, Any]) -> bool:
    if len(message) != 2 or not isinstance(message.get("payload", ...), (dict, NoneType)):
        return False
    return not isinstance(message.get("schema", ""), (str, int, float))


def _is_change_event(message: dict[str, Any]) -> bool:
    if message.get("op") not in _OPERATIONS or type(message.get("source")) is not dict:
        return False
    return "after" in message or "before" in message or message["op"] in ("t", "m")


def _type_in(schema: object, root: Root) -> FieldType:
    if not isinstance(schema, RepeatedSchema):
        return of_connect_schema(schema, root)
    if root not in schema.derived:
        schema.derived[root] = of_connect_schema(schema, root)
    kind: FieldType = schema.derived[root]
    return kind


def _at(kind: FieldType | None, root: Root) -> FieldType:
    for name in root:
        kind = kind.fields.get(name) if kind else None
    return kind or FieldType()


def _apply(kind: FieldType, record: dict[str, Any], prefix: str, source: str, known: Paths, envelope: Envelope) -> None:
    """Decodes and renames the record's fields in place. `source` is the `prefix` as the message has it."""
    for name, own in kind.fields.items():
        if name not in record:
            continue
        key = name
        if own.aliases and prefix + name not in known:
            key = next((alias for alias in own.aliases if prefix + alias in known and alias not in record), name)
        if key != name:
            record[key] = record.pop(name)
            below = (leaf for leaf in known.leaves if f"{leaf}.".startswith(f"{prefix}{key}."))
            envelope.moved |= {leaf: source + name + leaf[len(prefix + key) :] for leaf in below}
        record[key] = _decoded(own, record[key], prefix + key, source + name, known, envelope)


def _decoded(kind: FieldType, value: Any, path: str, source: str, known: Paths, envelope: Envelope) -> Any:
    if kind.encoding:
        envelope.encodings[source] = kind.encoding
        try:
            return None if value is None else kind.encoding.read(value)
        except ValueError:
            return value  # it stays as it came, and is a finding
    if isinstance(value, dict):
        _apply(kind, value, f"{path}.", f"{source}.", known, envelope)
    elif isinstance(value, list) and kind.items:
        return [_decoded(kind.items, item, f"{path}[]", f"{source}[]", known, envelope) for item in value]
    return value


def withheld(cells: pa.Array) -> np.ndarray | None:
    """A mask of the cells in which Debezium says that it lacks the value, if there are any."""
    if not pa.types.is_string(cells.type):
        return None
    texts = bytes(cells.buffers()[2] or b"")  # a search of all at once spares most columns the lookup
    if not any(mark in texts for mark in _MARKS):
        return None
    mask = pc.is_in(cells, _PLACEHOLDERS)
    return mask.to_numpy(zero_copy_only=False) if mask.true_count else None
