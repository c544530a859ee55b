"""A topic with several types of record."""

from dataclasses import replace

import pytest

from dqwatch.models.accepting import accept
from dqwatch.models.policy import SAFE_REPAIRS
from dqwatch.monitor.core.verdicts import judge
from dqwatch.monitor.formats.records import RecordReader
from dqwatch.monitor.offline.summary import Summary
from dqwatch.monitor.settings import FOR_FILES
from tests.helpers import encode, results_of, table_of
from tests.nested.records import events


def first_of(records, kind):
    return next(record for record in records if record["type"] == kind)


@pytest.mark.parametrize(
    ("kind", "change", "column", "reason"),
    [
        ("alarm", {"level": None}, "level", "missing"),
        ("alarm", {"level": 900}, "level", "out_of_range"),
        ("alarm", {"value": 21.5}, "value", "new_value"),
        ("reading", {"value": "smoke"}, "value", "wrong_type"),
        ("reading", {"gross": 500}, "gross", "unexpected_field"),
        ("reading", {"type": None}, "type", "missing"),
        ("reading", {"type": "reading "}, "type", "new_value"),
    ],
)
def test_each_type_has_its_own_fields_and_ranges(event_model, good_events, kind, change, column, reason):
    ((_, findings),) = results_of(event_model, [first_of(good_events, kind) | change])
    assert [(finding.column, finding.reason) for finding in findings] == [(column, reason)]


def test_a_types_own_relation_proves_a_repair_in_any_batch(event_model, good_events):
    true = first_of(good_events, "payment")
    wrong = true | {"gross": 100 * true["gross"]}
    ((alone, findings),) = results_of(event_model, [wrong])
    among, same = results_of(event_model, [*good_events[:50], wrong])[-1]
    assert alone == among == true
    assert [finding.explanation for finding in findings] == [finding.explanation for finding in same]


def test_the_false_flag_rate_holds_for_each_type(event_model):
    records = events(20_000, seed=2)
    flagged = event_model.check(table_of(records)).findings
    for kind in event_model.types.names:
        rows = [row for row, record in enumerate(records) if record["type"] == kind]
        assert sum(row in flagged for row in rows) <= 0.02 * len(rows), kind


def fired(model, records):
    events = []
    summary = Summary(model, replace(FOR_FILES, window_size=500), announce=lambda event, row: events.append(event))
    findings = summary.add(judge(model, RecordReader(model.columns).read([*map(encode, records)]), SAFE_REPAIRS))
    return findings, [(event.type, event.columns, event.reasons, "refund" in event.cause) for event in events]


@pytest.mark.parametrize("one_in", [3, 120])
def test_a_new_type_is_one_schema_event_and_no_finding(event_model, good_events, one_in):
    refund = {"type": "refund", "amount": 3, "why": "late"}
    records = [record if at % one_in else refund for at, record in enumerate(good_events)]
    assert fired(event_model, records) == ([], [("schema", ["type"], ["new_type"], False)])
    assert ("schema", ["type"], ["new_type"], False) not in fired(accept(event_model, {"type": ["refund"]}), records)[1]
