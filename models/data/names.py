"""What a column's name says about its values."""

import re

from dqwatch.models.data.calendar import CALENDAR_RANGES
from dqwatch.models.data.columns import words_of

_KEY_WORDS = {"id", "uuid", "guid", "key", "email", "mail", "phone", "ssn", "iban", "token", "ip"}
_TIME_WORDS = {"ts", "time", "timestamp", "datetime", "date", "at", "epoch", "created", "updated", "modified"}
_ID_WORDS = {"id", "uid", "pk", "fk", "key", "ref", "sku", "zip", "zipcode", "postcode", "ean", "isbn", "upc"}
_TYPE_WORDS = {"type", "kind", "event", "activity", "action", "operation", "schema"}
_NUMBERING_WORDS = {"no", "nr", "num", "number"}
_ENTITIES = {
    *("account", "client", "customer", "employee", "member", "patient", "seller", "tenant", "user", "vendor"),
    *("card", "invoice", "order", "serial", "session", "ticket", "transaction"),
    *("article", "device", "item", "merchant", "product", "sensor", "shop", "station", "store", "supplier"),
}
_RATE_WORDS = {"per", "a", "an", "each", "every"}
_QUANTITY_WORDS = {
    *("age", "amount", "count", "duration", "n", "num", "number", "rate", "sum", "tenure", "total"),
    *("avg", "average", "max", "mean", "min", "by", "in", "last", "next", "past", "this"),
}


def names_a_key(name: str) -> bool:
    """Whether it ends in a word such as `id`, `email` or `token`, whose values tend to be unique to a record."""
    return words_of(name)[-1] in _KEY_WORDS


def names_a_time(name: str) -> bool:
    """Whether any of its words is one such as `ts`, `date` or `at`, so that its numbers may be epoch times."""
    return not _TIME_WORDS.isdisjoint(words_of(name))


def names_a_type(name: str) -> bool:
    """Whether it may say what kind of record this is: `type`, `event_name`, `activity`, or `type.id`."""
    return not _TYPE_WORDS.isdisjoint(words_of(name.replace(".", "_")))


def names_an_id(name: str) -> bool:
    """Whether it names an entity's id: `CustomerID`, `id_store`, `userid`, `order_no`, or just `customer`."""
    words = words_of(name)
    if len(words) == 1 and words[0].removesuffix("id") in _ENTITIES:
        return True
    numbering = words[-1] in _NUMBERING_WORDS and not _ENTITIES.isdisjoint(words[-2:-1])
    return numbering or words[-1] in _ID_WORDS or words[0] == "id"


def names_a_code(name: str) -> bool:
    """Whether its numbers stand for things, so that their size means nothing."""
    return names_an_id(name) or words_of(name)[-1] == "code"


def calendar_part_in(name: str, slow: bool) -> str | None:
    """The part of a date that `order_month` or `day_of_week` holds, and `doses_per_day` does not.

    `sales_month` or `last_day` may be either, and is a date only where its values are `slow` to change.
    """
    *others, last = re.sub(r"_(number|num|no|nr|of_[a-z]+)$", "", "_".join(words_of(name))).split("_")
    if last not in CALENDAR_RANGES or not _RATE_WORDS.isdisjoint(others[-1:]) or "per" in others:
        return None
    counted = any(word in _QUANTITY_WORDS or re.search("[^su]s$", word) for word in others)
    return last if slow or last == "year" or not counted else None
