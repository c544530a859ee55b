"""No single record stops a stream, exhausts it, leaks into its events, or passes for clean."""

import json
import time
import tracemalloc

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from dqwatch.models.errors import LastingError, OutsideError
from dqwatch.models.methods.hybrid import MOST_FINDINGS
from dqwatch.models.model import TrainedModel
from dqwatch.monitor.core.router import Router
from dqwatch.monitor.demo.orders import in_cents
from dqwatch.monitor.formats.json.codec import JsonCodec
from dqwatch.monitor.formats.json.editing import JsonRecord
from dqwatch.monitor.formats.records import read_all_fields
from dqwatch.monitor.settings import Settings
from tests.helpers import LIKELY, arrivals, encode, headers_of, route, train
from tests.stream.test_incidents import events_of


def capped(work, megabytes):
    """The cap on time is far above the need: it catches work that runs away, and measures no speed."""
    tracemalloc.start()
    try:
        began, result = time.process_time(), work()
        assert tracemalloc.get_traced_memory()[1] < megabytes * 2**20
        assert time.process_time() - began < 60
        return result
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("depth", [65, 900, 990, 1010, 100_000])
@pytest.mark.parametrize("marks", [(b'{"a":', b"}"), (b"[", b"]")], ids=["objects", "arrays"])
@pytest.mark.parametrize("field", ["total", "order_id", "customer", "unknown"])
def test_depth_is_limited_wherever_it_is(model, good_orders, depth, marks, field):
    deep = encode(good_orders[0] | {field: "?"}).replace(b'"?"', marks[0] * depth + b"1" + marks[1] * depth)
    routed = capped(lambda: route(model, [encode(good_orders[1]), deep, encode(in_cents(good_orders[2]))]), 30)
    assert routed.verdicts.batch.unreadable == {1: "too_deep"}
    assert routed.outcomes[2].value == encode(good_orders[2])


def test_many_shallow_containers_and_brackets_in_text_are_no_depth(model, good_orders):
    assert route(model, [encode(good_orders[0] | {"lines": [[{}]] * 500, "note": "[" * 500})]).outcomes == {}


def test_a_long_key_over_many_children_takes_memory_in_proportion(model, good_orders):
    wide = {"k" * 250_000: dict.fromkeys(map(str, range(25_000)), 1)}
    routed = capped(lambda: route(model, [encode(wide | in_cents(good_orders[0]))]), 30)
    assert routed.outcomes[0].value == encode(wide | good_orders[0])
    bodies = [encode(wide), encode({"a": wide.popitem()[1]})]
    assert capped(lambda: read_all_fields(bodies), 30).unreadable == {0: "too_wide", 1: "too_wide"}


def test_a_record_that_is_wrong_all_over_gets_few_findings_and_no_repair():
    def table(rows, factor=1):
        return pa.table({f"n{at}": factor * rng.integers(50, 99, rows) for at in range(60)})

    rng = np.random.default_rng(0)
    model = train(table(250))
    report = capped(lambda: model.check(table(200, 100), LIKELY), 40)
    assert len(report.reported()) == 200 * MOST_FINDINGS
    assert report.reported()[MOST_FINDINGS - 1].explanation.endswith("more cells of this record are flagged too")
    assert not any(finding.suggested for finding in report.reported())


@pytest.mark.parametrize(
    ("extra", "told"),
    [
        ({"recipients": {"someone@example.com": 1, "Jane Roe": 2}}, [["recipients"]]),
        ({"someone@example.com": 1, "10.0.0.7": 1, "2026-03-01": 1, "card 4111": 1, "shop.example": 1}, []),
        ({"customer": {"city": "Vienna", "country": "AT", "a@example.com": 1, "floor": 2}}, [["customer.floor"]]),
    ],
)
def test_keys_that_are_data_are_in_no_event(model, good_orders, extra, told):
    events = events_of(model, [encode(order | extra) for order in good_orders[:1000]])
    assert [event.columns for event in events] == told
    assert not [text for text in (b"example.com", b"Jane", b"4111") if text in msgspec.json.encode(events)]


def test_a_wrong_record_with_no_room_for_findings_is_unrepaired_and_never_looks_clean(model, good_orders):
    body = encode(in_cents(good_orders[0]))
    tight, full = (route(model, [body], size_limit=len(body) + spare) for spare in (150, 105))
    assert (tight.outcomes[0].value, headers_of(tight.outcomes[0])) == (body, [("dq-status", b"flagged")])
    assert (full.outcomes[0].value, headers_of(full.outcomes[0])) == (body, [])
    assert [one.outcomes[0].quarantined for one in (tight, full)] == [False, True]
    assert tight.verdicts.counts()["flagged"] == 1


STAGES = {
    "decoding": (JsonCodec, "decode", lambda codec, body: b"poison" in body),
    "scoring": (TrainedModel, "check", lambda model, table, *_: "poison" in table["order_id"].to_pylist()),
    "rewriting": (JsonRecord, "repaired", lambda record, *_: "poison" in record.text),
}


def break_stage(monkeypatch, stage, error=ZeroDivisionError, always=False):
    owner, name, is_poison = STAGES[stage]
    method = getattr(owner, name)

    def broken(*arguments):
        if always or is_poison(*arguments):
            raise error("a message that quotes the poison")
        return method(*arguments)

    monkeypatch.setattr(owner, name, broken)


def poisoned(order):
    return encode(in_cents(order) | {"order_id": "poison", "extra": 1})


@pytest.mark.parametrize("stage", STAGES)
def test_whatever_a_record_raises_it_alone_is_set_aside(model, good_orders, monkeypatch, caplog, stage):
    bodies = [poisoned(o) if at in (0, 17, 18) else encode(in_cents(o)) for at, o in enumerate(good_orders[:40])]
    break_stage(monkeypatch, stage)
    outcomes = route(model, [*bodies, None]).outcomes
    assert [at for at, outcome in outcomes.items() if outcome.quarantined] == [0, 17, 18]
    assert [json.loads(outcomes[at].value) for at in range(19, 40)] == good_orders[19:40]
    headers = dict(headers_of(outcomes[17]))
    assert (outcomes[17].value, headers["dq-reason"]) == (bodies[17], b"failed")
    assert headers["dq-error"].startswith(b"ZeroDivisionError in broken")
    assert (caplog.text.count("ZeroDivisionError"), "poison" in caplog.text) == (1, False)
    assert route(model, bodies[:1]).outcomes[0].quarantined  # also as the first record after a start


@pytest.mark.parametrize("stage", ["scoring", "rewriting"])
def test_a_failure_that_all_records_meet_stops_with_its_cause(model, good_orders, monkeypatch, stage):
    core, wrong = Router(model, Settings()), arrivals([encode(in_cents(good_orders[0]))])
    core.route(wrong)
    break_stage(monkeypatch, stage, always=True)
    for one in (core, Router(model, Settings())):
        with pytest.raises(LastingError, match="no record can be handled: ZeroDivisionError"):
            one.route(wrong)


def test_a_stream_of_which_no_record_gets_through_is_not_quarantined_whole(model, good_orders, monkeypatch):
    break_stage(monkeypatch, "decoding")
    with pytest.raises(LastingError, match="every record so far has failed"):
        route(model, [*map(poisoned, good_orders[:30])])
    assert len(route(model, [*map(poisoned, good_orders[:30]), encode(good_orders[30])]).outcomes) == 30


def test_a_service_that_is_away_is_no_records_fault(model, good_orders, monkeypatch):
    break_stage(monkeypatch, "decoding", OutsideError)
    with pytest.raises(OutsideError, match="quotes"):
        route(model, [poisoned(good_orders[0])])
