"""A broker inside this process: librdkafka's mock cluster.

It speaks the real protocol, but keeps only 5 MiB a partition, and its transactions hide nothing and commit no offsets.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Producer


@contextmanager
def embedded_broker(*topics: str) -> Iterator[str]:
    """Yields its address on loopback. Each topic has four partitions."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = host.list_topics(timeout=10).brokers.values()
    for topic in topics:
        host.list_topics(topic, timeout=10)
    try:
        yield f"{broker.host}:{broker.port}"
    finally:
        host.close()
