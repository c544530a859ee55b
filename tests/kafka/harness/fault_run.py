"""Stream records with seven incidents through a group of monitors, and break things while they write."""

import json
import signal
import time
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from random import Random

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec

from tests.kafka.harness.client import Kafka
from tests.kafka.harness.fleet import (
    KEEPS_OLD_RECORDS,
    MOST_TOTAL,
    RECORDS_AN_HOUR,
    Fault,
    endless_fleet,
    findings_of,
    number_of,
)
from tests.processes import eventually

KINDS = ("kill", "freeze", "join", "leave", "restart_broker")
PLANTED = ("scaled", "stuck", "duplicates", "drop", "late", "quiet", "mistyped")
PARTITIONS = 6
SESSION_SECONDS = 3
QUICK = {"session.timeout.ms": SESSION_SECONDS * 1000, "transaction.timeout.ms": 4000, "message.timeout.ms": 4000}
QUICK |= {"batch.num.messages": 20}  # so that much of the time goes into writing


@dataclass
class Outcome:
    lost: int
    doubled: int
    reordered: int  # within their key
    unrepaired: int  # totals that are said to be repaired, and are still a hundredfold
    findings: dict  # by the number of each record that has some
    events: list

    def differences(self, other):
        """The numbers of the records whose findings are not the same."""
        numbers = self.findings.keys() | other.findings.keys()
        return sorted(number for number in numbers if self.findings.get(number) != other.findings.get(number))


def planted_in(records):
    """Each lasts for over half of its part of the run, so that most failures come during an incident."""
    part = records / RECORDS_AN_HOUR / len(PLANTED)
    return [Fault(kind, (at + 0.2) * part, 0.55 * part) for at, kind in enumerate(PLANTED)]


class FaultRun:
    def __init__(self, broker, start_monitor, delivery, seed=0):
        self.broker, self.kafka, self.random = broker, Kafka(broker.address), Random(seed)
        self.topic = self.kafka.new_topic(PARTITIONS, KEEPS_OLD_RECORDS)
        self.output = self.kafka.new_topic(PARTITIONS, KEEPS_OLD_RECORDS, name=f"{self.topic}.repaired")
        options = ["--delivery", delivery, "--resolve-seconds", 5, *(f"-X{n}={v}" for n, v in QUICK.items())]
        self.start = lambda: start_monitor(self.kafka, self.topic, *options)
        self.start_monitor = start_monitor
        self.monitors = []

    def run(self, records, faults):
        self.join()
        messages = endless_fleet(planted_in(records), PARTITIONS)
        for fault in faults:
            self._catch_writing([*islice(messages, records // len(faults))])
            getattr(self, fault)()
        outcome = self._outcome(self.topic, records)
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

    def _catch_writing(self, messages):
        """Returns at a random moment soon after some output is written, where a fault does most harm."""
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

    def unbroken(self, records):
        """The outcome of one instance of another group, which reads the same messages and is left alone."""
        name, kinds = f"{self.topic}-unbroken", ("repaired", "quarantine", "alerts", "state", "keys")
        monitor = self.start_monitor(
            self.kafka, self.topic, "--group", name, *(f"--{k}-topic={name}.{k}" for k in kinds)
        )
        outcome = self._outcome(name, records)
        assert monitor.stop() == 0
        return outcome

    def _outcome(self, name, records):
        reader, seen, latest, findings = self.kafka.reader(f"{name}.repaired"), Counter(), {}, {}
        reordered = unrepaired = 0
        heard_at = time.monotonic()
        while time.monotonic() - heard_at < (60 if len(seen) < records else 2):
            for message in (message for message in reader.consumer.consume(10_000, 0.5) if not message.error()):
                number, heard_at = number_of(message), time.monotonic()
                reordered += number < latest.get(message.key(), -1)
                if own := findings_of(message):
                    findings[number] = own
                    repaired = any(one["column"] == "total" and one["applied"] for one in own)
                    unrepaired += repaired and json.loads(message.value())["total"] > MOST_TOTAL
                seen[number] += 1
                latest[message.key()] = number
        events = self.kafka.reader(f"{name}.alerts").settled_events()
        return Outcome(records - len(seen), seen.total() - len(seen), reordered, unrepaired, findings, events)
