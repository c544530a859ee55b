"""Judge a batch of messages, and publish all that comes of it: records, events and state."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import msgspec
from confluent_kafka import Message

from dqwatch.monitor.core.outcomes import Outcome
from dqwatch.monitor.core.router import Arrivals
from dqwatch.monitor.incidents.events import AlertEvent, OffsetGap
from dqwatch.monitor.kafka.client.messages import headers_of, with_schema_prefixes
from dqwatch.monitor.kafka.client.publisher import NOW, Commit, Compression, Outgoing, Publisher
from dqwatch.monitor.kafka.headers import headers_for, message_size
from dqwatch.monitor.kafka.job import Job
from dqwatch.monitor.kafka.offsets import address_of
from dqwatch.monitor.kafka.outputs.claims import claim
from dqwatch.monitor.kafka.outputs.provisioning import Provisioner
from dqwatch.monitor.kafka.state_store import IncidentLeader, StateEntry, gap_entry, window_entry
from dqwatch.monitor.kafka.topics import Topics


class Sink:
    """Takes batches through the processor, and writes their records, events and state to the output topics.

    After any failure it is spent, and the batch is for a new one.
    """

    def __init__(self, job: Job, instance: str, compression: Compression, first: bool) -> None:
        """Create the topics that are missing, and connect a producer.

        Only the `first` of a process checks the outputs' settings and claims the repaired topic, since a setting that
        changes later must not stop a running stream.
        """
        self.job = job
        self._processor = job.processor
        self.layout = Provisioner(job.cluster, job.topics, not job.observe_only, job.allowed_settings).prepare(first)
        if first and not job.observe_only:
            claim(job.cluster, job.topics, job.group, job.take_over)
        transactional_id = f"{job.group}.{instance}" if job.exactly_once else None
        self._publisher = Publisher(job.cluster, transactional_id, self.layout.size_limit, compression)
        self._leader: IncidentLeader | None = None
        self._partition = 0
        job.processor.forget()

    def hold(self, partitions: set[int]) -> None:
        """Take note of all the partitions that this instance holds. With partition 0, it tracks the incidents."""
        job = self.job
        self._partition = min(partitions, default=self._partition)
        if self._leader and 0 not in partitions:
            self._leader.close()
            self._leader = None
        elif 0 in partitions and not self._leader:
            self._leader = IncidentLeader(job)
        job.processor.metrics.follow(self._leader.tracker if self._leader else None)

    def pass_on(
        self, messages: Sequence[Message], commit: Commit | None, gaps: Sequence[OffsetGap] = (), closing: bool = False
    ) -> None:
        """Judge the messages, and publish their records, windows and events together with the `commit`.

        With `closing`, the open window is closed too, as this instance is about to give up its partitions.
        """
        processor = self._processor
        now = time.time()
        batch = _MessageBatch(messages, self.job.topics, self.layout.size_limit, processor.reads_schema_ids)
        step = processor.step(batch.arrivals(), now, closing)
        events, entries = self._leader.advance(processor.model, now) if self._leader else ([], [])
        entries += [window_entry(self.job.group, self._partition, window) for window in step.windows]
        entries += [gap_entry(self.job.group, gap) for gap in gaps]
        if messages or entries or (commit and commit.moved):
            with processor.metrics.timing("publish"):
                records = batch.outgoing(step.routed.outcomes) if step.routed and not self.job.observe_only else ()
                self._publisher.publish(chain(records, self._news(events, entries)), commit)
        processor.metrics.lost.inc(sum(gap.missing for gap in gaps))
        processor.count(step, events, now)

    def _news(self, events: list[AlertEvent], entries: list[StateEntry]) -> Iterator[Outgoing]:
        topics = self.job.topics
        yield from ((topics.alerts, msgspec.json.encode(one), one.incident.encode(), 0, NOW, None) for one in events)
        yield from ((topics.state, state, key, 0, NOW, None) for key, state in entries)


class _MessageBatch:
    """Kafka messages on their way into the core, and out again with their outcomes."""

    def __init__(self, messages: Sequence[Message], topics: Topics, size_limit: int, reads_schema_ids: bool) -> None:
        self._messages = messages
        self._topics = topics
        self._size_limit = size_limit
        self._values: list[Any] = [*map(Message.value, messages)]
        self._headers, self._bad_headers = headers_of(messages)
        self._bodies = with_schema_prefixes(self._values, self._headers) if reads_schema_ids else self._values
        self._marked: dict[int, list[Any]] = {}  # all the headers of each wrong message whose outcome fits

    def arrivals(self) -> Arrivals:
        return Arrivals(
            self._bodies,
            address=lambda at: address_of(self._messages[at]),
            fits=self._fits,
            produced_at=lambda at: max(self._messages[at].timestamp()[1], 0) / 1000,
            bad_headers=self._bad_headers,
        )

    def _fits(self, at: int, outcome: Outcome) -> bool:
        message = self._messages[at]
        headers = [*(self._headers[at] or ()), *headers_for(outcome, self._topics.source, address_of(message))]
        fits = message_size(message.key(), outcome.value, headers) <= self._size_limit
        if fits:
            self._marked[at] = headers
        return fits

    def outgoing(self, outcomes: Mapping[int, Outcome]) -> Iterable[Outgoing]:
        """Every message, in order, with its key, partition and timestamp."""
        topics = [self._topics.repaired] * len(self._messages)
        values = [*self._values]
        headers = [*self._headers]
        for at, outcome in outcomes.items():
            if values[at] is not None:  # less the prefix that a header had lent it
                values[at] = outcome.value[len(self._bodies[at]) - len(values[at]) :]
            headers[at] = self._marked.get(at, headers[at])
            if outcome.quarantined:
                topics[at] = self._topics.quarantine
        keys = map(Message.key, self._messages)
        partitions = map(Message.partition, self._messages)
        return zip(topics, values, keys, partitions, map(Message.timestamp, self._messages), headers)
