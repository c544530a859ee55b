"""Open a value as a container, which may have come as text."""

import json
from typing import Any

import msgspec

_decode = msgspec.json.Decoder().decode


def parsed(value: Any) -> Any:
    """The array or object that a string holds as JSON. Any other value is given back."""
    if type(value) is not str or not value.lstrip().startswith(("[", "{")):
        return value
    try:
        return _decode(value)
    except ValueError, RecursionError:
        return _parsed_leniently(value)


def all_parsed(values: list[Any]) -> list[Any] | None:
    """What each value holds, if all are strings of strict JSON. That costs less than asking `parsed` for each."""
    try:
        return [*map(_decode, values)]
    except TypeError, ValueError, RecursionError:
        return None


def _parsed_leniently(text: str) -> Any:
    """Producers write NaN and Infinity, which is a fault of one value and not of its container."""
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text
