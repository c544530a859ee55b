"""Drive and observe `dqwatch run` from outside, as its users do."""

import json
import re
import signal
import subprocess
import time
import urllib.error
import urllib.request
import uuid

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from prometheus_client.parser import text_string_to_metric_families

from tests.helpers import COMMAND


def eventually(condition, seconds=90, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(pause)
    return result


class Kafka:
    def __init__(self, brokers):
        self.brokers = brokers
        self.config = {"bootstrap.servers": brokers, "log_level": 0}
        self.admin = AdminClient(self.config)

    def new_topic(self, partitions=1, config=None, name=None):
        name = name or f"orders-{uuid.uuid4().hex[:8]}"
        self.admin.create_topics([NewTopic(name, partitions, config=config or {})])[name].result(60)
        eventually(lambda: self.partitions(name) == partitions)
        return name

    def partitions(self, topic):
        known = self.admin.list_topics(timeout=60).topics
        return len(known[topic].partitions) if topic in known else 0

    def send(self, topic, messages):
        """Each message is a body, or the arguments of `Producer.produce`."""
        failures = []
        settings = {"enable.idempotence": True, "message.max.bytes": 10**7, "delivery.report.only.error": True}
        producer = Producer(self.config | settings | {"on_delivery": lambda error, _: failures.append(error)})
        for count, message in enumerate(messages, 1):
            producer.produce(topic, **message) if isinstance(message, dict) else producer.produce(topic, message)
            if count % 50_000 == 0:
                producer.flush(120)
        assert producer.flush(120) == 0
        assert not failures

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

    def wait_for(self, count, seconds=90):
        """All messages, once there are at least `count`: any that are too many show as well."""
        eventually(lambda: len(self.drain()) >= count, seconds)
        return self.messages

    def events(self, count=0):
        self.wait_for(count)
        return [json.loads(message.value()) for message in self.drain(1)]


class Monitor:
    """A `dqwatch run` process."""

    def __init__(self, folder, model, brokers, topic, *options):
        self.log = folder / f"run-{uuid.uuid4().hex[:8]}.log"
        quick = ["--metrics-port", 0, "--window-seconds", 0.5, "--resolve-seconds", 0.5]
        words = ["run", model, "--brokers", brokers, "--topic", topic, *quick, *options]
        with self.log.open("wb") as output:
            self.process = subprocess.Popen([*COMMAND, *map(str, words)], stdout=output, stderr=output)

    def logged(self, pattern):
        def search():
            alive, text = self.process.poll() is None, self.log.read_text()
            assert alive or re.search(pattern, text), text
            return re.search(pattern, text)

        return eventually(search)

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(self.logged(r"metrics at (\S+)/metrics")[1] + path, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(90)

    def kill(self):
        self.process.kill()
        self.process.wait()
