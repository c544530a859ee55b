"""How far each partition is processed, and whether anything was skipped on the way."""

from collections.abc import Sequence

from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from dqwatch.monitor.core.origins import RecordAddress
from dqwatch.monitor.incidents.events import OffsetGap
from dqwatch.monitor.kafka.client.publisher import TRANSACTION_SECONDS


def address_of(message: Message) -> RecordAddress:
    """A consumed message's partition and offset."""
    return RecordAddress(message.partition() or 0, message.offset() or 0)


class OffsetTracker:
    """The next offset to read in each of this instance's partitions."""

    def __init__(self, consumer: Consumer, topic: str) -> None:
        self._consumer = consumer
        self._topic = topic
        self._next: dict[int, int] = {}

    def offsets(self) -> list[TopicPartition]:
        """What to commit: the next offset of every partition seen so far, whether or not it has moved."""
        return [TopicPartition(self._topic, partition, offset) for partition, offset in self._next.items()]

    def release(self, partitions: set[int]) -> None:
        """Forget partitions that go to another instance, so that their offsets are committed no more."""
        self._next = {partition: offset for partition, offset in self._next.items() if partition not in partitions}

    def lag(self) -> int:
        """The offsets yet to process in these partitions, as of the latest fetch."""
        return sum(max(self._watermarks(partition)[1] - offset, 0) for partition, offset in self._next.items())

    def caught_up(self) -> list[int]:
        """The partitions that are read to their end, as of the latest fetch."""
        return [partition for partition, offset in self._next.items() if 0 <= self._watermarks(partition)[1] <= offset]

    def advance(self, messages: Sequence[Message], ends: dict[int, int]) -> tuple[bool, list[OffsetGap]]:
        """Move past a batch. Returns whether any offset has moved, and what was skipped.

        The `ends` of partitions count as progress too. Else a transaction's marker, or a partition that was
        never written to, would look like a gap once retention has passed it.
        """
        partitions = [*map(Message.partition, messages)]
        firsts = {p: address_of(m).offset for p, m in dict(zip(partitions[::-1], messages[::-1])).items()}
        lasts = {p: address_of(m).offset + 1 for p, m in dict(zip(partitions, messages)).items()}
        touched = [partition for partition in {*lasts, *ends} if partition is not None]
        before = self._committed([p for p in touched if p not in self._next]) | self._next
        gaps = []
        for partition in touched:
            places = [found[partition] for found in (firsts, lasts, ends) if partition in found]
            self._next[partition] = max(places)
            if partition in before and (gap := self._gap(partition, before[partition], min(places), messages)):
                gaps.append(gap)
        return any(self._next[partition] != before.get(partition) for partition in touched), gaps

    def _gap(self, partition: int, expected: int, first: int, messages: Sequence[Message]) -> OffsetGap | None:
        if first < expected:
            return OffsetGap(RecordAddress(partition, first), 0)
        earliest = self._watermarks(partition)[0]
        if earliest <= expected:
            return None
        end = max(min(earliest, self._next[partition]), first)
        seen = sum(source.partition == partition and source.offset < end for source in map(address_of, messages))
        return OffsetGap(RecordAddress(partition, expected), missing) if (missing := end - expected - seen) else None

    def _committed(self, partitions: list[int]) -> dict[int, int]:
        asked = [TopicPartition(self._topic, partition) for partition in partitions]
        found = self._consumer.committed(asked, TRANSACTION_SECONDS) if asked else []
        if error := next((one.error for one in found if one.error), None):
            raise KafkaException(error)
        return {one.partition: one.offset for one in found if one.offset >= 0}

    def _watermarks(self, partition: int) -> tuple[int, int]:
        """The earliest offset and the end, as of the latest fetch."""
        return self._consumer.get_watermark_offsets(TopicPartition(self._topic, partition), cached=True)
