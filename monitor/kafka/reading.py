"""Read a range of a topic once, for training. It joins no group and commits nothing."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from dqwatch.models.errors import InputError, OutsideError
from dqwatch.monitor.kafka.cluster import Cluster, error_of

_PATIENCE_SECONDS = 30
_BODIES_AT_ONCE = 5000
_BYTES_AT_ONCE = 16 * 2**20


def read_range(cluster: Cluster, topic: str, start: str | None, end: str | None) -> Iterator[list[bytes]]:
    """Bodies from `start` up to but not including `end`, each an offset or a time, a partition after another."""
    partitions = cluster.partitions(cluster.admin(), topic)
    defaults = {"group.id": f"dqwatch.{topic}", "isolation.level": "read_committed", "fetch.wait.max.ms": 50}
    fixed = {"enable.auto.commit": False, "enable.partition.eof": True}
    consumer = cluster.client(Consumer, defaults | {"auto.offset.reset": "earliest"}, fixed)
    try:
        for partition in range(partitions):
            low, high = consumer.get_watermark_offsets(TopicPartition(topic, partition), _PATIENCE_SECONDS)
            first = max(low, _offset(consumer, topic, partition, start, high)) if start else low
            last = min(high, _offset(consumer, topic, partition, end, high)) if end else high
            if first < last:
                consumer.assign([TopicPartition(topic, partition, first)])
                yield from _bodies(consumer, last)
    except KafkaException as exception:
        raise OutsideError(f"cannot read topic {topic!r}: {error_of(exception).str()}") from exception
    finally:
        consumer.close()


def _offset(consumer: Consumer, topic: str, partition: int, bound: str, high: int) -> int:
    if bound.isdigit():
        return int(bound)
    try:
        moment = datetime.fromisoformat(bound)
    except ValueError:
        raise InputError(f"{bound!r} is neither an offset nor an ISO 8601 time") from None
    milliseconds = max(int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000), 0)
    (found,) = consumer.offsets_for_times([TopicPartition(topic, partition, milliseconds)], _PATIENCE_SECONDS)
    return found.offset if found.offset >= 0 else high


def _bodies(consumer: Consumer, end: int) -> Iterator[list[bytes]]:
    bodies: list[bytes] = []
    size, heard_at = 0, time.monotonic()
    while True:
        message = consumer.poll(0.5)
        if message is None:
            if time.monotonic() - heard_at > _PATIENCE_SECONDS:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "the broker has stopped answering"))
            continue
        error = message.error()
        if error and error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
        if error or (message.offset() or 0) >= end:
            yield bodies
            return
        if (body := message.value()) is not None:
            bodies.append(body)
            size += len(body)
        if len(bodies) == _BODIES_AT_ONCE or size > _BYTES_AT_ONCE:
            yield bodies
            bodies, size = [], 0
        heard_at = time.monotonic()
