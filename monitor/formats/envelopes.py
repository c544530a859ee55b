"""Find the record inside a Debezium change event or a Kafka Connect wrapper."""

import base64
from collections.abc import Container
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqwatch.monitor.formats.codec import Root

_UNAVAILABLE = "__debezium_unavailable_value"
# In a text column, in a binary one as JSON writes it, and in an array.
_PLACEHOLDERS = pa.array([_UNAVAILABLE, base64.b64encode(_UNAVAILABLE.encode()).decode(), f'["{_UNAVAILABLE}"]'])
_OPERATIONS = ("c", "r", "u", "d", "t", "m")


def unwrap(message: dict[str, Any] | None, own_fields: Container[str]) -> tuple[Root, dict[str, Any] | None]:
    """The record is None where there is none to judge, as in a delete. A model's `own_fields` are no envelope."""
    root: Root = ()
    if message and len(message) == 2 and "schema" in message and "payload" not in own_fields:
        payload = message.get("payload", ...)
        if isinstance(payload, dict | None) and not isinstance(message["schema"], str | int | float):
            root, message = ("payload",), payload
    if message and message.get("op") in _OPERATIONS and type(message.get("source")) is dict:
        after = message.get("after")
        has_image = "after" in message or "before" in message or message["op"] in ("t", "m")
        if has_image and "after" not in own_fields and isinstance(after, dict | None):
            root, message = (*root, "after"), after
    return root, message


def withheld(cells: pa.Array) -> np.ndarray | None:
    """A mask of the cells in which Debezium says that it lacks the value, if there are any."""
    if not pa.types.is_string(cells.type):
        return None
    mask = pc.is_in(cells, _PLACEHOLDERS)
    return mask.to_numpy(zero_copy_only=False) if mask.true_count else None
