"""The outputs keep what the source holds, or `run` refuses and `doctor` says why. On two strict brokers."""

import time

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ConfigResource,
    ResourcePatternType,
    ResourceType,
)

from dqwatch.models.errors import LastingError
from dqwatch.monitor.kafka.client.cluster import Cluster
from dqwatch.monitor.kafka.outputs import topic_configs
from dqwatch.monitor.kafka.outputs.provisioning import Provisioner
from dqwatch.monitor.kafka.outputs.topic_configs import TopicDescription
from dqwatch.monitor.kafka.topics import Topics
from tests.helpers import assert_refused, dqwatch, encode
from tests.kafka.harness.broker import Broker
from tests.kafka.harness.client import Kafka
from tests.processes import eventually
from tests.registry import Registry
from tests.serialisers import serialiser

BEFORE, FOREVER = "message.timestamp.before.max.ms", str(2**63 - 1)
HISTORY = {"retention.ms": "-1", BEFORE: FOREVER}


class TwoBrokers(Kafka):
    def new_topic(self, *arguments, **options):
        name = super().new_topic(*arguments, **options)
        time.sleep(0.5)  # until the other one has heard of it too
        return name


@pytest.fixture(scope="module")
def kafka(can_start_kafka, tmp_path_factory):
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
        "log.message.timestamp.before.max.ms": 3_600_000,
    }
    with Broker(tmp_path_factory.mktemp("one"), settings) as one, Broker(tmp_path_factory.mktemp("two"), settings, one):
        kafka = TwoBrokers(one.address)
        eventually(lambda: len(kafka.admin.list_topics(timeout=60).brokers) == 2)
        yield kafka


def deny(kafka, operation, name, kind=ResourceType.TOPIC):
    for right, permission in ((AclOperation.ALL, AclPermissionType.ALLOW), (operation, AclPermissionType.DENY)):
        rule = AclBinding(kind, name, ResourcePatternType.PREFIXED, "User:ANONYMOUS", "*", right, permission)
        kafka.admin.create_acls([rule])[rule].result(60)
    time.sleep(1)  # until both brokers have heard of it


def settings_of(kafka, topic):
    (described,) = kafka.admin.describe_configs([ConfigResource("topic", topic)]).values()
    replicas = len(kafka.admin.list_topics(topic, timeout=60).topics[topic].partitions[0].replicas)
    return {name: entry.value for name, entry in described.result(60).items()} | {"replicas": replicas}


def command(verb, kafka, model_path, topic, *options):
    port = ("--metrics-port", 0) if verb == "run" else ()
    return dqwatch(verb, model_path, "--brokers", kafka.brokers, "--topic", topic, *port, *options)


def prepare(kafka, topic, *allowed):
    return Provisioner(Cluster(kafka.brokers, {}), Topics.named_after(topic), True, allowed).prepare(compare=True)


def test_a_replicated_history_older_than_the_broker_takes_is_delivered_and_kept(kafka, start_monitor, good_orders):
    topic, month_ago = kafka.new_topic(2, HISTORY | {"min.insync.replicas": "2"}, replicas=2), time.time() - 30 * 86400
    kafka.send(topic, [{"value": encode(good_orders[0]), "timestamp": int(month_ago * 1000)}])
    start_monitor(kafka, topic)
    assert kafka.reader(f"{topic}.repaired").wait_for(1)[0].timestamp()[1] == int(month_ago * 1000)
    for kind in ("repaired", "quarantine", "alerts", "state"):
        settings = settings_of(kafka, f"{topic}.{kind}")
        assert (settings["replicas"], settings["min.insync.replicas"]) == (2, "2")
        assert settings["retention.ms"] == "-1" or kind in ("alerts", "state")


def test_without_the_right_to_see_the_sources_retention_nothing_is_created(kafka, model_path):
    topic = kafka.new_topic(config=HISTORY)
    deny(kafka, AclOperation.DESCRIBE_CONFIGS, topic)
    assert_refused(command("run", kafka, model_path, topic), f"the right DescribeConfigs on topic '{topic}'", status=3)
    assert kafka.partitions(f"{topic}.repaired") == 0


SHORTFALLS = {  # of the source, and of an existing repaired topic
    "retention.ms": ({"retention.ms": "-1"}, {}),
    "retention.bytes": ({}, {"retention.bytes": "1000000"}),
    "cleanup.policy": ({}, {"cleanup.policy": "compact"}),
    "delete.retention.ms": ({"cleanup.policy": "compact"}, {"cleanup.policy": "compact", "delete.retention.ms": "1"}),
    "max.message.bytes": ({"max.message.bytes": "2000000"}, {}),
    "message.timestamp.type": ({}, {"message.timestamp.type": "LogAppendTime"}),
    "message.timestamp.after.max.ms": ({}, {"message.timestamp.after.max.ms": "1"}),
    BEFORE: ({}, {BEFORE: "3600000"}),
    "min.insync.replicas": ({"min.insync.replicas": "2"}, {}),
    "replication.factor": ({}, {}),
}


@pytest.mark.parametrize("setting", SHORTFALLS)
def test_an_existing_output_that_falls_short_is_refused_by_its_setting_unless_allowed(kafka, setting):
    source, output = SHORTFALLS[setting]
    topic = kafka.new_topic(config=source, replicas=2)
    replicas = 1 if setting == "replication.factor" else 2
    kafka.new_topic(config={BEFORE: FOREVER} | output, name=f"{topic}.repaired", replicas=replicas)
    with pytest.raises(LastingError, match=f"on topic '{topic}.repaired', {setting} is .* --allow-setting {setting}$"):
        prepare(kafka, topic)
    assert kafka.partitions(f"{topic}.quarantine") == 0
    assert prepare(kafka, topic, setting).partitions == 1


def test_a_state_topic_that_forgets_is_refused(kafka):
    topic = kafka.new_topic()
    kafka.new_topic(name=f"{topic}.state")
    with pytest.raises(LastingError, match="is delete and needs to be compact"):
        prepare(kafka, topic)


def test_tiering_is_inherited_and_compared():
    """No broker here has a remote store."""
    tiered = TopicDescription(1, 1, {"remote.storage.enable": "true", "local.retention.ms": "60000"})
    local = TopicDescription(1, 1, {"remote.storage.enable": "false", "local.retention.ms": "-2"})
    assert (topic_configs.for_records(tiered), topic_configs.for_records(local)) == (tiered.settings, {})
    assert [one.setting for one in topic_configs.record_shortfalls(local, tiered)] == ["remote.storage.enable"]
    assert [*topic_configs.record_shortfalls(tiered, local)] == []


def test_a_timestamp_that_an_allowed_limit_refuses_stops_the_run_and_names_the_setting(kafka, model_path, good_orders):
    topic = kafka.new_topic(config=HISTORY)
    kafka.new_topic(config={"retention.ms": "-1"}, name=f"{topic}.repaired")
    kafka.send(topic, [{"value": encode(good_orders[0]), "timestamp": 1000}])
    done = command("run", kafka, model_path, topic, "--allow-setting", BEFORE)
    assert (done.returncode, BEFORE in done.stderr.splitlines()[-1]) == (3, True)


def test_the_doctor_has_a_line_for_each_check_and_writes_nothing(kafka, model_path, good_orders):
    with Registry() as registry:
        topic = kafka.new_topic()
        kafka.send(topic, map(serialiser("avro", registry.url), good_orders[:50]))
        done = command("doctor", kafka, model_path, topic, "--registry", registry.url)
    outputs = [f"topic {topic}.{kind}" for kind in ("repaired", "quarantine", "alerts", "state")]
    checks = ["model", "broker", f"topic {topic}", *outputs, f"group dqwatch.{topic}", "transactions", "registry"]
    assert [line.partition(":")[0] for line in done.stdout.splitlines()] == [
        f"ok      {c}" for c in [*checks, "model's fit"]
    ]
    assert (done.returncode, done.stderr) == (0, "")
    assert [name for name in kafka.admin.list_topics(timeout=60).topics if topic in name] == [topic]


def test_the_doctor_names_every_problem_at_once(kafka, model_path):
    topic = kafka.new_topic(config=HISTORY)
    kafka.send(topic, [b'{"sensor": 1}'] * 10)
    for kind in ("repaired", "alerts"):
        kafka.new_topic(name=f"{topic}.{kind}")
    deny(kafka, AclOperation.READ, f"{topic}.alerts")
    deny(kafka, AclOperation.READ, f"dqwatch.{topic}", ResourceType.GROUP)
    deny(kafka, AclOperation.WRITE, f"dqwatch.{topic}", ResourceType.TRANSACTIONAL_ID)
    done = command("doctor", kafka, model_path, topic)
    failed = [line for line in done.stdout.splitlines() if line.startswith("FAILED")]
    causes = [
        "retention.ms is 604800000",
        "right Read on topic",
        "right Read on group",
        "right Write on ids",
        "another topic",
    ]
    assert (done.returncode, len(failed)) == (1, len(causes)), done.stdout
    assert all(cause in line for cause, line in zip(causes, failed)), done.stdout
