"""One connection's worth of consuming: from joining the group until told to stop, or until Kafka fails."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from threading import Event as Signal
from typing import cast

import msgspec
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from dqwatch.monitor.incidents.events import Event
from dqwatch.monitor.incidents.tracker import Tracker
from dqwatch.monitor.kafka.cluster import Cluster
from dqwatch.monitor.kafka.ledger import Entry, Leader, window_entry
from dqwatch.monitor.kafka.publisher import TRANSACTION_SECONDS, Publisher
from dqwatch.monitor.kafka.topics import Layout, Topics, prepare
from dqwatch.monitor.metrics import Metrics
from dqwatch.monitor.relay import Relay, Relayed
from dqwatch.monitor.status_server import Health
from dqwatch.monitor.windows import Source, Windows

_HOLD_SECONDS = 0.05
_MOST_RECORDS = 16_384
_MOST_BYTES = 16 * 2**20
_FRAMING_BYTES = 200  # of a record batch with one record, and some to spare
_CONSUMER_DEFAULTS = {
    "auto.offset.reset": "earliest",
    "session.timeout.ms": 15_000,
    "heartbeat.interval.ms": 1000,
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 10,
    "topic.metadata.refresh.interval.ms": 30_000,
    "isolation.level": "read_committed",
}
_log = logging.getLogger("dqwatch")


@dataclass(frozen=True)
class Job:
    cluster: Cluster
    topics: Topics
    group: str
    relay: Relay
    exactly_once: bool = True
    observe_only: bool = False
    window_size: int = 1000
    window_seconds: float = 10.0
    resolve_seconds: float = 5.0


class Session:
    def __init__(self, job: Job, instance: str, metrics: Metrics, health: Health) -> None:
        self.job, self.metrics, self.health = job, metrics, health
        self._layout: Layout = prepare(job.cluster, job.topics, not job.observe_only)
        transactional_id = f"{job.group}.{instance}" if job.exactly_once else None
        self._publisher = Publisher(job.cluster, transactional_id, self._layout.size_limit)
        fixed = {"group.id": job.group, "enable.auto.commit": False}
        self._consumer = job.cluster.client(Consumer, _CONSUMER_DEFAULTS, fixed)
        self._windows = Windows(job.relay.model.names, job.window_size, job.window_seconds)
        self._pending: list[Message] = []
        self._owned: set[int] = set()
        self._offsets: dict[int, int] = {}  # the next to process, by partition
        self._leader: Leader | None = None
        self._failure: BaseException | None = None

    def run(self, stop: Signal) -> None:
        """Whatever is not committed when this raises is read again by the next session."""
        self._consumer.subscribe(
            [self.job.topics.source],
            on_assign=self._guarded(self._assigned),
            on_revoke=self._guarded(self._revoked),
            on_lost=self._guarded(self._lost),
        )
        try:
            while not stop.is_set():
                self.health.beat()
                self._collect()
                self._commit()
            self._commit(closing=True)
        finally:
            self.health.ready = False
            self._failure = self._failure or InterruptedError()
            self._resign()
            self._consumer.close()

    def _guarded(self, callback: Callable[[set[int]], None]) -> Callable[[Consumer, list[TopicPartition]], None]:
        """librdkafka must finish its rebalance whatever happens here, and nothing is committed after a failure."""

        def call(_: Consumer, partitions: list[TopicPartition]) -> None:
            try:
                if self._failure is None:
                    callback({partition.partition for partition in partitions})
            except BaseException as failure:
                self._failure = failure

        return call

    def _assigned(self, partitions: set[int]) -> None:
        job = self.job
        if max(partitions, default=0) >= self._layout.partitions:
            raise KafkaException(KafkaError(KafkaError._UNKNOWN_PARTITION, "the topic has gained partitions"))
        self._owned |= partitions
        if 0 in partitions:
            tracker = Tracker.of(job.relay.model, job.topics.source, job.resolve_seconds)
            self._leader = Leader(job.cluster, job.topics.state, job.group, tracker)
        self.health.ready = True
        _log.info("reading partitions %s of %s", sorted(self._owned), job.topics.source)

    def _revoked(self, partitions: set[int]) -> None:
        self._commit(closing=True)
        self._owned -= partitions
        self._offsets = {partition: at for partition, at in self._offsets.items() if partition in self._owned}
        if 0 in partitions:
            self._resign()

    def _lost(self, _: set[int]) -> None:
        raise KafkaException(KafkaError(KafkaError._ASSIGNMENT_LOST, "the group has taken this instance's partitions"))

    def _resign(self) -> None:
        if self._leader:
            self._leader.close()
        self._leader = None
        self.metrics.show_incidents([])

    def _collect(self) -> None:
        """One message at a time: a batched read could return records of partitions revoked while it ran."""
        poll, deadline, size = self._consumer.poll, None, 0
        while len(self._pending) < _MOST_RECORDS and size < _MOST_BYTES:
            message = poll(0)
            if message is None:
                wait = _HOLD_SECONDS if deadline is None else deadline - time.monotonic()
                message = poll(wait) if wait > 0 and self._failure is None else None
            if self._failure:
                raise self._failure
            if message is None:
                return
            if error := message.error():
                if error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                continue
            self._pending.append(message)
            size += len(message)
            if deadline is None:
                deadline = time.monotonic() + _HOLD_SECONDS
            elif not len(self._pending) % 256 and time.monotonic() > deadline:
                return

    def _commit(self, closing: bool = False) -> None:
        job, messages, now = self.job, self._pending, time.time()
        self._pending = []
        relayed, windows = None, self._windows.expire(now)
        if messages:
            relayed = job.relay.relay(
                [message.value() for message in messages],
                lambda at: _source(messages[at]),
                lambda at: self._layout.size_limit - _overhead(messages[at]),
            )
            judged = relayed.judged
            windows += self._windows.add(relayed.verdicts, lambda position: _source(messages[judged[position]]), now)
        windows += self._windows.close(now) if closing else []
        events, entries = self._leader.advance(now) if self._leader else ([], [])
        entries += [window_entry(job.group, min(self._owned), window) for window in windows]
        if relayed or entries:
            self._publisher.publish(
                lambda: self._write(messages, relayed, events, entries), self._offsets_after(messages), self._consumer
            )
        if relayed:
            self.metrics.count_records(relayed, now)
        self.metrics.count_windows(windows)
        if self._leader:
            self.metrics.show_incidents(self._leader.tracker.open)
        for event in events:
            _log.warning("incident %s %s: %s", event.incident, event.status, event.cause)

    def _offsets_after(self, messages: list[Message]) -> list[TopicPartition]:
        source = self.job.topics.source
        for last in map(_source, {message.partition(): message for message in messages}.values()):
            self._offsets[last.partition] = last.offset + 1
        if self._leader and not self._offsets:
            # Only a transaction with offsets is refused to a deposed leader.
            known = self._consumer.committed([TopicPartition(source, 0)], TRANSACTION_SECONDS)
            self._offsets = {at.partition: at.offset for at in known if at.offset >= 0}
        return [TopicPartition(source, partition, offset) for partition, offset in self._offsets.items()]

    def _write(
        self, messages: list[Message], relayed: Relayed | None, events: list[Event], entries: list[Entry]
    ) -> None:
        topics, send = self.job.topics, self._publisher.send
        if relayed and not self.job.observe_only:
            for at, message in enumerate(messages):
                topic, value, headers = topics.repaired, message.value(), message.headers()
                if rewrite := relayed.rewrites.get(at):
                    topic = topics.quarantine if rewrite.quarantined else topic
                    value, headers = rewrite.value, [*(headers or ()), *rewrite.headers]
                send(
                    topic, value, message.key(), message.partition(), timestamp=message.timestamp()[1], headers=headers
                )
        for event in events:
            send(topics.alerts, msgspec.json.encode(event), event.incident.encode(), 0)
        for key, state in entries:
            send(topics.state, state, key, 0)


def headers_of(message: Message) -> list[tuple[str, bytes | None]]:
    return cast(list[tuple[str, bytes | None]], message.headers() or [])


def _source(message: Message) -> Source:
    return Source(message.partition() or 0, message.offset() or 0)


def _overhead(message: Message) -> int:
    """The bytes that a message takes beside its value."""
    headers = sum(len(name.encode()) + len(value or b"") + 10 for name, value in headers_of(message))
    return _FRAMING_BYTES + len(message.key() or b"") + headers
