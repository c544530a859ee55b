"""One connection's worth of consuming: from joining the group until told to stop, or until Kafka fails."""

import logging
import time
from collections.abc import Callable
from functools import partial
from itertools import filterfalse, islice
from threading import Event as Signal
from threading import Thread

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from dqwatch.monitor.kafka.batch_sizer import BatchSizer
from dqwatch.monitor.kafka.client.cluster import error_of
from dqwatch.monitor.kafka.client.publisher import Commit
from dqwatch.monitor.kafka.offsets import OffsetTracker, address_of
from dqwatch.monitor.kafka.pacing import Pacing
from dqwatch.monitor.kafka.sink import Sink
from dqwatch.monitor.runtime.http_server import Health
from dqwatch.monitor.turns import waiting

_POLLS_AT_ONCE = 128  # between looks at the batch's bytes; set by hand, to spread their cost
_CLOSE_SECONDS = 10.0  # set by hand: ample to leave the group, and within the time that a stop may take
# The numbers are set by hand, below librdkafka's defaults: for less delay, and to see new partitions.
_CONSUMER_DEFAULTS = {
    "auto.offset.reset": "earliest",
    "fetch.queue.backoff.ms": 10,
    "topic.metadata.refresh.interval.ms": 30_000,
    "isolation.level": "read_committed",
}
# Set by hand, at a third of librdkafka's defaults, so that partitions move soon after a crash. With the newer group
# protocol, the broker sets these.
_CLASSIC_DEFAULTS = {"session.timeout.ms": 15_000, "heartbeat.interval.ms": 1000}
_log = logging.getLogger("dqwatch")


class ConsumerLoop:
    """Reads the source as a member of the group, and hands each batch to the sink with the offsets to commit."""

    def __init__(self, sink: Sink, batch_sizer: BatchSizer, health: Health) -> None:
        self.job = sink.job
        self.health = health
        self._sink = sink
        self._batch_sizer = batch_sizer
        fixed = {"group.id": self.job.group, "enable.auto.commit": False, "enable.partition.eof": True}
        classic = self.job.cluster.properties.get("group.protocol", "classic").lower() == "classic"
        defaults = _CONSUMER_DEFAULTS | (_CLASSIC_DEFAULTS if classic else {})
        allowance = self.job.allowance
        defaults["queued.max.messages.kbytes"] = allowance.read_ahead // 1024
        defaults["fetch.min.bytes"] = allowance.fetch_bytes
        defaults["fetch.wait.max.ms"] = allowance.fetch_wait_ms
        self._consumer = self.job.cluster.client(Consumer, defaults, fixed)
        self._pacing = Pacing(self.job.topics.source, self.job.traffic, self.job.processor.settings.window_seconds)
        self._offsets = OffsetTracker(self._consumer, self.job.topics.source)
        self._pending: list[Message] = []
        self._owned: set[int] = set()
        self._failure: BaseException | None = None

    def run(self, stop: Signal) -> None:
        """Consume until `stop` is set. Whatever is not committed when this raises is read again by the next loop."""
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
            self._sink.hold(set())
            self._leave()

    def _leave(self) -> None:
        """Close the consumer, or give it up: if a rebalance comes meanwhile, librdkafka may wait for ever."""

        def close() -> None:
            try:
                self._consumer.close()
            except KafkaException as exception:
                _log.warning("going on without the consumer, which could not close: %s", error_of(exception).str())

        closing = Thread(target=close, daemon=True)
        closing.start()
        closing.join(_CLOSE_SECONDS)
        if closing.is_alive():
            _log.warning("going on without the consumer, which has not closed within %g s", _CLOSE_SECONDS)

    def _guarded(self, callback: Callable[[set[int]], None]) -> Callable[[Consumer, list[TopicPartition]], None]:
        """Keep a rebalance callback's failure for later: librdkafka must finish its rebalance. No commit follows it."""

        def call(_: Consumer, partitions: list[TopicPartition]) -> None:
            try:
                if self._failure is None:
                    with waiting():
                        callback({partition.partition for partition in partitions})
            except BaseException as failure:
                self._failure = failure

        return call

    def _assigned(self, partitions: set[int]) -> None:
        if max(partitions, default=0) >= self._sink.layout.partitions:
            raise KafkaException(KafkaError(KafkaError._UNKNOWN_PARTITION, "the topic has gained partitions"))
        self._owned |= partitions
        self._sink.hold(self._owned)
        self._pacing.wake(time.monotonic())
        self.health.ready = True
        _log.info("reading partitions %s of %s", sorted(self._owned), self.job.topics.source)

    def _revoked(self, partitions: set[int]) -> None:
        self._commit(closing=True)
        self._owned -= partitions
        self._offsets.release(partitions)
        self._sink.hold(self._owned)

    def _lost(self, _: set[int]) -> None:
        raise KafkaException(KafkaError(KafkaError._ASSIGNMENT_LOST, "the group has taken this instance's partitions"))

    def _collect(self) -> None:
        """Wait for a first message, and gather more until the batch is full or due."""
        if (first := self._consumer.poll(self._pacing.sleep_seconds(time.monotonic()))) is not None:
            self._pending.append(first)
            deadline = self._pacing.deadline(time.monotonic())
            # Sleeping costs less than waking for each message. The end of a partition alone is nothing to wait on.
            if self._drain() and not all(map(Message.error, self._pending)):
                time.sleep(max(deadline - time.monotonic(), 0))
                self._drain()
        if self._failure:
            raise self._failure

    def _drain(self) -> bool:
        """Take the messages that have been fetched. Returns whether the batch has room for more.

        Each is pending as soon as it is polled: a batched read could hold some of a partition that was revoked.
        """
        fetched = iter(partial(self._consumer.poll, 0), None)
        pending = self._pending
        limits = self._batch_sizer
        with self.job.turn:
            size = sum(map(len, pending))
            while (before := len(pending)) < limits.records and size < limits.size and self._failure is None:
                pending.extend(islice(fetched, min(limits.records - before, _POLLS_AT_ONCE)))
                if len(pending) == before:
                    return True
                size += sum(map(len, pending[before:]))
        return False

    def _commit(self, closing: bool = False) -> None:
        errors = [*filter(Message.error, self._pending)]
        began = time.monotonic()
        messages = [*filterfalse(Message.error, self._pending)] if errors else [*self._pending]
        self._pending.clear()
        size = sum(map(len, messages))
        self._pacing.gathered(len(messages), size, began)
        ends = {}  # of the partitions that were read to their end
        for message in errors:
            if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            end = address_of(message)
            ends[end.partition] = end.offset
        moved, gaps = self._offsets.advance(messages, ends)
        # Only a transaction with offsets is refused to an instance that has lost its partitions.
        if offsets := self._offsets.offsets():
            self._sink.pass_on(
                messages, Commit(self._consumer, offsets, moved), gaps, closing, self._offsets.caught_up()
            )
        self._batch_sizer.took(len(messages), size, time.monotonic() - began)
        self.job.processor.metrics.lag.set(self._offsets.lag())
