"""Judge a batch of messages, and publish all that comes of it: records, events and state."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec
from confluent_kafka import Message

from dqwatch.monitor.core.router import Arrivals, Routed
from dqwatch.monitor.incidents.events import AlertEvent, OffsetGap
from dqwatch.monitor.kafka.client.messages import headers_of, with_schema_prefixes
from dqwatch.monitor.kafka.client.publisher import NOW, Commit, Compression, Outgoing, Publisher
from dqwatch.monitor.kafka.job import Job
from dqwatch.monitor.kafka.offsets import address_of
from dqwatch.monitor.kafka.outputs.claims import claim
from dqwatch.monitor.kafka.outputs.provisioning import Provisioner
from dqwatch.monitor.kafka.state_store import IncidentLeader, StateEntry, gap_entry, window_entry

_FRAMING_BYTES = 100  # of a record batch with one record, and some to spare


class Sink:
    """After any failure it is spent, and the batch is for a new one."""

    def __init__(self, job: Job, instance: str, compression: Compression, first: bool) -> None:
        """The `first` of a process makes the checks. A setting that changes later must not stop a running stream."""
        self.job, self._processor = job, job.processor
        self.layout = Provisioner(job.cluster, job.topics, not job.observe_only, job.allowed_settings).prepare(first)
        if first and not job.observe_only:
            claim(job.cluster, job.topics, job.group, job.take_over)
        transactional_id = f"{job.group}.{instance}" if job.exactly_once else None
        self._publisher = Publisher(job.cluster, transactional_id, self.layout.size_limit, compression)
        self._leader: IncidentLeader | None = None
        self._partition = 0
        job.processor.forget()

    def hold(self, partitions: set[int]) -> None:
        """The instance that holds partition 0 tracks the incidents of all."""
        job, self._partition = self.job, min(partitions, default=self._partition)
        if self._leader and 0 not in partitions:
            self._leader.close()
            self._leader = None
        elif 0 in partitions and not self._leader:
            self._leader = IncidentLeader(job)
        job.processor.metrics.follow(self._leader.tracker if self._leader else None)

    def pass_on(
        self, messages: Sequence[Message], commit: Commit | None, gaps: Sequence[OffsetGap] = (), closing: bool = False
    ) -> None:
        processor, group, now = self._processor, self.job.group, time.time()
        values, (headers, bad_headers) = [*map(Message.value, messages)], headers_of(messages)
        bodies = with_schema_prefixes(values, headers) if processor.reads_schema_ids else values
        arrivals = Arrivals(
            bodies,
            lambda at: address_of(messages[at]),
            lambda at: self.layout.size_limit - _overhead(messages[at].key(), headers[at]),
            lambda at: max(messages[at].timestamp()[1], 0) / 1000,
            bad_headers,
        )
        step = processor.step(arrivals, now, closing)
        events, entries = self._leader.advance(processor.model, now) if self._leader else ([], [])
        entries += [window_entry(group, self._partition, window) for window in step.windows]
        entries += [gap_entry(group, gap) for gap in gaps]
        if messages or entries or (commit and commit.moved):
            with processor.metrics.timing("publish"):
                records = self._records(messages, values, bodies, headers, step.routed) if step.routed else ()
                self._publisher.publish(chain(records, self._news(events, entries)), commit)
        processor.metrics.lost.inc(sum(gap.missing for gap in gaps))
        processor.count(step, events, now)

    def _records(
        self, messages: Sequence[Message], values: list[Any], bodies: list[Any], headers: list[Any], routed: Routed
    ) -> Iterable[Outgoing]:
        if self.job.observe_only:
            return ()
        topics = [self.job.topics.repaired] * len(messages)
        for at, rewrite in routed.outcomes.items():
            if values[at] is not None:  # less the frame that a header had lent it
                values[at] = rewrite.value[len(bodies[at]) - len(values[at]) :]
            headers[at] = [*(headers[at] or ()), *rewrite.headers]
            if rewrite.quarantined:
                topics[at] = self.job.topics.quarantine
        keys, partitions, times = (map(part, messages) for part in (Message.key, Message.partition, Message.timestamp))
        return zip(topics, values, keys, partitions, times, headers)

    def _news(self, events: list[AlertEvent], entries: list[StateEntry]) -> Iterator[Outgoing]:
        topics = self.job.topics
        yield from ((topics.alerts, msgspec.json.encode(one), one.incident.encode(), 0, NOW, None) for one in events)
        yield from ((topics.state, state, key, 0, NOW, None) for key, state in entries)


def _overhead(key: bytes | None, headers: list[tuple[str, bytes | None]] | None) -> int:
    """The bytes that a message takes beside its value."""
    named = sum(len(name.encode()) + len(value or b"") + 10 for name, value in headers) if headers else 0
    return _FRAMING_BYTES + len(key or b"") + named
