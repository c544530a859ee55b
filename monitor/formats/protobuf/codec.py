"""Protobuf messages, behind the indexes that say which type of their schema's file they are."""

from collections.abc import Mapping, Sequence
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401 (registers the files that need no reference)
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError, Message

from dqwatch.monitor.formats.batch import MAX_DEPTH, Unreadable, UnreadableReason
from dqwatch.monitor.formats.codec import Root
from dqwatch.monitor.formats.paths import Paths
from dqwatch.monitor.formats.protobuf.editing import ProtobufRecord
from dqwatch.monitor.formats.protobuf.values import Convert, fields_reader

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
                self._types[prefix] = message_factory.GetMessageClass(descriptor), fields_reader(descriptor)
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

    def open(self, body: bytes, root: Root, paths: Paths) -> ProtobufRecord:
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
