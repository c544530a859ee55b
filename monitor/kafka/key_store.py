"""What is remembered of ids and keys, kept on the keys topic so that it moves with its partition.

Each table is a snapshot and then the rows that each batch has changed, in that batch's transaction. The messages are
numbered from 0 at each snapshot, and that number is in their key, so compaction clears the older ones away.
"""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec
import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition

from dqwatch.monitor.core.memory.stream_memory import Remembered, StreamMemory
from dqwatch.monitor.core.memory.table import RecentTable
from dqwatch.monitor.core.origins import Origins
from dqwatch.monitor.kafka.client.cluster import REQUEST_SECONDS
from dqwatch.monitor.kafka.client.publisher import NOW, Outgoing
from dqwatch.monitor.kafka.job import Job

# These are set by hand.
_BLOCK_BYTES = 200_000  # of rows in one message, well below any broker's limit
_MESSAGE_BYTES = 200  # that each message is counted for beside its rows
_LEAST_LOG_BYTES = 2**17  # a new snapshot is written once the changes are this much longer than it would be
_PATIENCE_SECONDS = 120  # with no progress, as behind the open transaction of an instance that has crashed
_POLL_SECONDS = 0.1
_MESSAGES_AT_ONCE = 1000
_CONSUMER_DEFAULTS = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10, "queued.max.messages.kbytes": 16 * 1024}


class KeyBlock(msgspec.Struct, tag="keys.2"):
    """Some rows of one table, as little-endian bytes. Block 0 begins a snapshot."""

    kind: Remembered
    signature: str  # of the model's use of the table
    number: int
    rows: bytes


decode_block = msgspec.msgpack.Decoder(KeyBlock).decode


@dataclass
class _Log:
    table: RecentTable
    blocks: int = 0  # since the last snapshot began; 0 if the next must begin one
    size: int = 0


class KeyStore:
    """One producer's logs. After a failure it is spent, as the memory is then ahead of what was committed."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._logs: dict[tuple[Remembered, int], _Log] = {}
        self._restored: set[int] = set()

    def keep_only(self, partitions: set[int]) -> None:
        """The others are read anew if they come back."""
        self._restored &= partitions
        self._logs = {place: log for place, log in self._logs.items() if place[1] in partitions}

    def restore(self, memory: StreamMemory, origins: Origins, caught_up: Iterable[int]) -> None:
        """Read what is stored for the partitions of a batch, and those at their end, unless it has been read.

        Once a partition has had a record or its end, the group has settled the last owner's transaction.
        """
        partitions, firsts = np.unique(origins.partitions, return_index=True)
        starts = dict.fromkeys(caught_up, math.inf) | dict(zip(partitions.tolist(), origins.offsets[firsts].tolist()))
        if not (wanted := starts.keys() - self._restored):
            return
        self._restored |= wanted
        for message in self._stored(wanted) if memory.signatures else ():
            if (message.key() or b"").startswith(f"{self._job.group}/".encode()):
                self._take(memory, message, starts[message.partition() or 0])
        for log in self._logs.values():
            log.table.unsaved = log.table.unsaved or []

    def _take(self, memory: StreamMemory, message: Message, start: float) -> None:
        """Rows from the offset `start` on are left out, as their records are about to be read again."""
        try:
            block = decode_block(message.value() or b"")
        except msgspec.DecodeError:  # of a newer release
            return
        place = block.kind, message.partition() or 0
        if block.number == 0:
            memory.tables.pop(place, None)
            self._logs.pop(place, None)
        if block.signature == memory.signatures.get(block.kind):
            table = memory.table(*place)
            rows = np.frombuffer(block.rows, table.rows.dtype)
            if len(rows := rows[rows["offset"] < start]):
                table.put(rows)
            log = self._logs.setdefault(place, _Log(table))
            log.blocks = block.number + 1
            log.size += len(block.rows) + _MESSAGE_BYTES

    def _stored(self, partitions: set[int]) -> Iterator[Message]:
        """Up to the very end, so that a transaction whose marker is still on its way is waited for."""
        job = self._job
        ends = self._ends(partitions)
        if not ends:
            return
        consumer = self._consumer("read_committed")
        try:
            consumer.assign([TopicPartition(job.topics.keys, partition, OFFSET_BEGINNING) for partition in ends])
            heard_at = time.monotonic()
            while ends:
                messages = consumer.consume(_MESSAGES_AT_ONCE, _POLL_SECONDS)
                heard_at = time.monotonic() if messages else heard_at
                if time.monotonic() - heard_at > _PATIENCE_SECONDS:
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"cannot read topic {job.topics.keys!r}"))
                for message in messages:
                    partition = message.partition() or 0
                    if not (error := message.error()):
                        yield message
                    elif error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    if (message.offset() or 0) >= ends.get(partition, 0):
                        ends.pop(partition, None)
        finally:
            consumer.close()

    def _ends(self, partitions: set[int]) -> dict[int, int]:
        consumer = self._consumer("read_uncommitted")
        try:
            places = (TopicPartition(self._job.topics.keys, partition) for partition in partitions)
            marks = {place.partition: consumer.get_watermark_offsets(place, REQUEST_SECONDS) for place in places}
        finally:
            consumer.close()
        return {partition: end for partition, (start, end) in marks.items() if end > start}

    def _consumer(self, isolation: str) -> Consumer:
        fixed = {"group.id": self._job.group, "enable.auto.commit": False, "enable.partition.eof": True}
        # These hold whatever the user has set for the source.
        own = {"isolation.level": isolation, "auto.offset.reset": "earliest"}
        return self._job.cluster.client(lambda settings: Consumer(settings | own), _CONSUMER_DEFAULTS, fixed)

    def changes(self, memory: StreamMemory) -> Iterator[Outgoing]:
        """The messages that save what the memory has gained since the last call."""
        for (kind, partition), table in memory.tables.items():
            log = self._logs.get((kind, partition))
            if log is None or log.table is not table:
                log = self._logs[kind, partition] = _Log(table)
            elif not table.unsaved:
                continue
            pieces, table.unsaved = table.unsaved or [], []
            if not log.blocks or log.size > 2 * table.rows.nbytes + _LEAST_LOG_BYTES:
                log.blocks = log.size = 0
                pieces = [table.rows]
            for rows in pieces:
                step = _BLOCK_BYTES // rows.itemsize
                for start in range(0, max(len(rows), 1), step):
                    block = KeyBlock(kind, memory.signatures[kind], log.blocks, rows[start : start + step].tobytes())
                    key = f"{self._job.group}/{kind}/{log.blocks}".encode()
                    yield self._job.topics.keys, msgspec.msgpack.encode(block), key, partition, NOW, None
                    log.blocks += 1
                    log.size += len(block.rows) + _MESSAGE_BYTES
