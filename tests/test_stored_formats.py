"""What a release has written must open in every later one."""

import json
from pathlib import Path

import pyarrow as pa
import pytest

from dqwatch.models import store
from dqwatch.models.accepting import accept
from dqwatch.models.data.repairs import SAFE_REPAIRS
from dqwatch.models.model import UsualRatio
from dqwatch.monitor.core.windows import Window
from dqwatch.monitor.incidents.tracker import Tracker
from dqwatch.monitor.kafka.state_store import decode_entry
from tests.helpers import LIKELY

STORED = Path(__file__).with_name("stored")
EXPECTED = json.loads((STORED / "findings.json").read_text())


def judged(name, records, repair):
    findings = store.load(STORED / name).check(pa.Table.from_pylist(records), repair).reported()
    return [[f.row, f.column, f.reason, f.suggested, f.applied] for f in findings]


@pytest.mark.parametrize("name", EXPECTED["findings"])
def test_a_model_of_format_1_repairs_under_likely_what_it_did_by_default(name):
    assert judged(name, EXPECTED["records"], LIKELY) == EXPECTED["findings"][name]


def test_a_model_of_format_1_needs_a_witness_too_also_once_it_is_written_again(tmp_path):
    store.save(accept(store.load(STORED / "format1-default.model"), {"city": ["Graz"]}), tmp_path / "accepted")
    for path in (STORED / "format1-default.model", tmp_path / "accepted"):
        assert judged(path, EXPECTED["records"], SAFE_REPAIRS) == [
            [1, "city", "typo", "Lisbon", False],
            [2, "gross", "scale", "17", True],
            [3, "net", "missing", "25", True],
        ]


def test_a_model_of_format_2_keeps_its_witnesses_ids_and_restraints():
    expected = json.loads((STORED / "findings2.json").read_text())
    assert judged("format2-default.model", expected["records"], SAFE_REPAIRS) == expected["findings"]


def test_stored_incidents_go_on_and_resolve():
    _, counts, snapshot = map(decode_entry, (STORED / "state1.jsonl").read_bytes().splitlines())
    tracker = Tracker("orders", UsualRatio(0.003, 400.0), {})
    tracker.state = snapshot.state
    assert tracker.feed([counts.window]).events == []
    events = tracker.feed([Window(5000, counts.window.closed_at + 60)]).events
    assert [(event.status, *event.columns) for event in events] == [("resolved", "gross"), ("resolved", "coupon")]
