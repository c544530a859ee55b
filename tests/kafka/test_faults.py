"""The delivery guarantee under faults, on a broker of its own that can be killed and can refuse."""

import json
import signal
from random import Random

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    OffsetSpec,
    ResourcePatternType,
    ResourceType,
)

from dqwatch.monitor.demo.orders import in_cents
from tests.helpers import assert_refused, dqwatch, encode
from tests.kafka.broker import Broker
from tests.kafka.client import Kafka, eventually

QUICK = ("-X", "session.timeout.ms=3000", "-X", "transaction.timeout.ms=4000", "-X", "message.timeout.ms=4000")
PARTITIONS, RECORDS = 3, 150_000


@pytest.fixture(scope="module")
def broker(can_start_kafka, tmp_path_factory):
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
    }
    with Broker(tmp_path_factory.mktemp("faulty"), settings) as broker:
        yield broker


def written(kafka, topic):
    """Grows as soon as a record is written, committed or not."""
    wanted = {TopicPartition(topic, at): OffsetSpec.latest() for at in range(PARTITIONS)}
    return sum(found.result(60).offset for found in kafka.admin.list_offsets(wanted).values())


@pytest.mark.parametrize("delivery", ["exactly-once", "at-least-once"])
def test_kills_a_freeze_and_a_broker_crash_lose_nothing(broker, start_monitor, good_orders, delivery):
    kafka, random = Kafka(broker.address), Random(0)
    topic = kafka.new_topic(PARTITIONS)
    output = kafka.new_topic(PARTITIONS, name=f"{topic}.repaired")
    spoilt = [encode(in_cents(order) if at % 10 == 0 else order) for at, order in enumerate(good_orders)]
    sent = 0

    def start():
        return start_monitor(kafka, topic, "--delivery", delivery, "--resolve-seconds", 600, *QUICK)

    def catch_it_writing():
        """Returns in the middle of a batch, where a fault does most harm."""
        nonlocal sent
        before, count = written(kafka, output), RECORDS // 5
        bodies = enumerate(random.choices(spoilt, k=count), sent)
        kafka.send(topic, ({"value": body, "key": b"%d" % at, "partition": at % PARTITIONS} for at, body in bodies))
        sent += count
        eventually(lambda: written(kafka, output) > before + 100, pause=0)

    for _ in range(3):
        monitor = start()
        catch_it_writing()
        monitor.kill()
    frozen = start()
    catch_it_writing()
    frozen.process.send_signal(signal.SIGSTOP)
    start().logged(r"reading partitions \[0, 1, 2\]")
    frozen.process.send_signal(signal.SIGCONT)
    catch_it_writing()
    broker.kill()
    broker.start()

    reader = kafka.reader(output)
    eventually(lambda: len({message.key() for message in reader.drain(1)}) == RECORDS, 180)
    if delivery == "at-least-once":
        assert len(reader.messages) > RECORDS, "the faults missed every batch, so they prove nothing"
        return
    for partition in range(PARTITIONS):
        keys = [int(message.key()) for message in reader.messages if message.partition() == partition]
        assert keys == list(range(partition, RECORDS, PARTITIONS))
    events = kafka.reader(f"{topic}.alerts").events(1)
    assert [(event["status"], event["columns"]) for event in events] == [("firing", ["total"])]
    assert all(json.loads(message.value())["total"] < 2000 for message in reader.messages)


def test_records_that_retention_took_before_they_were_read_are_logged(broker, start_monitor, good_orders):
    kafka = Kafka(broker.address)
    topic, bodies = kafka.new_topic(), [encode(order) for order in good_orders[:10]]
    kafka.send(topic, bodies)
    first, reader = start_monitor(kafka, topic), kafka.reader(f"{topic}.repaired")
    reader.wait_for(10)
    first.stop()
    assert "offset reset" not in first.log.read_text()

    kafka.send(topic, bodies)
    (deleted,) = kafka.admin.delete_records([TopicPartition(topic, 0, 15)]).values()
    deleted.result(60)
    start_monitor(kafka, topic).logged("offset reset")
    assert len(reader.wait_for(15)) == 15


def test_without_the_right_to_create_topics_the_message_says_what_to_set_up(broker, model_path):
    kafka = Kafka(broker.address)
    topic = kafka.new_topic(2)
    rules = [
        AclBinding(kind, name, pattern, "User:ANONYMOUS", "*", operation, permission)
        for kind, name, pattern in [
            (ResourceType.TOPIC, topic, ResourcePatternType.PREFIXED),
            (ResourceType.BROKER, "kafka-cluster", ResourcePatternType.LITERAL),
        ]
        for operation, permission in [
            (AclOperation.ALL, AclPermissionType.ALLOW),
            (AclOperation.CREATE, AclPermissionType.DENY),
        ]
    ]
    for rule in rules:
        kafka.admin.create_acls([rule])[rule].result(60)
    done = dqwatch("run", model_path, "--brokers", kafka.brokers, "--topic", topic, "--metrics-port", 0)
    assert_refused(done, f"cannot create topic '{topic}.repaired'", "uthorization failed", "2 partition(s)", status=3)
