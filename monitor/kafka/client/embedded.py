"""A broker inside this process: librdkafka's mock cluster.

It speaks the real protocol, but keeps only 5 MiB a partition, and its transactions hide nothing and commit no offsets.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Producer

_START_SECONDS = 10  # set by hand, with room for a busy machine


@contextmanager
def embedded_broker(*topics: str) -> Iterator[str]:
    """Run a broker with these topics, of four partitions each, and yield its address on loopback."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = host.list_topics(timeout=_START_SECONDS).brokers.values()
    for topic in topics:
        host.list_topics(topic, timeout=_START_SECONDS)
    try:
        yield f"{broker.host}:{broker.port}"
    finally:
        host.close()
