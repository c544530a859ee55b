"""Faults that no one record shows, through real Apache Kafka. Most monitors are on threads, which start at once."""

import json
import shutil
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import ConfigResource

from dqwatch.models import store
from dqwatch.monitor.kafka import key_store, sink
from dqwatch.monitor.runtime.processor import Processor
from dqwatch.monitor.runtime.reload import ModelFile
from dqwatch.monitor.settings import Settings
from tests.helpers import ROOT, dqwatch, encode
from tests.kafka.harness.client import watching
from tests.kafka.harness.fleet import (
    BACKLOG_START_ERROR,
    DEVICES,
    HOUR,
    KEEPS_OLD_RECORDS,
    MINUTE,
    QUIET_DEVICE,
    RECORDS_AN_HOUR,
    SIGNS,
    SITES,
    TRAINED_UNTIL,
    Fault,
    assert_each_fired_and_resolved_once,
    findings_of,
    fleet,
    history,
    number_of,
    stories_of,
)
from tests.processes import eventually

PARTITIONS = 4
OLD_MODEL = ROOT / "tests/stored/format3-default.model"
QUICK = Settings(window_seconds=0.5, resolve_seconds=0.5)
PROMPT = {"heartbeat.interval.ms": "100"}  # to hear of a rebalance


def new_topic(kafka, partitions=PARTITIONS):
    return kafka.new_topic(partitions, KEEPS_OLD_RECORDS)


@contextmanager
def two_instances(kafka, topic, model, properties=()):
    properties = PROMPT | dict(properties)
    with watching(kafka, topic, model, properties), watching(kafka, topic, model, properties):
        yield


def feed(kafka, topic, messages, earlier=0, step=RECORDS_AN_HOUR):
    """As a live stream is read: no partition gets more than a step ahead of another."""
    output = kafka.reader(f"{topic}.repaired")
    for start in range(0, len(messages), step):
        kafka.send(topic, messages[start : start + step])
        output.wait_for(earlier + min(start + step, len(messages)), quiet_seconds=0.02)
    return output.messages


def across_records(messages):
    """By each record's number, the reasons that only earlier records can give."""
    reasons = {"duplicate", "went_back", "jump", "stuck"}
    found = {number_of(one): [f["reason"] for f in findings_of(one) if f["reason"] in reasons] for one in messages}
    return {number: own for number, own in found.items() if own}


def repeats_in(messages):
    firsts = {message["value"]: number for number, message in reversed([*enumerate(messages)])}
    return {number for number, message in enumerate(messages) if firsts[message["value"]] != number}


def changed(message, **values):
    return message | {"value": encode(json.loads(message["value"]) | values)}


def test_on_a_live_stream_each_fault_fires_and_resolves_once(kafka, start_monitor, fleet_model_path):
    faults = [Fault(kind, 2 + 5 * at) for at, kind in enumerate(("drop", "stuck", "duplicates", "late", "quiet"))]
    topic, messages = new_topic(kafka), fleet(26, faults, PARTITIONS)
    monitors = [start_monitor(kafka, topic, model=fleet_model_path) for _ in range(2)]
    eventually(lambda: kafka.shares(f"dqwatch.{topic}") == [2, 2])

    output = feed(kafka, topic, messages)
    assert_each_fired_and_resolved_once(kafka.reader(f"{topic}.alerts").settled_events(), faults)
    assert {number for number, own in across_records(output).items() if own == ["duplicate"]} == repeats_in(messages)
    assert all(monitor.metric("dqwatch_records_total") > len(messages) / 3 for monitor in monitors)
    assert [monitor.stop() for monitor in monitors] == [0, 0]


@pytest.mark.parametrize("fetched_bytes", [2**18, 2**23], ids=["hours apart", "one partition after another"])
def test_a_backlog_that_is_read_unevenly_gives_each_fault_its_own_incident(kafka, fleet_model, fetched_bytes):
    kinds = ("scaled", "drop", "stuck", "duplicates", "late", "quiet", "scaled")
    faults = [Fault(kind, 3 + 9 * at, hours=4) for at, kind in enumerate(kinds)]
    topic, messages = new_topic(kafka), fleet(64, faults, PARTITIONS)
    kafka.send(topic, messages, {"batch.size": 2**18})
    with two_instances(kafka, topic, fleet_model, {"max.partition.fetch.bytes": str(fetched_bytes)}):
        assert len(kafka.reader(f"{topic}.repaired").wait_for(len(messages))) == len(messages)
        events = kafka.reader(f"{topic}.alerts").settled_events()
    assert_each_fired_and_resolved_once(events, faults, BACKLOG_START_ERROR)


def test_partitions_that_differ_are_no_drift_and_do_not_hide_one(kafka, fleet_model):
    topic, messages = new_topic(kafka, len(SITES)), fleet(30, partitions=len(SITES))  # each has one site
    backlog, rest = messages[: 24 * RECORDS_AN_HOUR], messages[24 * RECORDS_AN_HOUR :]
    kafka.send(topic, backlog)
    with watching(kafka, topic, fleet_model, {"max.partition.fetch.bytes": str(2**23)}):
        kafka.reader(f"{topic}.repaired").wait_for(len(backlog))
        warm = [changed(one, temperature=21 + number % 97 / 50) for number, one in enumerate(rest)]
        feed(kafka, topic, warm, earlier=len(backlog))
        events = kafka.reader(f"{topic}.alerts").events(1)
    assert [(event["columns"], event["reasons"]) for event in events] == [(["temperature"], ["shifted"])]


def test_a_model_of_a_topic_goes_by_the_messages_keys_and_timestamps(kafka, tmp_path):
    def bare(messages):
        records = (json.loads(message["value"]) for message in messages)
        values = (encode({name: one[name] for name in ("event_id", "temperature", "meter")}) for one in records)
        return [message | {"value": value} for message, value in zip(messages, values)]

    past = new_topic(kafka)
    kafka.send(past, bare(history(3, PARTITIONS)))
    done = dqwatch("train", "--brokers", kafka.brokers, "--topic", past, "--out", tmp_path / "model")
    assert done.returncode == 0, done.stderr

    # The fall comes a day after the history, at an hour whose volume is known.
    faults, topic = [Fault("drop", 22, hours=1), Fault("stuck", 25)], new_topic(kafka)
    with two_instances(kafka, topic, store.load(tmp_path / "model")):
        feed(kafka, topic, bare(fleet(8, faults, PARTITIONS, TRAINED_UNTIL + 20 * HOUR)))
        assert_each_fired_and_resolved_once(kafka.reader(f"{topic}.alerts").settled_events(), faults)


def test_a_busy_stream_that_stops_is_missed_by_the_wall_clock(kafka, fleet_model, monkeypatch):
    clock = SimpleNamespace(ahead=0, time=lambda: time.time() + clock.ahead)
    monkeypatch.setattr(sink, "time", clock)
    topic, messages = new_topic(kafka), fleet(4, partitions=PARTITIONS)
    silence = Fault("drop", 2, hours=0.75)
    with two_instances(kafka, topic, fleet_model):
        eventually(lambda: kafka.shares(topic) == [2, 2])
        feed(kafka, topic, [one for one in messages if one["timestamp"] < 1000 * silence.start])
        alerts, fired_after = kafka.reader(f"{topic}.alerts"), None
        for minutes in range(1, 46):
            clock.ahead += MINUTE
            fired_after = fired_after or (alerts.drain(0.1) and minutes)
            time.sleep(0.05)
        assert 2 < fired_after < 15
        kafka.send(topic, [one for one in messages if one["timestamp"] >= 1000 * (silence.start + 45 * MINUTE)])
        assert_each_fired_and_resolved_once(alerts.settled_events(), [silence])


def test_a_quiet_key_is_back_once_it_sends_what_it_has_stored_up(kafka, fleet_model):
    away, topic = Fault("quiet", 1, hours=1.5), new_topic(kafka)

    def sent_at(message):
        stored = message["key"] == b"meter-%03d" % QUIET_DEVICE and away.covers(message["timestamp"] / 1000)
        return 1000 * (away.start + away.hours * HOUR) if stored else message["timestamp"]

    with watching(kafka, topic, fleet_model):
        feed(kafka, topic, sorted(fleet(4, partitions=PARTITIONS), key=sent_at))
        stories = stories_of(kafka.reader(f"{topic}.alerts").settled_events())
    assert [story.statuses for story in stories if story.sign == SIGNS["quiet"]] == [["firing", "resolved"]]


def test_dropped_duplicates_go_to_quarantine_and_each_first_copy_goes_on(kafka, start_monitor, fleet_model_path):
    topic, messages = new_topic(kafka), fleet(2, [Fault("duplicates", 0, hours=1)], PARTITIONS)
    kafka.send(topic, messages)
    start_monitor(kafka, topic, "--drop-duplicates", "--keys-topic", f"{topic}-memory", model=fleet_model_path)
    repeats = repeats_in(messages)
    held = kafka.reader(f"{topic}.quarantine").wait_for(len(repeats))
    assert across_records(held) == {number: ["duplicate"] for number in repeats} != {}
    assert all(message.value() == messages[number_of(message)]["value"] for message in held)
    output = kafka.reader(f"{topic}.repaired").wait_for(len(messages) - len(repeats))
    assert sorted(map(number_of, output)) == sorted({*range(len(messages))} - repeats)
    assert (kafka.partitions(f"{topic}-memory"), kafka.partitions(f"{topic}.keys")) == (PARTITIONS, 0)


def test_the_doctor_looks_at_the_keys_topic_of_a_model_that_needs_it(kafka, fleet_model_path):
    topic = new_topic(kafka)
    done = dqwatch("doctor", fleet_model_path, "--brokers", kafka.brokers, "--topic", topic)
    assert f"topic {topic}.keys: would be created with {PARTITIONS} partition(s)" in done.stdout, done.stderr
    assert kafka.partitions(f"{topic}.keys") == 0


class Probe:
    """Sends the fleet's records in turn, and shows what the monitors remember of those that went before."""

    def __init__(self, kafka, topic):
        self.kafka, self.topic, self.messages = kafka, topic, fleet(2, partitions=kafka.partitions(topic))
        self.output, self.taken, self.numbered = None, 0, 0

    def send(self, messages):
        """What is found across records in them, by their place."""
        first, self.numbered = self.numbered, self.numbered + len(messages)
        self.kafka.send(self.topic, [one | {"headers": {"n": b"%d" % n}} for n, one in enumerate(messages, first)])
        self.output = self.output or self.kafka.reader(f"{self.topic}.repaired")
        self.output.wait_for(self.numbered, quiet_seconds=0.02)
        return {number - first: own for number, own in across_records(self.output.messages[first:]).items()}

    def next(self, count):
        self.taken += count
        return self.messages[self.taken - count : self.taken]

    def assert_all_is_remembered(self):
        """Each meter goes back, by too little for a jump. Then earlier records come again."""
        earlier = self.messages[: self.taken : 7]
        back = [changed(one, meter=round(json.loads(one["value"])["meter"] - 3.9, 2)) for one in self.next(DEVICES)]
        wanted = [["went_back"]] * DEVICES + [["duplicate"]] * len(earlier)
        assert self.send(back + earlier) == dict(enumerate(wanted))
        assert self.send(self.next(3 * DEVICES)) == {}


@pytest.mark.parametrize("strategy", ["range", "cooperative-sticky"])
def test_ids_and_keys_are_remembered_across_a_restart_and_rebalances(kafka, fleet_model, strategy):
    topic, properties = new_topic(kafka), PROMPT | {"partition.assignment.strategy": strategy}
    probe = Probe(kafka, topic)
    with watching(kafka, topic, fleet_model, properties):
        assert probe.send(probe.next(10 * DEVICES)) == {}
    with watching(kafka, topic, fleet_model, properties):
        probe.assert_all_is_remembered()
        with watching(kafka, topic, fleet_model, properties):
            eventually(lambda: kafka.shares(topic) == [2, 2])
            probe.assert_all_is_remembered()
        probe.assert_all_is_remembered()


def test_the_memory_is_restored_from_a_log_that_has_had_snapshots_and_compaction(kafka, fleet_model, monkeypatch):
    monkeypatch.setattr(key_store, "_LEAST_LOG_BYTES", 0)
    monkeypatch.setattr(key_store, "_BLOCK_BYTES", 2000)
    topic = new_topic(kafka, 1)
    eager = {"cleanup.policy": "compact", "segment.ms": "200", "min.cleanable.dirty.ratio": "0.01"}
    kafka.new_topic(1, eager, name=f"{topic}.keys")
    probe, live = Probe(kafka, topic), kafka.reader(f"{topic}.keys")

    def snapshots(reader):
        return sum(message.key() == f"{topic}/keys/0".encode() for message in reader.wait_for(1))

    with watching(kafka, topic, fleet_model):
        for _ in range(12):
            assert probe.send(probe.next(4 * DEVICES)) == {}
            live.drain(0.02)
    written = snapshots(live)
    assert written > 2
    eventually(lambda: snapshots(kafka.reader(f"{topic}.keys")) < written)
    with watching(kafka, topic, fleet_model):
        probe.assert_all_is_remembered()


def test_records_that_are_read_again_at_least_once_get_the_same_findings(kafka, fleet_model):
    faults = [Fault("stuck", 1, hours=2), Fault("duplicates", 2, hours=0.5)]
    topic, messages = new_topic(kafka, 1), fleet(5, faults)
    committed, written = 2 * RECORDS_AN_HOUR, 5 * RECORDS_AN_HOUR // 2
    with watching(kafka, topic, fleet_model, exactly_once=False):
        feed(kafka, topic, messages[:written])
    # As after a crash between the batch's outputs and its commit.
    rewound = ConsumerGroupTopicPartitions(topic, [TopicPartition(topic, 0, committed)])
    kafka.admin.alter_consumer_group_offsets([rewound])[topic].result(60)
    kafka.send(topic, messages[written:])
    with watching(kafka, topic, fleet_model, exactly_once=False):
        output = kafka.reader(f"{topic}.repaired").wait_for(len(messages) + written - committed)
        events = kafka.reader(f"{topic}.alerts").settled_events()
    first, again = (across_records(part) for part in (output[committed:written], output[written:]))
    assert {number: own for number, own in again.items() if number < written} == first
    assert {reason for own in first.values() for reason in own} == {"stuck", "duplicate"}
    assert [story.statuses for story in stories_of(events)] == [["firing", "resolved"]] * 2


@pytest.fixture
def upgradable(kafka, tmp_path, fleet_model_path):
    """A topic and its processor, whose model is of an old format until `upgrade` is called."""
    topic, path = new_topic(kafka), tmp_path / "model"
    shutil.copy(OLD_MODEL, path)

    def upgrade():
        shutil.copy(fleet_model_path, tmp_path / "next").replace(path)

    return topic, Processor(ModelFile(path, "cpu"), topic, QUICK), upgrade


def test_the_keys_topic_is_made_only_once_a_model_needs_it(kafka, upgradable, fleet_model):
    topic, processor, upgrade = upgradable
    probe = Probe(kafka, topic)
    with watching(kafka, topic, processor):
        probe.send(history(1, PARTITIONS)[:10])
        assert kafka.partitions(f"{topic}.keys") == 0
        upgrade()
        eventually(lambda: processor.model.id == fleet_model.id)
        assert probe.send(probe.next(10 * DEVICES)) == {}
    (described,) = kafka.admin.describe_configs([ConfigResource("topic", f"{topic}.keys")]).values()
    assert (kafka.partitions(f"{topic}.keys"), described.result()["cleanup.policy"].value) == (PARTITIONS, "compact")
    with watching(kafka, topic, fleet_model):
        probe.assert_all_is_remembered()


def test_a_new_model_is_rejected_if_its_keys_topic_would_lose_what_it_remembers(kafka, upgradable, caplog):
    topic, processor, upgrade = upgradable
    kafka.new_topic(PARTITIONS, {"cleanup.policy": "delete"}, name=f"{topic}.keys")
    probe, old = Probe(kafka, topic), processor.model
    with watching(kafka, topic, processor):
        probe.send(probe.next(10))
        upgrade()
        eventually(lambda: f"on topic '{topic}.keys', cleanup.policy is delete" in caplog.text)
        probe.send(probe.next(10))
    assert processor.model is old
