"""The example app, as a worker process."""

import sys
from random import Random

import pytest

from dqwatch.monitor.demo.orders import in_cents
from tests.helpers import ROOT, encode
from tests.kafka.harness.client import keyed
from tests.processes import eventually

EXAMPLE = ROOT / "examples/faust_app.py"
# The example, with a quick group, and a monitor that raises at a given record.
FAULTY = f"""
import os, runpy
from dqwatch.monitor.kafka.sink import Sink

def pass_on(self, messages, *rest, real=Sink.pass_on, **named):
    if any(message.key() == os.environ["RAISE_AT"].encode() for message in messages):
        raise RuntimeError("a fault")
    real(self, messages, *rest, **named)

Sink.pass_on = pass_on
app = runpy.run_path({str(EXAMPLE)!r})["app"]
app.conf.broker_session_timeout, app.conf.broker_heartbeat_interval, app.conf.broker_commit_interval = 3, 0.5, 0.2
app.main()
"""


def start_worker(start_process, kafka, topic, model_path, script=EXAMPLE, **variables):
    variables |= {"MODEL": model_path, "TOPIC": topic, "BROKER": kafka.brokers, "METRICS_PORT": 0}
    return start_process(sys.executable, script, "worker", "--without-web", "-l", "info", env=variables)


@pytest.fixture
def faulty(tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY)
    return tmp_path / "faulty.py"


def test_raising_and_being_killed_lose_nothing(kafka, start_process, model_path, good_orders, faulty):
    topic, count = kafka.new_topic(2), 60_000
    kafka.send(topic, keyed(Random(0).choices([*map(encode, good_orders), None], k=count), 2))
    raising = start_worker(start_process, kafka, topic, model_path, faulty, RAISE_AT=20_000)
    assert raising.process.wait(180) != 0
    reader = kafka.reader(f"{topic}.repaired")
    before = len(reader.wait_for(1))
    assert before < count

    killed = start_worker(start_process, kafka, topic, model_path, faulty, RAISE_AT=-1)
    eventually(lambda: killed.metric("dqwatch_records_total") > 5000, pause=0.02)
    killed.kill()
    last = start_worker(start_process, kafka, topic, model_path, faulty, RAISE_AT=-1)
    eventually(lambda: len({message.key() for message in reader.drain(1)}) == count)
    assert last.metric("dqwatch_records_total") < count, "it committed nothing, so the test proves nothing"


def test_an_incident_outlives_the_worker(kafka, start_process, model_path, good_orders, faulty):
    topic = kafka.new_topic()
    kafka.send(topic, [encode(in_cents(order)) for order in good_orders[:1000]])
    first, alerts = (
        start_worker(start_process, kafka, topic, model_path, faulty, RAISE_AT=-1),
        kafka.reader(f"{topic}.alerts"),
    )
    alerts.events(1)
    assert first.metric("dqwatch_incidents_open", type="errors") == 1
    assert first.stop() == 0
    kafka.send(topic, map(encode, good_orders[1000:3000]))
    start_worker(start_process, kafka, topic, model_path)
    firing, resolved = alerts.events(2)
    assert (firing["columns"], resolved["status"], resolved["incident"]) == (["total"], "resolved", firing["incident"])
