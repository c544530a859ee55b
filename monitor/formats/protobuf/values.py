"""Protobuf's values as Python's."""

from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message

from dqwatch.models.data.cells import text_of
from dqwatch.monitor.formats.typed import (
    decimal_of,
    moment,
    single,
)

Convert = Callable[[Any], Any]
TIMESTAMP = "google.protobuf.Timestamp"
DECIMAL = "confluent.type.Decimal"
_DATE = "google.type.Date"
_TIME_OF_DAY = "google.type.TimeOfDay"
WRAPPERS = "google/protobuf/wrappers.proto"


def is_map(field: FieldDescriptor) -> bool:
    """Whether it is a map, which its descriptor shows as a repeated entry of key and value."""
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def fields_reader(descriptor: Descriptor) -> Convert:
    """What turns a message into a dictionary. A field that cannot tell zero from absent is a value, and never null."""

    @cache  # on first use, as a type may hold itself
    def plan() -> list[tuple[str, bool, Convert | None]]:
        return [(field.name, field.has_presence, converter(field)) for field in descriptor.fields]

    def read(message: Message) -> dict[str, Any]:
        record: dict[str, Any] = {}
        for name, optional, convert in plan():
            if optional and not message.HasField(name):
                record[name] = None
            else:
                record[name] = convert(getattr(message, name)) if convert else getattr(message, name)
        return record

    return read


def converter(field: FieldDescriptor) -> Convert | None:
    """What turns a field's value into Python's; None where it is that already."""
    if is_map(field):
        item = converter(field.message_type.fields_by_name["value"]) or (lambda value: value)
        return lambda pairs: {text_of(key): item(pairs[key]) for key in sorted(pairs)}
    one = item_converter(field)
    return (lambda items: [*map(one, items)] if one else [*items]) if field.is_repeated else one


def item_converter(field: FieldDescriptor) -> Convert | None:
    """The same for one item of a field, which may be repeated."""
    if field.enum_type:
        names = {value.number: value.name for value in field.enum_type.values}
        return lambda number: names.get(number, str(number))
    if not (kind := field.message_type):
        return single if field.type == field.TYPE_FLOAT else None
    if kind.full_name == TIMESTAMP:
        return lambda time: moment(time.seconds * 10**6 + time.nanos // 1000)
    if kind.full_name == DECIMAL or is_variable_decimal(kind):
        return lambda decimal: decimal_of(decimal.value, decimal.scale)
    if kind.full_name == _DATE:
        return _date
    if kind.full_name == _TIME_OF_DAY:
        return lambda time: 3600 * time.hours + 60 * time.minutes + time.seconds + time.nanos / 1e9
    read = _reader_of(kind)
    return (lambda wrapper: read(wrapper)["value"]) if kind.file.name == WRAPPERS else read


def is_variable_decimal(kind: Descriptor) -> bool:
    """Whether it is Debezium's decimal, whose scale comes with each value."""
    parts = {field.name: field.type for field in kind.fields if not field.is_repeated}
    wanted = {"scale": FieldDescriptor.TYPE_INT32, "value": FieldDescriptor.TYPE_BYTES}
    return bool(kind.name == "VariableScaleDecimal" and parts == wanted)


def _date(date: Any) -> object:
    try:
        return datetime(date.year, date.month, date.day)
    except ValueError:
        return f"{date.year}-{date.month}-{date.day}"


_reader_of = cache(fields_reader)
