"""Tell an object whose keys are data, such as counts by product, from one whose keys are the names of fields."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

# Addresses, hosts, dates and ids are the usual keys of an object that is keyed by data.
LOOKS_LIKE_DATA = re.compile(r".@|[.:/\\]|\d.*\d.*\d|[^\w $@#%()€£-]")

# These are set by hand. An object that is wrongly taken for a map loses its required fields, and a map that is taken
# for fields gets a column for each key.
_LEAST_KEYS = 10
_ONE_OFF_SHARE = 0.05  # of the entries have a key that no other has, which foretells as many new keys (Good and Turing)
_MOSTLY = 0.8
_FEW_KEY_SETS = (
    0.1  # of the objects: with fewer different sets of keys, the keys belong together, as a type's fields do
)
_MANY_KEYS = 50
_SPARSE = 0.2  # of those keys are in the usual object
_DEEPEST = 8  # levels of objects in which maps are looked for


def is_keyed(objects: Sequence[Mapping[str, Any]]) -> bool:
    """Whether these objects, all from one place in the records, are maps. A null counts as no entry."""
    if len(set().union(*objects)) < _LEAST_KEYS:
        return False
    key_sets = [tuple(key for key, value in one.items() if value is not None) for one in objects]
    counts = Counter(chain.from_iterable(key_sets))
    if len(counts) < _LEAST_KEYS or len(objects) < _LEAST_KEYS:
        return False
    if sum(count == 1 for count in counts.values()) > _ONE_OFF_SHARE * counts.total():
        return True
    if len(set(key_sets)) < min(_FEW_KEY_SETS * len(objects), len(counts)):
        return False
    if sum(bool(LOOKS_LIKE_DATA.search(key)) for key in counts) > _MOSTLY * len(counts):
        return True
    kinds = {float if type(value) is int else type(value) for one in objects for value in one.values()} - {type(None)}
    return len(counts) >= _MANY_KEYS and len(kinds) == 1 and counts.total() < _SPARSE * len(counts) * len(objects)


def keyed_paths(records: Sequence[Mapping[str, Any]], prefix: str = "") -> set[str]:
    """The dotted paths of the maps in these records. It does not look into arrays, or into the maps."""
    inner = defaultdict(list)
    for record in records:
        for key, value in record.items():
            if isinstance(value, dict):
                inner[key].append(value)
    found = set()
    for key, objects in inner.items():
        if is_keyed(objects):
            found.add(prefix + key)
        elif prefix.count(".") < _DEEPEST:
            found |= keyed_paths(objects, f"{prefix}{key}.")
    return found
