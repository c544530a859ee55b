"""Other groups, other releases and a lost state topic, with the monitors on threads so that waits can be short."""

import json
from concurrent.futures import wait
from threading import Event

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException

from dqwatch.models.errors import LastingError
from dqwatch.monitor.demo.orders import in_cents
from dqwatch.monitor.incidents import orphans
from dqwatch.monitor.kafka import consumer, state_store
from tests.helpers import encode
from tests.kafka.harness.client import watching
from tests.processes import eventually


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(orphans, "ORPHAN_SECONDS", 4)
    monkeypatch.setattr(state_store, "_SNAPSHOT_SECONDS", 0.5)


@pytest.fixture
def faulty(kafka, good_orders):
    """A topic whose records so far are all wrong."""
    topic = kafka.new_topic()
    kafka.send(topic, [encode(in_cents(order)) for order in good_orders[:200]])
    return topic


def histories(events):
    found = {}
    for event in events:
        found.setdefault(event["incident"], []).append(event["status"])
    return [*found.values()]


def recover(kafka, topic, good_orders):
    kafka.send(topic, map(encode, good_orders[200:2500]))


def test_the_incident_of_a_stopped_trial_is_resolved_once_and_that_of_a_running_one_is_not(
    kafka, model, faulty, good_orders
):
    with watching(kafka, faulty, model, group=f"{faulty}-trial", observe_only=True):
        alerts = kafka.reader(f"{faulty}.alerts")
        alerts.events(1)
        with watching(kafka, faulty, model):
            alerts.events(2)
            assert histories(map(json.loads, (m.value() for m in alerts.drain(6)))) == [["firing"], ["firing"]]
    with watching(kafka, faulty, model):
        assert histories(alerts.events(3)) == [["firing", "resolved"], ["firing"]]
        recover(kafka, faulty, good_orders)
        alerts.events(4)
    with watching(kafka, faulty, model, group=f"{faulty}-trial", observe_only=True) as trial:
        eventually(lambda: trial.processor.metrics.registry.get_sample_value("dqwatch_windows_total") >= 2)
        alerts.drain(2)
    assert histories(alerts.events()) == [["firing", "resolved"]] * 2


def test_an_incident_is_resolved_after_its_state_topic_was_deleted(kafka, model, faulty):
    with watching(kafka, faulty, model):
        alerts = kafka.reader(f"{faulty}.alerts")
        alerts.events(1)
    kafka.admin.delete_topics([f"{faulty}.state"])[f"{faulty}.state"].result(60)
    eventually(lambda: not kafka.partitions(f"{faulty}.state"))
    with watching(kafka, faulty, model):
        firing, resolved = alerts.events(2)
    assert resolved == firing | {"status": "resolved", "error_ratio": 0, "time": resolved["time"]}


def test_entries_of_a_newer_release_stop_nothing_and_its_incident_still_resolves(
    kafka, model, faulty, good_orders, caplog
):
    with watching(kafka, faulty, model):
        alerts = kafka.reader(f"{faulty}.alerts")
        alerts.events(1)
    newer = {"state": {"type": "state.9", "new": 1}, "window/0": {"type": "window.1", "window": {"rows": "many"}}}
    kafka.send(f"{faulty}.state", [{"key": f"{faulty}/{key}", "value": encode(entry)} for key, entry in newer.items()])
    kafka.send(f"{faulty}.alerts", [encode({"version": 2, "type": "volume", "incident": "x", "status": "other"})])
    recover(kafka, faulty, good_orders)
    with watching(kafka, faulty, model):
        assert histories(alerts.events(3)) == [["firing", "resolved"], ["other"]]
        assert len(kafka.reader(f"{faulty}.repaired").wait_for(2500)) == 2500
    assert "this release cannot read" in caplog.text


def test_a_second_group_is_refused_the_same_output_until_it_takes_it_over(kafka, model, faulty):
    with watching(kafka, faulty, model):
        out = kafka.reader(f"{faulty}.repaired")
        out.wait_for(200)
        refusal = pytest.raises(LastingError, match=f"the group '{faulty}' writes to topic '{faulty}.repaired'")
        with refusal, watching(kafka, faulty, model, group="second") as second:
            second.running.result(60)
    assert len(out.drain(1)) == 200
    with pytest.raises(LastingError, match="the group 'second' writes"), watching(kafka, faulty, model) as first:
        eventually(lambda: first.health.ready)
        with watching(kafka, faulty, model, group="second", take_over=True):
            wait([first.running], 60)


def test_a_consumer_that_hangs_in_closing_holds_no_stop_up(kafka, model, good_orders, monkeypatch, caplog):
    class Hanging(Consumer):
        def close(self):
            released.wait(60)
            super().close()

    released, topic = Event(), kafka.new_topic(1)
    monkeypatch.setattr(consumer, "Consumer", Hanging)
    monkeypatch.setattr(consumer, "_CLOSE_SECONDS", 0.2)
    kafka.send(topic, [encode(good_orders[0])])
    with watching(kafka, topic, model):
        kafka.reader(f"{topic}.repaired").wait_for(1)
    released.set()
    assert "has not closed within 0.2 s" in caplog.text


def test_a_consumer_that_fails_in_closing_is_one_line_of_the_log(kafka, model, monkeypatch, caplog):
    class Failing(Consumer):
        def close(self):
            super().close()
            raise KafkaException(KafkaError(KafkaError._FATAL, "fenced"))

    monkeypatch.setattr(consumer, "Consumer", Failing)
    with watching(kafka, kafka.new_topic(1), model) as monitor:
        eventually(lambda: monitor.health.ready)
    assert "could not close: fenced" in caplog.text
