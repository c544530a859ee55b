"""What a release has written must open in every later one."""

import json
from pathlib import Path

import pyarrow as pa
import pytest

from dqwatch.models import store
from dqwatch.models.model import Usual
from dqwatch.monitor.incidents.tracker import Tracker
from dqwatch.monitor.kafka.ledger import decode_entry
from dqwatch.monitor.windows import Window

STORED = Path(__file__).with_name("stored")
EXPECTED = json.loads((STORED / "findings.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["findings"])
def test_a_stored_model_judges_as_it_did(name):
    findings = store.load(STORED / name).check(pa.Table.from_pylist(EXPECTED["records"])).findings
    assert [[f.row, f.column, f.reason, f.suggested, f.applied] for f in findings] == EXPECTED["findings"][name]


def test_stored_incidents_go_on_and_resolve():
    _, counts, snapshot = map(decode_entry, (STORED / "state1.jsonl").read_bytes().splitlines())
    tracker = Tracker("orders", Usual(0.003, 400.0), {})
    tracker.state = snapshot.state
    assert tracker.observe(counts.window) == []
    events = tracker.observe(Window(5000, counts.window.closed_at + 60))
    assert [(event.status, *event.columns) for event in events] == [("resolved", "gross"), ("resolved", "coupon")]
