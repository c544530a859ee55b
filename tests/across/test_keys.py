"""Duplicates, and what one key's records may do from one to the next."""

from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dqwatch.models.history.faults import Timeline
from dqwatch.models.learning.stream_profile import Source
from dqwatch.models.policy import SAFE_REPAIRS
from dqwatch.models.recipe import Recipe, Role
from dqwatch.monitor.core.memory.stream_memory import StreamMemory
from dqwatch.monitor.core.origins import Origins
from dqwatch.monitor.core.verdicts import judge
from dqwatch.monitor.formats.batch import Batch
from dqwatch.monitor.offline import sampling
from tests.across import fleet
from tests.across.fleet import at, between, readings, table, taken
from tests.across.watching import Watched, seconds, train_rules
from tests.helpers import encode, route, some_orders, table_of, train


def test_training_learns_which_rule_each_column_keeps(fleet_model):
    rules = {rule.column: rule for rule in fleet_model.stream.keys.rules}
    assert (rules["meter"].rises, rules["load"].rises, rules["load"].most_step) == (True, False, None)
    assert rules["load"].resting == (0,)
    assert fleet_model.by_name["meter"].role is Role.COUNTER
    assert fleet_model.stream.keys.live_keys == fleet.DEVICES


def test_the_networks_take_meters_that_have_outgrown_training_and_devices_that_rest_for_right():
    model = train(table(readings(0, 2)).slice(0, 4000), key_field="device", time_field="time")
    watched = Watched(model, [table(readings(700, 703))])
    assert watched.events == []
    assert "meter" not in {finding.column for finding in watched.findings}
    assert watched.summary.error_ratio < 0.01


@pytest.mark.parametrize(
    ("change", "lasting", "reason"),
    [(-50, False, "went_back"), (-4000, True, "went_back"), (5000, False, "jump"), (5000, True, "jump")],
    ids=["dip", "replaced", "spike", "leap"],
)
def test_a_meters_wrong_step_flags_that_record_and_not_the_next(fleet_model, change, lasting, reason):
    columns = readings(3, 4)
    columns["meter"][1005 :: fleet.DEVICES if lasting else len(columns["meter"])] += change
    found = [one for one in Watched(fleet_model, [table(columns)]).findings if one.column == "meter"]
    assert [(one.row, one.reason) for one in found] == [(1005, reason)]


def test_a_reading_that_is_out_of_order_or_follows_a_pause_is_no_wrong_step(fleet_model):
    columns = readings(3, 4)
    rows = np.arange(len(columns["time"]))
    rows[[505, 565]] = rows[[565, 505]]
    rows = rows[(rows % fleet.DEVICES != 7) | (rows < 1000) | (rows > 1200)]
    assert [one for one in Watched(fleet_model, [table(taken(columns, rows))]).findings if one.column == "meter"] == []


def test_a_stuck_key_is_one_incident_with_its_true_start(fleet_model):
    columns = readings(3, 5)
    stuck = between(columns, at(3, 9), at(3, 15)) & (columns["device"] == 4)
    columns["load"][stuck] = 51.5
    watched = Watched(fleet_model, [table(columns)])
    event = watched.only_incident()
    assert (event.columns, event.reasons, seconds(event.started_at)) == (["load"], ["stuck"], at(3, 9) + 4 * 14)
    assert {*watched.rows_with("stuck")} <= {*np.flatnonzero(stuck)}
    assert len(watched.rows_with("stuck")) > stuck.sum() / 2
    assert b"unit-" not in msgspec.json.encode(watched.events)


def test_a_late_reading_neither_ends_a_stuck_keys_incident_nor_makes_its_key_quiet(fleet_model):
    columns = readings(3, 5)
    columns["load"][between(columns, at(3, 9), at(3, 15)) & (columns["device"] == 4)] = 51.5
    delay = 6 * 3600 * (np.arange(len(columns["time"])) == 24)
    late = taken(columns, np.argsort(columns["time"] + delay))
    assert Watched(fleet_model, [table(late)], window_size=100).only_incident().reasons == ["stuck"]


def test_keys_that_go_quiet_together_are_one_incident_and_a_later_one_is_another(fleet_model):
    columns = readings(3, 5)
    pair = between(columns, at(3, 8), at(4, 12)) & np.isin(columns["device"], (3, 12))
    later = between(columns, at(4, 8), at(4, 16)) & (columns["device"] == 9)
    kept = taken(columns, ~pair & ~later)
    watched = Watched(fleet_model, [table(kept)])
    assert [event.status for event in watched.events] == ["firing", "firing", "resolved", "resolved"]
    devices = [sorted(kept["device"][one.offset] for one in event.examples) for event in watched.fired]
    assert devices == [[3, 12], [9]]
    assert [event.reasons for event in watched.fired] == [["volume_low"]] * 2


def test_a_frozen_device_is_one_incident_and_a_warning_that_spreads_becomes_critical(fleet_model):
    stream = fleet_model.stream
    of_many = msgspec.structs.replace(stream, keys=msgspec.structs.replace(stream.keys, live_keys=100))
    columns = readings(3, 5)
    for device in range(4, 10):
        frozen = between(columns, at(3, 9 if device == 4 else 10), at(3, 15)) & (columns["device"] == device)
        for name in ("load", "meter"):
            columns[name][frozen] = columns[name][frozen][0]
    events = Watched(replace(fleet_model, stream=of_many), [table(columns)], window_size=100).events
    assert [(event.status, event.severity, sorted(event.columns)) for event in events] == [
        (status, severity, ["load", "meter"])
        for status, severity in [
            ("firing", "warning"),
            ("firing", "critical"),
            ("resolved", "warning"),
            ("resolved", "critical"),
        ]
    ]


def test_no_key_is_missed_in_a_night_that_training_did_not_see():
    model = train_rules(table(readings(0, 1)), key_field="device", time_field="time")
    (event,) = Watched(model, [table(readings(1, 5))]).fired
    assert (event.columns, event.severity) == ([], "warning")


def test_a_status_that_goes_back_or_skips_is_flagged_and_orders_that_end_are_not_missed():
    model = train_rules(pa.Table.from_pylist(fleet.orders(1000)), key_field="order_id")
    assert model.stream.keys.live_keys == 0
    events = fleet.orders(500, first=1000)
    assert Watched(model, [pa.Table.from_pylist(events)]).findings == []
    events = [event for event in events if (event["order_id"], event["status"]) != ("o-101100", "paid")]
    events.append(events[0] | {"status": "paid"})
    flagged = Watched(model, [pa.Table.from_pylist(events)]).rows_with("impossible_change")
    assert [(events[row]["order_id"], events[row]["status"]) for row in flagged] == [
        ("o-101100", "shipped"),
        (events[0]["order_id"], "paid"),
    ]


def test_retries_are_flagged_and_are_one_incident(fleet_model):
    columns = readings(3, 5)
    count = len(columns["time"])
    again = np.arange(1500, 3500, 10)
    order = np.argsort(np.concatenate([np.arange(count), again + 300.5]))
    watched = Watched(fleet_model, [table(taken(columns, np.concatenate([np.arange(count), again])[order]))])
    assert watched.only_incident().reasons == ["duplicate"]
    assert watched.rows_with("duplicate") == np.flatnonzero(order >= count).tolist()
    assert watched.rows_with("went_back") == []


def test_a_duplicate_goes_on_unless_it_is_asked_to_be_dropped(fleet_model):
    bodies = [encode(record) for record in table(readings(3, 4)).slice(0, 3).to_pylist()]
    for drop in (False, True):
        outcome = route(fleet_model, [*bodies, bodies[1]], drop_duplicates=drop).outcomes[3]
        assert (outcome.value, outcome.quarantined) == (bodies[1], drop)


def test_what_counts_as_a_duplicate_is_learned():
    def repeats(training, later, *more):
        return Watched(train_rules(table_of(training), *more), [table_of(later)]).rows_with("duplicate")

    orders = some_orders(600)
    updated = [orders[0], orders[0] | {"delivery": "pickup", "shipping_fee": 1.0}, orders[0]]
    assert repeats(orders, updated) == [2]  # an order's id may come again
    assert repeats(orders + orders[:30], updated) == []  # and here whole records do
    with_id = [[{"id": one["order_id"], "total": one["total"], "at": one["ordered_at"]} for one in orders]]
    with_id.append([with_id[0][0], with_id[0][0] | {"total": 9.5}])
    assert repeats(*with_id) == [1]
    assert repeats(*with_id, None, Source(change_share=1)) == []  # a row's update


def test_records_that_differ_only_in_their_type_or_in_what_the_model_cannot_read_are_no_duplicates():
    def event(number, kind, size="small"):
        return {"order_id": f"o-{100_000 + number}", "type": kind, "size": size, "time": at(0) + number, kind: 1}

    model = train_rules(table_of([event(at, ("paid", "sent")[at % 2]) for at in range(1000)]), time_field="time")
    kinds = ["paid", "sent", "lost", "found"]
    later = [*(event(2000, kind) for kind in kinds), event(2001, "paid", "huge"), event(2001, "paid", "tiny")]
    assert Watched(model, [table_of([*later, *later[:2]])]).rows_with("duplicate") == [6, 7]


def test_a_history_that_is_sampled_still_has_whole_keys_and_its_true_volume(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_ROWS", 12_000)
    recipe = {"key_field": "device", "time_field": "time"}
    sample = sampling.gather([Batch(table(readings(0, 10)))], recipe=Recipe(**recipe))
    assert sample.table.num_rows < sample.rows_read / 2
    model = train_rules(sample.table, sample.timeline, sample.source, **recipe)
    assert model.stream.keys.rules[0].most_step < 50
    watched = Watched(model, [table(readings(14, 17))])
    assert watched.events == []
    busy = [window for window in watched.event_windows if window.records]
    assert np.median([window.expected / window.records for window in busy]) == pytest.approx(1, abs=0.1)


def test_message_keys_are_followed_within_their_partition():
    events = fleet.orders(1000)
    keys = np.array([int(event.pop("order_id")[2:]) for event in events], np.uint64)
    timeline = Timeline(np.arange(len(keys)), keys=keys, partitions=(keys % 3).astype(int))
    model = train_rules(pa.Table.from_pylist(events), timeline)
    verdicts = judge(model, Batch(pa.table({"status": ["placed", "shipped"], "items": [1, 1]})), SAFE_REPAIRS)

    def flagged(partitions, own):
        origins = Origins(np.array(partitions), np.arange(2), np.full(2, np.nan), lambda: np.array(own, np.uint64))
        return [*StreamMemory(model, 1, 3).recall(verdicts, origins).verdicts.findings]

    assert (flagged([0, 0], [7, 7]), flagged([0, 0], [7, 8]), flagged([0, 1], [7, 7])) == ([1], [], [])


@pytest.fixture(scope="module")
def troubled(fleet_model):
    """Records with every kind of fault, in three partitions, some with offsets far apart."""
    rng = np.random.default_rng(0)
    columns = taken(readings(3, 4), np.sort(np.concatenate([np.arange(1500), rng.integers(1500, size=60)])))
    columns["load"][(columns["device"] == 4) & (columns["time"] > at(3, 9))] = 51.5
    columns["meter"][rng.integers(1500, size=40)] = rng.choice([np.nan, 3, 10**5], 40)
    offsets = np.cumsum(np.where(np.arange(1560) == 90, 10**6, 1))
    return table(columns), Origins(columns["device"] % 3, offsets, np.full(1560, np.nan))


@given(cuts=st.sets(st.integers(1, 1559), max_size=8))
def test_findings_do_not_depend_on_how_records_are_batched(fleet_model, troubled, cuts):
    records, origins = troubled

    def findings(bounds):
        memory, found = StreamMemory(fleet_model, 1, 3), []
        for start, end in zip([0, *bounds], [*bounds, records.num_rows]):
            verdicts = judge(fleet_model, Batch(records.slice(start, end - start)), SAFE_REPAIRS)
            own = memory.keep(memory.recall(verdicts, origins.take(range(start, end)))).findings
            found += [(start + row, one.reason, one.explanation) for row in own for one in own[row]]
        return found

    whole = findings([])
    assert {"stuck", "duplicate", "jump", "went_back"} <= {reason for _, reason, _ in whole}
    assert findings(sorted(cuts)) == whole
