"""Name a record's values by dotted path, within limits that keep the work in proportion to the record."""

from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

from dqwatch.models.data.paths import Step
from dqwatch.models.structure.keyed_objects import LOOKS_LIKE_DATA
from dqwatch.monitor.formats.batch import MAX_DEPTH, MAX_FIELDS, MAX_PATH_LENGTH, Unreadable, UnreadableReason

_LONGEST_TOLD = 64  # characters; set by hand: a longer key is more likely data than a field's name


class Paths:
    """The fields of a model. An object at one of them is one value, and one that holds none of them is not entered."""

    def __init__(self, names: Iterable[str], has_containers: bool = False) -> None:
        self.has_containers = has_containers  # the model judges values inside some of its fields
        self.leaves = frozenset(names)
        self.parents = frozenset(name[:at] for name in self.leaves for at, mark in enumerate(name) if mark == ".")
        self.parents -= self.leaves
        self.outermost = frozenset(name.partition(".")[0] for name in self.leaves)

    def __contains__(self, path: str) -> bool:
        return path in self.leaves or path in self.parents

    def can_tell(self, path: str) -> bool:
        """Whether an unknown path reads like a field's name, so that it may stand in a log or an event."""
        parent, _, key = path.rpartition(".")
        return reads_like_a_name(key if parent in self.parents else path)


def reads_like_a_name(key: str) -> bool:
    """Whether a key reads like a field's name and not like data."""
    return len(key) <= _LONGEST_TOLD and not LOOKS_LIKE_DATA.search(key)


def flatten(record: dict[str, Any], known: Paths | None = None, maps: Container[str] = ()) -> dict[str, Any]:
    """Values by dotted path; an array is one value.

    With no `known` paths, as in training, it enters every object but the `maps`, and raises `Unreadable` for too wide
    a record.
    """
    flat: dict[str, Any] = {}

    def enter(values: dict[str, Any], prefix: str) -> None:
        for key, value in values.items():
            path = f"{prefix}{key}"
            if not known and (len(path) > MAX_PATH_LENGTH or len(flat) >= MAX_FIELDS):
                raise Unreadable(UnreadableReason.TOO_WIDE)
            if isinstance(value, dict) and (path in known.parents if known else path not in maps):
                enter(value, path + ".")
            else:
                flat[path] = value

    enter(record, "")
    return flat


def follow[Node](node: Node, steps: Iterable[Step], children: Callable[[Node], Mapping[Step, Node]]) -> Node | None:
    """The part of a message that the steps lead to, if any. Steps in a row may also be one key that has dots in it."""
    pending = ""
    for step in steps:
        key = pending + step if isinstance(step, str) else step
        if key in (inner := children(node)):
            node = inner[key]
            pending = ""
        elif isinstance(key, str):
            pending = f"{key}."
        else:
            return None
    return None if pending else node


def may_nest_too_deep(json_text: bytes) -> bool:
    """Whether it has enough brackets to nest past `MAX_DEPTH`: a quick test that spares most records the walk."""
    return json_text.count(b"{") + json_text.count(b"[") > MAX_DEPTH


def require_shallow(record: dict[str, Any]) -> None:
    """Raise `Unreadable` if the record nests past `MAX_DEPTH`. Objects and arrays count alike, wherever they are."""
    level: list[Any] = [record]
    for _ in range(MAX_DEPTH):
        values = (value for one in level for value in (one.values() if isinstance(one, dict) else one))
        if not (level := [value for value in values if isinstance(value, (dict, list))]):
            return
    raise Unreadable(UnreadableReason.TOO_DEEP)
