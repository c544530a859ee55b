"""Find out from the training records which fields are containers, and of which kind."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dqwatch.models.data import cells
from dqwatch.models.data.columns import CONTAINER_ROLES
from dqwatch.models.errors import InputError
from dqwatch.models.profiling.categories import MOST
from dqwatch.models.recipe import Role
from dqwatch.models.structure.containers import parsed
from dqwatch.models.structure.keyed_objects import is_keyed
from dqwatch.models.structure.layout import ITEM, KEY, VALUE, Layout, Nest, NestKind
from dqwatch.models.structure.points import coordinates, is_evidently_a_point

# These are set by hand.
_DEEPEST = 8  # containers in each other; a deeper one is one value, as each level costs a table
_LONGEST_TUPLE = 16  # longer arrays of one length are series or vectors, whose places have no meaning of their own
_LEAST_TUPLES = 30  # before one length counts as fixed
_LEAST_WITH_FIELD = 2  # a key that only one object has is likely data
_TRIED_AS_POINTS = 200
_EVIDENT_POINTS = 0.5  # of those; the others may be whole numbers, which also read as one with a decimal comma


def discover_layout(table: pa.Table, roles: Mapping[str, Role]) -> Layout:
    """The table's containers. A role for one of them settles its kind, and any other role leaves it closed."""
    nests = []
    for name in table.column_names:
        array = cells.plain(table[name])
        if roles.get(name) in CONTAINER_ROLES or (name not in roles and _may_hold_containers(array)):
            texts = cells.as_texts(array).drop_null().to_pylist()
            nest = _Discovery(roles, set(table.column_names)).nest(name, texts, depth=0)
            nests += [nest] if nest.role else []
    return Layout(nests)


def _may_hold_containers(array: pa.Array) -> bool:
    """A quick test, which spares most columns the way through Python's values."""
    if not cells.is_text(array.type):
        return bool(pa.types.is_nested(array.type))
    present = array.filter(~cells.nulls(array))
    bracketed = cells.share_of(pc.match_substring_regex(present, r"^\s*[\[{]")) >= MOST
    return bracketed or _are_points(present[:_TRIED_AS_POINTS].to_pylist())


def _are_points(values: Sequence[Any]) -> bool:
    texts = [value for value in values[:_TRIED_AS_POINTS] if type(value) is str and coordinates(value)]
    most = len(texts) >= MOST * min(len(values), _TRIED_AS_POINTS)
    return most and sum(map(is_evidently_a_point, texts)) > _EVIDENT_POINTS * len(texts)


class _Discovery:
    def __init__(self, roles: Mapping[str, Role], taken: set[str]) -> None:
        self._roles = roles
        self._taken = taken  # names, which a key with a dot in it could give twice

    def nest(self, name: str, values: list[Any], depth: int) -> Nest:
        """What the values at one place are."""
        role = self._roles.get(name)
        values = [value for value in values if value is not None and value != ""]
        if not values or depth >= _DEEPEST or (role and role not in CONTAINER_ROLES):
            return Nest(name)
        opened = [*map(parsed, values)]
        objects = [value for value in opened if type(value) is dict]
        arrays = [value for value in opened if type(value) is list]
        if len(objects) >= MOST * len(values) and role in (None, Role.MAP, Role.JSON):
            if role is Role.MAP or (role is None and is_keyed(objects)):
                return self._map(name, objects, depth)
            as_text = 2 * sum(type(value) is str for value in values) > len(values)
            return self._object(name, NestKind.JSON if as_text else NestKind.OBJECT, objects, depth)
        if len(arrays) >= MOST * len(values) and role in (None, Role.ARRAY, Role.TUPLE):
            if role is Role.TUPLE or (role is None and _are_tuples(arrays)):
                return self._tuple(name, arrays, depth, point=False)
            item = self.nest(f"{name}[]", [item for array in arrays for item in array], depth + 1)
            return Nest(name, NestKind.ARRAY, {ITEM: item} if any(arrays) else {})
        if role in (None, Role.TUPLE) and _are_points(values):
            points = [point for value in values if type(value) is str and (point := coordinates(value))]
            return self._tuple(name, points, depth, point=True)
        if role:
            raise InputError(f"column {name!r} cannot be a {role}: its values do not read as one")
        return Nest(name)

    def _object(self, name: str, kind: NestKind, objects: list[dict[str, Any]], depth: int) -> Nest:
        by_key = defaultdict(list)
        for one in objects:
            for key, value in one.items():
                by_key[key].append(value)
        inner = {}
        for key, values in by_key.items():
            own = f"{name}.{key}"
            if len(values) >= _LEAST_WITH_FIELD and own not in self._taken and own == cells.text_of(own):
                self._taken.add(own)
                inner[key] = self.nest(own, values, depth + 1)
        return Nest(name, kind, inner)

    def _map(self, name: str, objects: list[dict[str, Any]], depth: int) -> Nest:
        values = [value for one in objects for value in one.values()]
        inner = {KEY: Nest(f"{name}[].{KEY}"), VALUE: self.nest(f"{name}[].{VALUE}", values, depth + 1)}
        return Nest(name, NestKind.MAP, inner)

    def _tuple(self, name: str, arrays: list[list[Any]], depth: int, point: bool) -> Nest:
        length = Counter(map(len, filter(None, arrays))).most_common(1)[0][0] if any(arrays) else 0
        inner = {
            str(at): self.nest(f"{name}[{at}]", [array[at] for array in arrays if at < len(array)], depth + 1)
            for at in range(length)
        }
        return Nest(name, NestKind.TUPLE, inner, point)


def _are_tuples(arrays: list[list[Any]]) -> bool:
    """Objects are items, however steady their number."""
    filled = [array for array in arrays if array]
    if len(filled) < _LEAST_TUPLES:
        return False
    ((length, count),) = Counter(map(len, filled)).most_common(1)
    steady = 2 <= length <= _LONGEST_TUPLE and count >= MOST * len(filled)
    return steady and not any(type(array[0]) is dict for array in filled)
