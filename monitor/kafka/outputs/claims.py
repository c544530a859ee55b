"""One consumer group writes to each repaired topic, as a second would double every record.

A group claims the topic with a message on the state topic. The earliest claim that stands is the one that holds.
"""

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from dqwatch.models.errors import LastingError
from dqwatch.monitor.kafka.client.cluster import REQUEST_SECONDS, Cluster
from dqwatch.monitor.kafka.topics import Topics

# Set by hand, far below librdkafka's defaults, as the start waits for this reader to reach the topic's end.
_CONSUMER_DEFAULTS = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}


class Claims:
    """The groups that claim one repaired topic, as `group` has read them from the state topic."""

    def __init__(self, repaired: str, group: str) -> None:
        self._repaired = repaired
        self._group = group
        self._prefix = f":claim/{repaired}/".encode()
        self.groups: dict[str, None] = {}  # the earliest first

    def key_of(self, group: str) -> bytes:
        """The key of a group's claim on the state topic. A tombstone with that key withdraws the claim."""
        return self._prefix + group.encode()

    def see(self, message: Message) -> None:
        """Take the next message of the state topic, whether or not it is a claim."""
        if (key := message.key() or b"").startswith(self._prefix):
            group = key.removeprefix(self._prefix).decode(errors="replace")
            if message.value() is None:
                self.groups.pop(group, None)
            else:
                self.groups.setdefault(group)

    def require_no_other(self) -> None:
        """Raise `LastingError` if the earliest claim that stands is another group's."""
        if (owner := next(iter(self.groups), self._group)) != self._group:
            raise LastingError(
                f"the group {owner!r} writes to topic {self._repaired!r}, and a second group would double its records: "
                f"use --group {owner}, or another --repaired-topic, or --take-over if that group is done"
            )


def read_claims(cluster: Cluster, topics: Topics, group: str) -> Claims:
    """Read the state topic to its end. Claims are in no transaction, so an open one need not be waited for."""
    fixed = {"group.id": group, "enable.auto.commit": False, "enable.partition.eof": True}
    uncommitted = {"isolation.level": "read_uncommitted"}  # also where the user has set it for the source
    consumer = cluster.client(lambda settings: Consumer(settings | uncommitted), _CONSUMER_DEFAULTS, fixed)
    claims = Claims(topics.repaired, group)
    try:
        consumer.assign([TopicPartition(topics.state, 0, OFFSET_BEGINNING)])
        while (message := consumer.poll(REQUEST_SECONDS)) is not None:  # a tombstone is falsy
            if (error := message.error()) and error.code() == KafkaError._PARTITION_EOF:
                return claims
            if error:
                raise KafkaException(error)
            claims.see(message)
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"cannot read topic {topics.state!r}"))
    finally:
        consumer.close()


def claim(cluster: Cluster, topics: Topics, group: str, take_over: bool) -> None:
    """Claim the repaired topic. Where it is another group's, `take_over` ousts that; else it raises `LastingError`."""
    claims = read_claims(cluster, topics, group)
    if not take_over:
        claims.require_no_other()
    ousted = [other for other in claims.groups if other != group]
    if group in claims.groups and not (take_over and ousted):
        return
    # Its own claim comes first, so that an ousted group never finds the topic unclaimed.
    _write(cluster, topics.state, {claims.key_of(group): b"{}"} | dict.fromkeys(map(claims.key_of, ousted)))
    try:
        read_claims(cluster, topics, group).require_no_other()
    except LastingError:  # two groups started at once
        _write(cluster, topics.state, {claims.key_of(group): None})
        raise


def _write(cluster: Cluster, topic: str, values: dict[bytes, bytes | None]) -> None:
    failures: list[KafkaError | None] = []
    producer = cluster.client(Producer, {"message.timeout.ms": REQUEST_SECONDS * 1000}, {"enable.idempotence": True})
    for key, value in values.items():
        producer.produce(topic, value, key, 0, on_delivery=lambda error, _: failures.append(error))
    producer.flush()
    if failure := next(filter(None, failures), None):
        raise KafkaException(failure)
