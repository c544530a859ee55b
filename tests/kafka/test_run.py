"""`dqwatch run` against real Apache Kafka, read with read_committed."""

import json
import time
from importlib.resources import files

import jsonschema
import pytest
from confluent_kafka.admin import ConfigResource, NewPartitions

from dqwatch.models import store
from dqwatch.monitor.demo.orders import in_cents
from tests.helpers import assert_refused, dqwatch, encode, times_swapped
from tests.kafka.harness.client import keyed
from tests.processes import eventually, free_port

EVENT_SCHEMA = json.loads((files("dqwatch.monitor.incidents") / "alert.schema.json").read_text())


def test_repairs_alerts_and_metrics_agree_on_a_stream_with_two_incidents(kafka, start_monitor, good_orders):
    records, cents, swapped = good_orders[:10_000], range(2000, 3000), range(6000, 7000)
    spoilt = [in_cents(r) if at in cents else times_swapped(r) if at in swapped else r for at, r in enumerate(records)]
    sent = keyed(map(encode, spoilt), partitions=3)
    for at, message in enumerate(sent):
        message |= {"timestamp": 1_900_000_000 * 900 + at, "headers": [("trace", b"\xff"), ("trace", None)]}
    topic = kafka.new_topic(3, {"retention.ms": "-1"})
    kafka.send(topic, sent)
    monitor = start_monitor(
        kafka,
        topic,
        "--resolve-seconds",
        5,
        "--column-repair",
        "ordered_at=likely",
        "--column-repair",
        "shipped_at=likely",
    )

    out = kafka.reader(f"{topic}.repaired").wait_for(len(sent))
    for partition in range(3):
        assert [m.key() for m in out if m.partition() == partition] == [m["key"] for m in sent[partition::3]]
    statuses = []
    for message in out:
        at = int(message.key())
        assert message.timestamp()[1] == sent[at]["timestamp"]
        assert message.headers()[:2] == sent[at]["headers"]
        statuses.append(dict(message.headers()).get("dq-status", b"clean").decode())
        assert (statuses[-1] == "clean") == (at not in cents and at not in swapped)
        if statuses[-1] == "repaired" or at in cents:
            assert json.loads(message.value()) == records[at]
        else:
            assert message.value() == sent[at]["value"]
    assert statuses.count("repaired") > 1500

    events = kafka.reader(f"{topic}.alerts").events(4)
    incidents = {}
    for event in events:
        jsonschema.validate(event, EVENT_SCHEMA)
        incidents.setdefault((event["incident"], *sorted(event["columns"])), []).append(event["status"])
        for example in event["examples"]:
            at = 3 * example["offset"] + example["partition"]
            assert at in (cents if event["reasons"] == ["scale"] else swapped)
    assert sorted(key[1:] for key in incidents) == [("ordered_at", "shipped_at"), ("total",)]
    assert list(incidents.values()) == [["firing", "resolved"]] * 2

    for status in ("clean", "flagged", "repaired", "unreadable"):
        assert monitor.metric("dqwatch_records_total", status=status) == statuses.count(status)
    findings = [f for m in out for f in json.loads(dict(m.headers()).get("dq-findings", "[]"))]
    assert monitor.metric("dqwatch_findings_total") == len(findings)
    assert monitor.metric("dqwatch_findings_total", column="total", reason="scale") == len(cents)
    assert (monitor.get("/healthz")[0], monitor.get("/readyz")[0], monitor.get("/")[0]) == (200, 200, 404)
    eventually(lambda: monitor.metric("dqwatch_consumer_lag_records") == 0)
    assert monitor.logged(r"metrics at http://127\.0\.0\.1:")
    assert monitor.stop() == 0


def test_unreadable_records_are_quarantined_and_a_quiet_window_closes(kafka, start_monitor, good_orders):
    good = encode(good_orders[0])
    bodies = [good, good[:-9], None, b"", b"\xff\xfe", good + good, b"7", good]
    topic = kafka.new_topic()
    kafka.send(topic, keyed(bodies))
    monitor = start_monitor(kafka, topic)

    out = kafka.reader(f"{topic}.repaired").wait_for(3)
    assert [(m.key(), m.value()) for m in out] == [(b"0", good), (b"2", None), (b"7", good)]
    held = kafka.reader(f"{topic}.quarantine").wait_for(5)
    assert [m.value() for m in held] == [bodies[at] for at in (1, 3, 4, 5, 6)]
    reasons = [dict(m.headers())["dq-reason"] for m in held]
    assert reasons == [b"invalid_json", b"empty", b"not_utf8", b"invalid_json", b"not_an_object"]
    assert json.loads(dict(held[0].headers())["dq-source"]) == {"topic": topic, "partition": 0, "offset": 1}
    eventually(lambda: monitor.metric("dqwatch_windows_total"))
    assert monitor.metric("dqwatch_window_error_ratio") == pytest.approx(5 / 7)
    assert monitor.metric("dqwatch_records_total", status="tombstone") == 1


def test_output_topics_take_after_the_source_and_a_record_at_the_limit_passes(kafka, start_monitor, good_orders):
    settings = {"cleanup.policy": "compact", "retention.ms": "123456789", "max.message.bytes": "20000"}
    topic = kafka.new_topic(2, settings)
    large = encode(in_cents(good_orders[0]) | {"note": "x" * 19_500})
    kafka.send(topic, keyed([large]))
    start_monitor(kafka, topic)

    (message,) = kafka.reader(f"{topic}.repaired").wait_for(1)
    assert (message.value(), message.headers()) == (large, [("dq-status", b"flagged")])
    for name in (f"{topic}.repaired", f"{topic}.quarantine"):
        (described,) = kafka.admin.describe_configs([ConfigResource("topic", name)]).values()
        assert {key: described.result()[key].value for key in settings} == settings
        assert kafka.partitions(name) == 2


def test_an_open_incident_survives_a_restart(kafka, start_monitor, good_orders):
    topic = kafka.new_topic()
    kafka.send(topic, [encode(in_cents(record)) for record in good_orders[:1000]])
    first = start_monitor(kafka, topic)
    alerts = kafka.reader(f"{topic}.alerts")
    alerts.events(1)
    assert first.stop() == 0

    kafka.send(topic, [encode(in_cents(r) if at < 1000 else r) for at, r in enumerate(good_orders[1000:4000])])
    start_monitor(kafka, topic)
    firing, resolved = alerts.events(2)
    assert (firing["status"], resolved["status"], resolved["incident"]) == ("firing", "resolved", firing["incident"])
    assert len(kafka.reader(f"{topic}.repaired").wait_for(4000)) == 4000


@pytest.mark.parametrize(
    "rebalancing",
    ["group.protocol=classic", "partition.assignment.strategy=cooperative-sticky", "group.protocol=consumer"],
)
def test_two_instances_share_the_topic_and_one_incident(kafka, start_monitor, good_orders, rebalancing):
    topic = kafka.new_topic(2)
    monitors = [start_monitor(kafka, topic, "--resolve-seconds", 3, "-X", rebalancing) for _ in range(2)]
    for monitor in monitors:
        monitor.logged("reading partitions")
    eventually(lambda: kafka.shares(f"dqwatch.{topic}") == [1, 1])
    bodies = [encode(in_cents(r) if at < 2000 else r) for at, r in enumerate(good_orders[:8000])]
    kafka.send(topic, keyed(bodies, 2))

    assert len({m.key() for m in kafka.reader(f"{topic}.repaired").wait_for(8000)}) == 8000
    assert [event["status"] for event in kafka.reader(f"{topic}.alerts").events(2)] == ["firing", "resolved"]
    assert [monitor.metric("dqwatch_records_total") for monitor in monitors] == [4000, 4000]
    assert [monitor.stop() for monitor in monitors] == [0, 0]


def test_partitions_added_to_the_source_are_followed(kafka, start_monitor, good_orders):
    topic = kafka.new_topic(1)
    start_monitor(kafka, topic, "-X", "topic.metadata.refresh.interval.ms=300").logged("reading partitions")
    kafka.admin.create_partitions([NewPartitions(topic, 2)])[topic].result(60)
    eventually(lambda: kafka.partitions(f"{topic}.repaired") == 2)
    kafka.send(topic, keyed(map(encode, good_orders[:10]), 2))
    assert sorted(m.partition() for m in kafka.reader(f"{topic}.repaired").wait_for(10)) == [0] * 5 + [1] * 5


def test_observe_only_writes_alerts_and_no_records(kafka, start_monitor, good_orders):
    topic = kafka.new_topic()
    kafka.send(topic, [encode(in_cents(record)) for record in good_orders[:300]])
    monitor = start_monitor(kafka, topic, "--observe-only", "--alerts-topic", f"{topic}-events")
    assert kafka.reader(f"{topic}-events").events(1)[0]["columns"] == ["total"]
    assert monitor.metric("dqwatch_records_total", status="flagged") == 300
    assert kafka.partitions(f"{topic}.repaired") == kafka.partitions(f"{topic}.alerts") == 0


def test_a_record_that_the_output_refuses_stops_the_run_and_is_not_skipped(kafka, start_monitor, good_orders):
    topic = kafka.new_topic()
    kafka.new_topic(config={"cleanup.policy": "compact"}, name=f"{topic}.repaired")
    kafka.send(topic, [encode(good_orders[0])])  # no key, which a compacted topic needs
    refused = start_monitor(kafka, topic, "--allow-setting", "cleanup.policy")
    assert refused.process.wait(90) == 3
    assert f"cannot write to '{topic}.repaired'" in refused.log.read_text()

    start_monitor(kafka, topic, "--repaired-topic", f"{topic}-second")
    assert len(kafka.reader(f"{topic}-second").wait_for(1)) == 1


def test_training_reads_a_range_of_a_topic(kafka, tmp_path, good_orders):
    topic, now = kafka.new_topic(2), int(time.time())
    messages = keyed([*map(encode, good_orders[:1000]), None], 2)
    kafka.send(topic, [m | {"timestamp": (now - (60 if at < 800 else 0)) * 1000} for at, m in enumerate(messages)])
    end = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now - 30))
    source = ("--brokers", kafka.brokers, "--topic", topic)
    done = dqwatch("train", *source, "--start", 100, "--end", end, "--out", tmp_path / "m")
    assert done.returncode == 0, done.stderr
    assert store.load(tmp_path / "m").provenance.rows == 600


def test_a_missing_topic_is_named_and_not_created(kafka, model_path):
    done = dqwatch("run", model_path, "--brokers", kafka.brokers, "--topic", "absent", "--metrics-port", 0)
    assert_refused(done, "'absent'", "Unknown topic")
    assert kafka.partitions("absent") == kafka.partitions("absent.repaired") == 0


def test_an_unreachable_broker_is_named(model_path):
    address = f"127.0.0.1:{free_port()}"
    done = dqwatch("run", model_path, "--brokers", address, "--topic", "orders", "--metrics-port", 0)
    assert_refused(done, f"cannot reach Kafka at {address}", "refused", status=3)


@pytest.mark.parametrize("delivery", ["exactly-once", "at-least-once"])
def test_the_embedded_broker_carries_records_too(embedded, start_monitor, good_orders, delivery):
    embedded.send("orders", keyed([encode(good_orders[0]), encode(in_cents(good_orders[1]))]))
    monitor = start_monitor(embedded, "orders", "--delivery", delivery)
    assert [json.loads(m.value()) for m in embedded.reader("orders.repaired").wait_for(2)] == good_orders[:2]
    assert monitor.stop() == 0
