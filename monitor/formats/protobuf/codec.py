"""Protobuf messages, behind the indexes that say which type of their schema's file they are."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cache, partial
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401 (registers the files that need no reference)
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError, Message

from dqwatch.models.data.cells import text_of
from dqwatch.monitor.formats.batch import MAX_DEPTH, Unreadable, UnreadableReason
from dqwatch.monitor.formats.codec import Root
from dqwatch.monitor.formats.envelopes.connect_types import variable_decimal
from dqwatch.monitor.formats.paths import Paths
from dqwatch.monitor.formats.typed import (
    MOST_DIGITS,
    TypedRecord,
    decimal_of,
    moment,
    single,
    ticks_of,
    truth_of,
    twos_complement,
    unscaled,
)

Convert = Callable[[Any], Any]
_TIMESTAMP = "google.protobuf.Timestamp"
_DECIMAL = "confluent.type.Decimal"
_DATE = "google.type.Date"
_TIME_OF_DAY = "google.type.TimeOfDay"
_WRAPPERS = "google/protobuf/wrappers.proto"
_RENAMED = {"confluent/type/decimal.proto": "confluent/types/decimal.proto"}  # Java's name, and Python's


class ProtobufCodec:
    """The message types of one .proto file. Each body starts with Confluent's message indexes, which pick its type."""

    def __init__(self, file: bytes, references: Mapping[str, bytes]) -> None:
        """Takes serialised file descriptors; the references are by the name that they are imported as."""
        self._pool = descriptor_pool.DescriptorPool()
        self._references = references
        self._added: set[str] = set()
        self._file = self._add("dqwatch-root.proto", file)
        self._types: dict[bytes, tuple[type[Message], Convert]] = {}

    def _add(self, name: str, serialised: bytes) -> FileDescriptorProto:
        file = FileDescriptorProto.FromString(serialised)
        file.name = name
        self._added.add(name)
        for needed in (needed for needed in file.dependency if needed not in self._added):
            self._add(needed, self._references.get(needed) or built_in(needed))
        self._pool.Add(file)
        return file

    def _type_at(self, indexes: list[int]) -> Descriptor:
        names = [self._file.package]
        candidates = self._file.message_type
        for index in indexes:
            names.append(candidates[index].name)
            candidates = candidates[index].nested_type
        return self._pool.FindMessageTypeByName(".".join(filter(None, names)))

    def _parse(self, body: bytes) -> tuple[bytes, Message, Convert]:
        try:
            indexes, start = _indexes(body)
            if (prefix := body[:start]) not in self._types:
                descriptor = self._type_at(indexes)
                self._types[prefix] = message_factory.GetMessageClass(descriptor), _fields_reader(descriptor)
            kind, convert = self._types[prefix]
            return prefix, kind.FromString(body[start:]), convert
        except (IndexError, DecodeError) as error:
            raise Unreadable(UnreadableReason.INVALID_PROTOBUF) from error

    def decode(self, body: bytes) -> dict[str, Any]:
        """Enums become their names, and well-known types single values. Only a field with presence can be null."""
        _, message, convert = self._parse(body)
        return convert(message)

    def table(self, bodies: Sequence[bytes]) -> None:
        """Always None: Protobuf is read message by message."""
        return None

    def open(self, body: bytes, root: Root, paths: Paths) -> "ProtobufRecord":
        """A repair writes the whole message again, behind the same message indexes."""
        return ProtobufRecord(*self._parse(body)[:2], root)


def built_in(name: str) -> bytes:
    """The serialised descriptor of a file that needs no reference, such as Google's own. Raises KeyError for others."""
    try:
        return descriptor_pool.Default().FindFileByName(name).serialized_pb
    except KeyError:
        return descriptor_pool.Default().FindFileByName(_RENAMED.get(name, name)).serialized_pb


def _indexes(body: bytes) -> tuple[list[int], int]:
    """A count and that many numbers, as zigzag varints. A count of 0 stands for the file's first message."""
    numbers: list[int] = []
    at = 0
    while not numbers or len(numbers) <= numbers[0]:
        if body[at] < 128:
            number = body[at]
            at += 1
        else:  # the high bit says that a second byte follows
            number = body[at] - 128 + 128 * body[at + 1]
            at += 2
        if number % 2 or len(numbers) > MAX_DEPTH:
            raise IndexError
        numbers.append(number // 2)
    return numbers[1:] or [0], at


def _fields_reader(descriptor: Descriptor) -> Convert:
    """A field that cannot tell zero from absent is a value, and never null."""

    @cache  # on first use, as a type may hold itself
    def plan() -> list[tuple[str, bool, Convert | None]]:
        return [(field.name, field.has_presence, _converter(field)) for field in descriptor.fields]

    def read(message: Message) -> dict[str, Any]:
        record: dict[str, Any] = {}
        for name, optional, convert in plan():
            if optional and not message.HasField(name):
                record[name] = None
            else:
                record[name] = convert(getattr(message, name)) if convert else getattr(message, name)
        return record

    return read


def _converter(field: FieldDescriptor) -> Convert | None:
    if field.message_type and field.message_type.GetOptions().map_entry:
        item = _converter(field.message_type.fields_by_name["value"]) or (lambda value: value)
        return lambda pairs: [(key, item(pairs[key])) for key in sorted(pairs)]
    one = _item_converter(field)
    return (lambda items: [*map(one, items)] if one else [*items]) if field.is_repeated else one


def _item_converter(field: FieldDescriptor) -> Convert | None:
    if field.enum_type:
        names = {value.number: value.name for value in field.enum_type.values}
        return lambda number: names.get(number, str(number))
    if not (kind := field.message_type):
        return single if field.type == field.TYPE_FLOAT else None
    if kind.full_name == _TIMESTAMP:
        return lambda time: moment(time.seconds * 10**6 + time.nanos // 1000)
    if kind.full_name == _DECIMAL or _is_variable_decimal(kind):
        return lambda decimal: decimal_of(decimal.value, decimal.scale)
    if kind.full_name == _DATE:
        return _date
    if kind.full_name == _TIME_OF_DAY:
        return lambda time: 3600 * time.hours + 60 * time.minutes + time.seconds + time.nanos / 1e9
    read = _reader_of(kind)
    return (lambda wrapper: read(wrapper)["value"]) if kind.file.name == _WRAPPERS else read


def _is_variable_decimal(kind: Descriptor) -> bool:
    parts = {field.name: field.type for field in kind.fields if not field.is_repeated}
    wanted = {"scale": FieldDescriptor.TYPE_INT32, "value": FieldDescriptor.TYPE_BYTES}
    return bool(kind.name == "VariableScaleDecimal" and parts == wanted)


def _date(date: Any) -> object:
    try:
        return datetime(date.year, date.month, date.day)
    except ValueError:
        return f"{date.year}-{date.month}-{date.day}"


_reader_of = cache(_fields_reader)


class ProtobufRecord(TypedRecord):
    """One parsed message, which repairs change in place. Fields that the schema does not name are kept."""

    def __init__(self, prefix: bytes, message: Message, root: Root) -> None:
        self._prefix = prefix
        self._message = message
        self._root = root

    def _find(self, path: str) -> tuple[Message, FieldDescriptor]:
        message = self._message
        *parents, last = [*self._root, *path.split(".")]
        for name in parents:
            field = message.DESCRIPTOR.fields_by_name.get(name)
            if field is None or not field.message_type or field.is_repeated or not message.HasField(name):
                raise ValueError("the message has no such field")
            message = getattr(message, name)
        if (field := message.DESCRIPTOR.fields_by_name.get(last)) is None:
            raise ValueError("the message has no such field")
        return message, field

    def value(self, path: str) -> Any:
        """With the changes made so far. A field that tracks presence and is unset is None."""
        try:
            message, field = self._find(path)
        except ValueError:
            return None
        if field.has_presence and not message.HasField(field.name):
            return None
        convert = _converter(field)
        return convert(getattr(message, field.name)) if convert else getattr(message, field.name)

    def change(self, path: str, value: object, source: str | None) -> Callable[[], None]:
        """Refuses a repeated field, and one whose `oneof` has another field set. None clears the field."""
        message, field = self._find(path)
        rival = field.containing_oneof and message.WhichOneof(field.containing_oneof.name)
        if field.is_repeated or rival not in (None, field.name):
            raise ValueError("it would change more than one value")
        if value is None:
            if not field.has_presence or field.is_required:
                raise ValueError("the field cannot be null")
            return partial(message.ClearField, field.name)
        if not field.message_type:
            new = _scalar(field, value)
            type(message)(**{field.name: new})  # raises where it is out of range
            return partial(setattr, message, field.name, new)
        old = getattr(message, field.name)
        twin = self._find(source) if source else None
        new = type(old)()
        if twin and twin[1].message_type is field.message_type:
            new.CopyFrom(getattr(twin[0], twin[1].name))
        else:
            new = type(old)(**_parts(field.message_type, value, old))
        return partial(old.CopyFrom, new)

    def serialise(self) -> bytes:
        """The message indexes and the message, encoded anew, so that other bytes than a repair's may differ."""
        return self._prefix + self._message.SerializePartialToString()


def _scalar(field: FieldDescriptor, value: object) -> object:
    text = text_of(value) or ""
    if field.enum_type:
        if text not in field.enum_type.values_by_name:
            raise ValueError("no symbol of the enum")
        return field.enum_type.values_by_name[text].number
    if field.type == field.TYPE_BYTES:
        raise ValueError("no repair is written as bytes")
    if field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
        return float(text)
    if field.type in (field.TYPE_STRING, field.TYPE_BOOL):
        return text if field.type == field.TYPE_STRING else truth_of(value)
    return unscaled(value, 0)


def _parts(kind: Descriptor, value: object, old: Any) -> dict[str, object]:
    """The fields of a message that stands for one value."""
    if kind.full_name == _TIMESTAMP:
        return dict(zip(("seconds", "nanos"), divmod(ticks_of(value, 1), 10**9)))
    if kind.full_name == _DECIMAL and 0 <= old.scale < MOST_DIGITS:
        return {"value": twos_complement(unscaled(value, old.scale)), "scale": old.scale, "precision": old.precision}
    if _is_variable_decimal(kind):
        return dict(zip(("scale", "value"), variable_decimal(value, old.scale)))
    if kind.file.name == _WRAPPERS:
        return {"value": _scalar(kind.fields_by_name["value"], value)}
    raise ValueError("the field holds no single value")
