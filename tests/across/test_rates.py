"""Each field, type and segment against its own usual rate, and calm where a change is slow or looks intended."""

import numpy as np
import pyarrow as pa
import pytest

from dqwatch.models.stream.clock import DAY, HOUR
from dqwatch.monitor.formats.batch import Batch
from dqwatch.monitor.formats.records import read_all_fields
from dqwatch.monitor.offline.sampling import gather
from dqwatch.monitor.runtime.processor import Processor
from dqwatch.monitor.settings import Settings
from tests.across.fleet import at, between, readings, table
from tests.across.watching import Watched, seconds, train_rules
from tests.helpers import arrivals, encode, table_of


def shop(count, seed, spoil=lambda at, event: event):
    """One event in 200 is a refund."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice(["view", "buy", "refund"], count, p=[0.8, 0.195, 0.005]).tolist()
    fields = {"view": "page", "buy": "price", "refund": "amount"}
    shops = rng.choice(["large", "small"], count, p=[0.995, 0.005]).tolist()
    events = ({"type": kind, fields[kind]: int(rng.integers(1, 90)), "shop": own} for kind, own in zip(kinds, shops))
    return [spoil(at, event) for at, event in enumerate(events)]


@pytest.fixture(scope="module")
def shop_model():
    return train_rules(table_of(shop(20_000, 0)))


def test_a_fault_in_a_rare_type_is_one_incident(shop_model):
    def spoil(at, event):
        return event | {"amount": None} if event["type"] == "refund" and 5000 < at < 25_000 else event

    event = Watched(shop_model, [table_of(shop(50_000, 1, spoil))]).only_incident()
    assert (event.columns, event.reasons, "3rd commonest type" in event.cause) == (["amount"], ["missing"], True)


def test_a_fault_in_a_small_segment_is_one_incident_that_ends_when_the_segment_does(shop_model):
    def spoil(at, event):
        if at > 25_000:
            return event | {"shop": "large"}
        return event | {"page": "?"} if event["shop"] == "small" and event["type"] == "view" and at > 5000 else event

    processor = Processor(shop_model, "shop", Settings(segment="shop", resolve_seconds=0))
    step = processor.step(arrivals([*map(encode, shop(150_000, 1, spoil))]), 0)
    firing, resolved = processor.new_tracker().feed(step.windows).events
    assert (firing.columns, firing.segment.value, resolved.status) == (["page"], "small", "resolved")


def test_the_user_sets_the_least_effect_and_how_rare_false_incidents_are(fleet_model):
    def fired(every, **settings):
        columns = readings(3, 10)
        columns["meter"][::every] = np.nan
        return [event.columns for event in Watched(fleet_model, [table(columns)], **settings).fired]

    assert (fired(23), fired(23, least_effect=0.1)) == ([["meter"]], [])
    assert (fired(143), fired(143, least_effect=0.002)) == ([], [["meter"]])
    columns = readings(3, 4)
    columns["meter"][1000:1030] = np.nan
    rates = (1e-2, 1e-20)
    assert [len(Watched(fleet_model, [table(columns)], false_incident_rate=rate).fired) for rate in rates] == [1, 0]


def test_nulls_are_an_incident_only_far_above_their_usual_share(fleet_model):
    def with_nulls(share):
        columns = readings(3, 6)
        lost = np.random.default_rng(0).random(len(columns["time"])) < share
        columns["signal"][lost & between(columns, at(3, 12), at(4, 12))] = np.nan
        return Watched(fleet_model, [table(columns)])

    assert with_nulls(0.1).events == []
    event = with_nulls(0.6).only_incident()
    assert (event.columns, event.reasons, event.severity) == (["signal"], ["more_nulls"], "critical")
    assert seconds(event.started_at) == pytest.approx(at(3, 12), abs=HOUR / 4)


@pytest.mark.parametrize(("deletes", "reasons"), [(50, []), (3000, [["deletes"]])])
def test_a_wave_of_deletes_is_an_incident_also_with_no_record_between_them(fleet_model, deletes, reasons):
    records = table(readings(3, 5))
    batches = [records.slice(0, 2000), Batch(records.slice(0, 0), passed={*range(deletes)}), records.slice(2000)]
    watched = Watched(fleet_model, batches)
    assert [event.reasons for event in watched.events] == reasons * 2


def test_the_usual_share_of_deletes_is_learned_from_change_events():
    def changes(count, deleted, first=0):
        rng = np.random.default_rng(first)
        rows = ({"id": first + at, "stock": int(rng.integers(100))} for at in range(count))
        events = ({"op": "d", "after": None} if rng.random() < deleted else {"op": "c", "after": row} for row in rows)
        return [encode(event | {"source": {}}) for event in events]

    sample = gather([read_all_fields(changes(5000, 0.3))])
    processor = Processor(
        train_rules(sample.table, sample.timeline, sample.source), "stock", Settings(resolve_seconds=0)
    )
    bodies = [*changes(5000, 0.35, 10_000), *changes(5000, 0.95, 20_000), *changes(5000, 0.3, 30_000)]
    firing, resolved = processor.new_tracker().feed(processor.step(arrivals(bodies), 0).windows).events
    assert (firing.reasons, resolved.status) == (["deletes"], "resolved")
    assert firing.examples[0].offset > 3000


def test_a_new_version_is_one_warning_that_hides_no_fault_in_any_column(fleet_model):
    columns = readings(3, 9)
    rolled_out = np.random.default_rng(0).random(len(columns["time"])) < (columns["time"] - at(4)) / (2 * DAY)
    columns["vendor"] = np.where(rolled_out & (columns["vendor"] == "acme"), "bolt", columns["vendor"]).astype(object)
    (event,) = Watched(fleet_model, [table(columns)]).events
    assert (event.columns, event.reasons, event.severity) == (["vendor"], ["new_value"], "warning")
    assert "dqwatch accept" in event.advice
    columns["vendor"][between(columns, at(7, 9), at(7, 12))] = None
    events = Watched(fleet_model, [table(columns)]).events
    assert [(one.status, one.reasons[0], one.severity) for one in events[1:]] == [
        ("firing", "missing", "critical"),
        ("resolved", "missing", "critical"),
    ]
    columns["meter"][between(columns, at(8, 8), at(8, 19)) & (columns["device"] == 0)] = np.nan
    assert Watched(fleet_model, [table(columns)]).fired[-1].columns == ["meter"]


def visits(first_day, end_day, a_day, robots):
    """`robots` gives their share at each time."""
    rng = np.random.default_rng(first_day)
    times = np.sort(rng.uniform(at(first_day), at(end_day), a_day * (end_day - first_day)))
    agent = np.where(rng.random(len(times)) < robots(times), "robot", "person")
    return pa.table({"time": times.astype("M8[s]"), "agent": agent, "bytes": rng.integers(9000, size=len(times))})


def by_night(times):
    return np.where(times % DAY < 6 * HOUR, 0.9, 0.1)


def test_a_nights_mix_is_no_drift_though_training_was_a_thin_sample_but_is_so_at_noon():
    model = train_rules(visits(0, 14, 300, by_night), time_field="time")
    assert Watched(model, [visits(14, 18, 30_000, by_night)]).events == []
    at_noon = visits(14, 16, 30_000, lambda times: np.where(abs(times - at(15, 13)) < 2 * HOUR, 0.9, by_night(times)))
    assert Watched(model, [at_noon]).only_incident().severity == "warning"


def test_a_shift_that_has_passed_by_itself_may_come_again_at_its_hours():
    model = train_rules(visits(0, 3, 3000, lambda times: 0.1), time_field="time")
    events = Watched(model, [visits(7, 11, 30_000, by_night)]).fired
    assert [event.reasons for event in events] == [["shifted"]]


def test_slow_change_is_no_incident_but_a_reason_to_refresh():
    model = train_rules(visits(0, 1, 5000, lambda times: 0.1).drop_columns("time"))
    watched = Watched(model, [visits(1, 21, 10_000, lambda times: 0.1 + (times - at(1)) / (30 * DAY))])
    assert watched.events == []
    assert "'agent' moved slowly" in watched.summary.notes[0]
