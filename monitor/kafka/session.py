"""One connection's worth of consuming: from joining the group until told to stop, or until Kafka fails."""

import logging
import time
from collections.abc import Callable
from threading import Event as Signal

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from dqwatch.monitor.http_server import Health
from dqwatch.monitor.kafka.outlet import Outlet
from dqwatch.monitor.kafka.pace import Pace
from dqwatch.monitor.kafka.progress import Progress, source_of
from dqwatch.monitor.kafka.publisher import Commit

_HOLD_SECONDS = 0.05
_CONSUMER_DEFAULTS = {
    "auto.offset.reset": "earliest",
    "session.timeout.ms": 15_000,
    "heartbeat.interval.ms": 1000,
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 10,
    "topic.metadata.refresh.interval.ms": 30_000,
    "isolation.level": "read_committed",
    "queued.max.messages.kbytes": 32 * 1024,
}
_log = logging.getLogger("dqwatch")


class Session:
    def __init__(self, outlet: Outlet, pace: Pace, health: Health) -> None:
        self.job, self.health = outlet.job, health
        self._outlet, self._pace = outlet, pace
        fixed = {"group.id": self.job.group, "enable.auto.commit": False, "enable.partition.eof": True}
        self._consumer = self.job.cluster.client(Consumer, _CONSUMER_DEFAULTS, fixed)
        self._progress = Progress(self._consumer, self.job.topics.source)
        self._pending: list[Message] = []
        self._pending_size = 0
        self._ends: dict[int, int] = {}  # of the partitions that were read to their end
        self._owned: set[int] = set()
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
            self._outlet.hold(set())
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
        if max(partitions, default=0) >= self._outlet.layout.partitions:
            raise KafkaException(KafkaError(KafkaError._UNKNOWN_PARTITION, "the topic has gained partitions"))
        self._owned |= partitions
        self._outlet.hold(self._owned)
        self.health.ready = True
        _log.info("reading partitions %s of %s", sorted(self._owned), self.job.topics.source)

    def _revoked(self, partitions: set[int]) -> None:
        self._commit(closing=True)
        self._owned -= partitions
        self._progress.release(partitions)
        self._outlet.hold(self._owned)

    def _lost(self, _: set[int]) -> None:
        raise KafkaException(KafkaError(KafkaError._ASSIGNMENT_LOST, "the group has taken this instance's partitions"))

    def _collect(self) -> None:
        """One message at a time: a batched read could return records of partitions revoked while it ran."""
        poll, deadline = self._consumer.poll, None
        pending, most_records, most_size = self._pending, self._pace.records, self._pace.size
        while len(pending) < most_records and self._pending_size < most_size:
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
                end = source_of(message)
                self._ends[end.partition] = end.offset
            else:
                pending.append(message)
                self._pending_size += len(message)
            if deadline is None:
                deadline = time.monotonic() + _HOLD_SECONDS
            elif not len(pending) % 256 and time.monotonic() > deadline:
                return

    def _commit(self, closing: bool = False) -> None:
        messages, size, ends, began = [*self._pending], self._pending_size, self._ends, time.monotonic()
        self._pending.clear()
        self._pending_size, self._ends = 0, {}
        moved, gaps = self._progress.advance(messages, ends)
        # Only a transaction with offsets is refused to an instance that has lost its partitions.
        if offsets := self._progress.offsets():
            self._outlet.pass_on(messages, Commit(self._consumer, offsets, moved), gaps, closing)
        self._pace.took(len(messages), size, time.monotonic() - began)
        self.job.watch.metrics.lag.set(self._progress.lag())
