"""Drive and observe `dqwatch run` from outside, as its users do."""

import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from types import SimpleNamespace

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from dqwatch.monitor.kafka.client.cluster import Cluster
from dqwatch.monitor.kafka.job import Job
from dqwatch.monitor.kafka.supervisor import supervise
from dqwatch.monitor.kafka.topics import Topics
from dqwatch.monitor.runtime.http_server import Health
from dqwatch.monitor.runtime.processor import Processor
from dqwatch.monitor.settings import Settings
from tests.helpers import COMMAND
from tests.processes import Process, eventually


class Kafka:
    def __init__(self, brokers):
        self.brokers = brokers
        self.config = {"bootstrap.servers": brokers, "log_level": 0}
        self.admin = AdminClient(self.config)

    def new_topic(self, partitions=1, config=None, name=None, replicas=-1):
        name = name or f"orders-{uuid.uuid4().hex[:8]}"
        self.admin.create_topics([NewTopic(name, partitions, replicas, config=config or {})])[name].result(60)
        eventually(lambda: self.partitions(name) == partitions)
        return name

    def partitions(self, topic):
        known = self.admin.list_topics(timeout=60).topics
        return len(known[topic].partitions) if topic in known else 0

    def send(self, topic, messages, settings=None):
        """Each message is a body, or the arguments of `Producer.produce`."""
        failures = []
        usual = {"enable.idempotence": True, "message.max.bytes": 10**7, "delivery.report.only.error": True}
        producer = Producer(
            self.config | usual | (settings or {}) | {"on_delivery": lambda error, _: failures.append(error)}
        )
        for count, message in enumerate(messages, 1):
            producer.produce(topic, **message) if isinstance(message, dict) else producer.produce(topic, message)
            if count % 50_000 == 0:
                producer.flush(120)
        assert producer.flush(120) == 0
        assert not failures

    def shares(self, group):
        """How many partitions each of its members has."""
        (described,) = self.admin.describe_consumer_groups([group]).values()
        try:
            return [len(member.assignment.topic_partitions) for member in described.result(60).members]
        except KafkaException:  # it has had no member yet
            return []

    def reader(self, topic):
        return Reader(self, topic, eventually(lambda: self.partitions(topic)))


class Reader:
    """Reads a topic from its start, with read_committed."""

    def __init__(self, kafka, topic, partitions):
        settings = {"group.id": "reader", "enable.auto.commit": False, "isolation.level": "read_committed"}
        settings |= {"auto.offset.reset": "earliest", "fetch.wait.max.ms": 50, "fetch.queue.backoff.ms": 10}
        self.consumer = Consumer(kafka.config | settings)
        self.consumer.assign([TopicPartition(topic, at, OFFSET_BEGINNING) for at in range(partitions)])
        self.messages = []

    def drain(self, quiet_seconds=0.3):
        while batch := self.consumer.consume(10_000, quiet_seconds):
            self.messages += [message for message in batch if not message.error()]
        return self.messages

    def wait_for(self, count, seconds=90, quiet_seconds=0.3):
        """All messages, once there are at least `count`: any that are too many show as well."""
        eventually(lambda: len(self.drain(quiet_seconds)) >= count, seconds, pause=0)
        return self.messages

    def events(self, count=0):
        self.wait_for(count)
        return [json.loads(message.value()) for message in self.drain(1)]

    def settled_events(self, seconds=30):
        """All events, once some have come, none is left firing and no more follow; or else those of so many seconds."""
        deadline = time.monotonic() + seconds
        while True:
            events = [json.loads(message.value()) for message in self.drain(1.5)]
            latest = {event["incident"]: event["status"] for event in events}
            if {*latest.values()} == {"resolved"} or time.monotonic() > deadline:
                return events


class Monitor(Process):
    """A `dqwatch run` process."""

    def __init__(self, folder, model, brokers, topic, *options, env=None):
        quick = ["--metrics-port", 0, "--window-seconds", 0.5, "--resolve-seconds", 0.5]
        super().__init__(
            folder, [*COMMAND, "run", model, "--brokers", brokers, "--topic", topic, *quick, *options], env
        )


@contextmanager
def watching(kafka, topic, processor, properties=(), group=None, **options):
    """A monitor on a thread, of a `Processor` or a model. Its group has the topic's name."""
    if not isinstance(processor, Processor):
        processor = Processor(processor, topic, Settings(window_seconds=0.5, resolve_seconds=0.5))
    job = Job(Cluster(kafka.brokers, dict(properties)), Topics.named_after(topic), group or topic, processor, **options)
    stop, health = Event(), Health()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(supervise, job, health, stop, lambda: None)
        try:
            yield SimpleNamespace(processor=processor, health=health, running=running)
        finally:
            stop.set()
        running.result()


def keyed(bodies, partitions=1, first=0):
    return [{"value": body, "key": b"%d" % at, "partition": at % partitions} for at, body in enumerate(bodies, first)]
