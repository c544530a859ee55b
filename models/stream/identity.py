"""What makes a record the same as an earlier one, where training shows that none comes twice."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from dqwatch.models.data.columns import Column, words_of
from dqwatch.models.recipe import Role
from dqwatch.models.stream.hashing import NO_HASH

# These are set by hand.
_LEAST_RECORDS = 500
_STRAY_REPEATS = 0.002  # of training's records may have been sent twice
_MOST_TEXTS = 8  # columns that are hashed as text, which costs some 0.15 microseconds each
_MESSAGE_WORDS = {"event", "message", "msg", "uuid", "guid"}


class Identity(msgspec.Struct, frozen=True):
    """A record is a duplicate if an earlier one had the same `texts`, and if `whole`, all the same other values too."""

    column: str  # that a duplicate is reported in: the id, or else the time
    texts: tuple[str, ...]
    whole: bool


def candidates(columns: Sequence[Column], key: str | None, time: str | None, changes: bool) -> Iterator[Identity]:
    """The strictest first. Only a message's own id is trusted alone: that of a user or an order may well come again.

    With `changes`, the records are a table's rows, whose `id` comes again at each update.
    """
    outer = [column for column in columns if not column.inner]
    ids = [column.name for column in outer if column.role in (Role.IDENTIFIER, Role.COUNTER) and column.required]
    ids = [name for name in ids if name != key and _is_an_id(name, columns)]
    for name in ids:
        if not changes and "." not in name and (name.lower() == "id" or _MESSAGE_WORDS.intersection(words_of(name))):
            yield Identity(name, (name,), False)
    unframed = [
        column.name
        for column in outer
        if column.role in (Role.IDENTIFIER, Role.TEXT, Role.ARRAY, Role.MAP) or column.open or column.name == key
    ]
    if named := next(iter(ids), time):
        yield Identity(named, tuple(dict.fromkeys([*ids, *unframed]))[:_MOST_TEXTS], True)


def _is_an_id(name: str, columns: Sequence[Column]) -> bool:
    role = next(column.role for column in columns if column.name == name)
    return role is Role.IDENTIFIER or words_of(name)[-1] == "id"


def never_repeats(fingerprints: np.ndarray, has_id: bool) -> bool:
    """Whether training's records, by these hashes, are enough to show that. With no id, one repeat may be chance."""
    known = fingerprints[fingerprints != NO_HASH]
    return len(known) >= _LEAST_RECORDS and len(known) - len(np.unique(known)) <= has_id * _STRAY_REPEATS * len(known)
