"""Read a range of a topic once, for training. It joins no group and commits nothing."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from dqwatch.models.errors import InputError, OutsideError
from dqwatch.models.history.faults import Timeline
from dqwatch.models.stream.hashing import hash_keys
from dqwatch.monitor.kafka.client.cluster import Cluster, error_of
from dqwatch.monitor.kafka.client.messages import headers_of, times_of, with_schema_prefixes

# Set by hand: how long the broker may say nothing, and how often that is looked at.
_PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.5
_FETCH_WAIT_MS = 50  # set by hand, at a tenth of librdkafka's default, as each round waits for its last fetch
_FETCH_BACKOFF_MS = "10"  # set by hand; librdkafka's default would pause for a second whenever its queue is full
# A round is held in memory to be sorted, so it starts small and grows while its bytes allow. All are set by hand.
_FIRST_ROUND = 500  # offsets
_LARGEST_ROUND = 50_000
_ROUND_GROWTH = 4
_ROUND_BYTES = 32 * 2**20
_SPARSE_OFFSETS = 10  # for each message: with more, as after compaction, rounds may grow past the largest
_BODIES_AT_ONCE = 5000

Ranges = dict[int, range]  # offsets by partition


@dataclass(frozen=True)
class Bounds:
    """From `start` up to but not including `end`, each an offset or a time; and of those, the `latest` so many."""

    start: str | None = None
    end: str | None = None
    latest: int | None = None


def read_range(
    cluster: Cluster, topic: str, bounds: Bounds, schema_ids: bool = False
) -> Iterator[tuple[list[bytes | None], Timeline]]:
    """Bodies in about the order they came: each round takes the same share of every partition, and sorts it by time.

    Each list of bodies comes with their messages' times, keys and partitions. With `schema_ids`, a schema id that
    came in a header is put before its body.
    """
    partitions = cluster.partitions(cluster.admin(), topic)
    defaults = {
        "group.id": f"dqwatch.{topic}",
        "isolation.level": "read_committed",
        "fetch.wait.max.ms": _FETCH_WAIT_MS,
    }
    defaults |= {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": _FETCH_BACKOFF_MS}
    consumer = cluster.client(Consumer, defaults, {"enable.auto.commit": False, "enable.partition.eof": True})
    try:
        left = {partition: _range(consumer, topic, partition, bounds) for partition in range(partitions)}
        if bounds.latest:
            left = _split(left, sum(map(len, left.values())) - bounds.latest)[1]
        wanted = _FIRST_ROUND
        while any(left.values()):
            now, left = _split(left, wanted)
            messages = sorted(_messages(consumer, topic, now), key=lambda message: message.timestamp()[1])
            for start in range(0, len(messages), _BODIES_AT_ONCE):
                some = messages[start : start + _BODIES_AT_ONCE]
                bodies = with_schema_prefixes([*map(Message.value, some)], headers_of(some)[0] if schema_ids else ())
                yield bodies, _timeline(some)
            most = max(_LARGEST_ROUND, _ROUND_GROWTH * wanted if len(messages) < wanted / _SPARSE_OFFSETS else 0)
            wanted = max(min(wanted * _ROUND_BYTES // (sum(map(len, messages)) + 1), _ROUND_GROWTH * wanted, most), 1)
    except KafkaException as exception:
        raise OutsideError(f"cannot read topic {topic!r}: {error_of(exception).str()}") from exception
    finally:
        consumer.close()


def _timeline(messages: list[Message]) -> Timeline:
    times = times_of(messages)
    keys = hash_keys([*map(Message.key, messages)])
    partitions = np.array([*map(Message.partition, messages)])
    return Timeline(np.arange(len(messages)), times, produced=times, keys=keys, partitions=partitions)


def _split(ranges: Ranges, count: int) -> tuple[Ranges, Ranges]:
    """About `count` offsets from the front, and the rest."""
    total = max(sum(map(len, ranges.values())), 1)
    cuts = {partition: -(-len(offsets) * max(count, 0) // total) for partition, offsets in ranges.items()}
    return {at: ranges[at][:cut] for at, cut in cuts.items()}, {at: ranges[at][cut:] for at, cut in cuts.items()}


def _range(consumer: Consumer, topic: str, partition: int, bounds: Bounds) -> range:
    low, high = consumer.get_watermark_offsets(TopicPartition(topic, partition), _PATIENCE_SECONDS)
    first = max(low, _offset(consumer, topic, partition, bounds.start, high)) if bounds.start else low
    return range(first, min(high, _offset(consumer, topic, partition, bounds.end, high)) if bounds.end else high)


def _offset(consumer: Consumer, topic: str, partition: int, bound: str, high: int) -> int:
    if bound.isdecimal():
        return int(bound)
    try:
        moment = datetime.fromisoformat(bound)
    except ValueError:
        raise InputError(f"{bound!r} is neither an offset nor an ISO 8601 time") from None
    milliseconds = max(int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000), 0)
    (found,) = consumer.offsets_for_times([TopicPartition(topic, partition, milliseconds)], _PATIENCE_SECONDS)
    return found.offset if found.offset >= 0 else high


def _messages(consumer: Consumer, topic: str, ranges: Ranges) -> Iterator[Message]:
    ends = {partition: offsets.stop for partition, offsets in ranges.items() if offsets}
    consumer.assign([TopicPartition(topic, partition, ranges[partition].start) for partition in ends])
    heard_at = time.monotonic()
    while ends:
        message = consumer.poll(_POLL_SECONDS)
        if message is None:
            if time.monotonic() - heard_at > _PATIENCE_SECONDS:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "the broker has stopped answering"))
            continue
        error = message.error()
        partition = message.partition() or 0
        heard_at = time.monotonic()
        if error and error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
        if not error and (message.offset() or 0) < ends.get(partition, 0):
            yield message
        elif ends.pop(partition, None) is not None:
            consumer.incremental_unassign([TopicPartition(topic, partition)])
