"""The delivery guarantee under faults, on a broker of its own that can be killed and can refuse."""

import json
import time
from functools import partial

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AclBinding, AclOperation, AclPermissionType, ResourcePatternType, ResourceType

from tests.helpers import assert_refused, dqwatch, encode
from tests.kafka.harness.broker import Broker
from tests.kafka.harness.client import Kafka
from tests.kafka.harness.fault_run import FaultRun, planted_in
from tests.kafka.harness.fleet import BACKLOG_START_ERROR, assert_each_fired_and_resolved_once
from tests.processes import eventually

FAULTS = ["kill", "join", "freeze", "kill", "restart_broker", "kill", "leave"]
RECORDS = 140_000


@pytest.fixture(scope="module")
def broker(can_start_kafka, tmp_path_factory):
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
    }
    with Broker(tmp_path_factory.mktemp("faulty"), settings) as broker:
        yield broker


def test_faults_lose_double_and_reorder_nothing_and_change_no_finding(broker, start_monitor, fleet_model_path):
    run = FaultRun(broker, partial(start_monitor, model=fleet_model_path), "exactly-once")
    outcome, unbroken = run.run(RECORDS, FAULTS), run.unbroken(RECORDS)
    assert (outcome.lost, outcome.doubled, outcome.reordered, outcome.unrepaired) == (0, 0, 0, 0)
    assert outcome.differences(unbroken) == []
    found = {(one["reason"], one["applied"]) for own in outcome.findings.values() for one in own}
    assert {("scale", True), ("typo", True), ("stuck", False), ("duplicate", False)} <= found
    for events in (outcome.events, unbroken.events):
        assert_each_fired_and_resolved_once(events, planted_in(RECORDS), BACKLOG_START_ERROR)


def test_without_transactions_the_same_faults_double_records_but_lose_none(broker, start_monitor, fleet_model_path):
    outcome = FaultRun(broker, partial(start_monitor, model=fleet_model_path), "at-least-once").run(RECORDS, FAULTS)
    assert outcome.lost == 0
    assert outcome.doubled, "the faults missed every batch, so the test above proves nothing"


def delete_before(kafka, topic, offset):
    (deleted,) = kafka.admin.delete_records([TopicPartition(topic, 0, offset)]).values()
    deleted.result(60)


@pytest.mark.parametrize(("read_first", "left"), [(10, 5), (10, 0), (0, 5)])
def test_offsets_that_retention_has_overtaken_are_an_incident(broker, start_monitor, good_orders, read_first, left):
    kafka = Kafka(broker.address)
    topic, bodies = kafka.new_topic(), [encode(order) for order in good_orders[:10]]
    kafka.send(topic, bodies[:read_first])
    first = start_monitor(kafka, topic)
    eventually(lambda: first.metric("dqwatch_stage_duration_seconds_count", stage="publish"))
    reader = kafka.reader(f"{topic}.repaired")
    reader.wait_for(read_first)
    assert first.stop() == 0

    kafka.send(topic, bodies)
    delete_before(kafka, topic, read_first + 10 - left)
    second = start_monitor(kafka, topic)
    firing, resolved = kafka.reader(f"{topic}.alerts").events(2)
    assert (firing["reasons"], firing["examples"]) == (["records_lost"], [{"partition": 0, "offset": read_first}])
    assert (firing["cause"].split()[0], resolved["status"]) == (str(10 - left), "resolved")
    assert second.metric("dqwatch_lost_offsets_total") == 10 - left
    assert len(reader.wait_for(read_first + left)) == read_first + left


def test_aborted_records_and_deleted_markers_are_neither_output_nor_a_loss(broker, start_monitor, good_orders):
    kafka = Kafka(broker.address)
    topic, producer = kafka.new_topic(), Producer(kafka.config | {"transactional.id": "shop"})
    producer.init_transactions(60)
    for order, end in zip(good_orders, (producer.commit_transaction, producer.abort_transaction)):
        producer.begin_transaction()
        producer.produce(topic, encode(order))
        producer.flush(60)
        end(60)
    first, reader = start_monitor(kafka, topic), kafka.reader(f"{topic}.repaired")
    reader.wait_for(1)
    time.sleep(1)
    assert first.stop() == 0

    delete_before(kafka, topic, 4)
    kafka.send(topic, [encode(good_orders[2])])
    start_monitor(kafka, topic)
    assert [json.loads(message.value()) for message in reader.wait_for(2)] == [good_orders[0], good_orders[2]]
    assert kafka.reader(f"{topic}.alerts").events() == []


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
