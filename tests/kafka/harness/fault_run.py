"""Stream records with two incidents through a group of monitors, and break things while they write."""

import json
import signal
import time
from collections import Counter
from dataclasses import dataclass
from random import Random

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec

from dqwatch.monitor.demo.orders import in_cents, mistyped
from tests.helpers import encode
from tests.kafka.harness.client import Kafka
from tests.processes import eventually

KINDS = ("kill", "freeze", "join", "leave", "restart_broker")
PARTITIONS, KEYS = 6, 600
SESSION_SECONDS = 3
QUICK = {"session.timeout.ms": SESSION_SECONDS * 1000, "transaction.timeout.ms": 4000, "message.timeout.ms": 4000}
QUICK |= {"batch.num.messages": 20}  # so that much of the time goes into writing


@dataclass
class Outcome:
    lost: int
    doubled: int
    reordered: int  # within their key
    unrepaired: int  # totals still in cents
    incidents: list  # each one's first column, and the statuses of its events


class FaultRun:
    def __init__(self, broker, start_monitor, orders, delivery, seed=0):
        self.broker, self.kafka, self.random = broker, Kafka(broker.address), Random(seed)
        self.topic = self.kafka.new_topic(PARTITIONS)
        self.output = self.kafka.new_topic(PARTITIONS, name=f"{self.topic}.repaired")
        options = ["--delivery", delivery, "--resolve-seconds", 5, *(f"-X{n}={v}" for n, v in QUICK.items())]
        self.start = lambda: start_monitor(self.kafka, self.topic, *options)
        self.bodies = [[encode(spoil(order)) for order in orders] for spoil in (dict, in_cents, mistyped)]
        self.monitors = []

    def run(self, records, faults):
        self.join()
        for at, fault in enumerate(faults):
            self._catch_writing(range(at * records // len(faults), (at + 1) * records // len(faults)), records)
            getattr(self, fault)()
        outcome = self._outcome(records)
        assert [monitor.stop() for monitor in self.monitors] == [0] * len(self.monitors)
        return outcome

    def kill(self):
        """With output written whose offsets are not committed, if it can be caught so."""
        victim = self.monitors.pop(self.random.randrange(len(self.monitors)))
        for _ in range(100):
            victim.process.send_signal(signal.SIGSTOP)
            time.sleep(0.1)
            if self._written() - 1 > self._committed():
                break
            victim.process.send_signal(signal.SIGCONT)
            time.sleep(0.005)
        victim.kill()
        if not self.monitors or self.random.random() < 0.5:
            self.join()

    def join(self):
        self.monitors.append(self.start())
        if len(self.monitors) > 3:
            self.leave()
        self.monitors[-1].logged("reading partitions")

    def leave(self):
        assert self.monitors.pop(0).stop() == 0
        if not self.monitors:
            self.join()

    def freeze(self):
        frozen = self.random.choice(self.monitors)
        frozen.process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_SECONDS + self.random.uniform(1, 3))
        frozen.process.send_signal(signal.SIGCONT)

    def restart_broker(self):
        self.broker.kill()
        self.broker.start()

    def _catch_writing(self, numbers, records):
        """Returns at a random moment soon after some output is written, where a fault does most harm."""

        def message(number):
            share, spoilt = number / records, self.random.random() < 0.1
            bodies = self.bodies[spoilt * (1 if 0.1 < share < 0.5 else 2 if 0.6 < share < 0.9 else 0)]
            key, body = number % KEYS, self.random.choice(bodies)
            return {"value": body, "key": b"%d" % key, "partition": key % PARTITIONS, "headers": {"n": b"%d" % number}}

        messages = [*map(message, numbers)]
        self.kafka.send(self.topic, messages[: len(messages) // 2])
        before = eventually(self._written)
        self.kafka.send(self.topic, messages[len(messages) // 2 :])
        eventually(lambda: self._written() > before + 100, pause=0)
        time.sleep(self.random.choice([0, 0, 0.02, 0.3]) * self.random.random())

    def _written(self):
        """Grows as soon as a record is written, committed or not."""
        wanted = {TopicPartition(self.output, at): OffsetSpec.latest() for at in range(PARTITIONS)}
        try:
            return 1 + sum(found.result(60).offset for found in self.kafka.admin.list_offsets(wanted).values())
        except KafkaException:  # the broker is starting, and the client may keep what it said
            self.kafka = Kafka(self.broker.address)
            return 0

    def _committed(self):
        group = ConsumerGroupTopicPartitions(f"dqwatch.{self.topic}")
        (found,) = self.kafka.admin.list_consumer_group_offsets([group]).values()
        return sum(max(place.offset, 0) for place in found.result(60).topic_partitions)

    def _outcome(self, records):
        reader, seen, latest = self.kafka.reader(self.output), Counter(), {}
        reordered = unrepaired = 0
        heard_at = time.monotonic()
        while time.monotonic() - heard_at < (60 if len(seen) < records else 3):
            for message in (message for message in reader.consumer.consume(10_000, 0.5) if not message.error()):
                number, heard_at = int(dict(message.headers())["n"]), time.monotonic()
                reordered += number < latest.get(message.key(), -1)
                unrepaired += len(message.headers()) > 1 and json.loads(message.value())["total"] > 2000
                seen[number] += 1
                latest[message.key()] = number
        incidents = {}
        for event in self.kafka.reader(f"{self.topic}.alerts").events(4):
            incidents.setdefault(event["incident"], [*event["columns"][:1]]).append(event["status"])
        doubled = seen.total() - len(seen)
        return Outcome(records - len(seen), doubled, reordered, unrepaired, [*map(tuple, incidents.values())])
