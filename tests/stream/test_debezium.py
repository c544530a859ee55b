import json

import pytest

from dqwatch.models.policy import RepairMode, RepairPolicy
from dqwatch.monitor.demo.orders import in_cents
from dqwatch.monitor.formats.avro.codec import AvroCodec
from dqwatch.monitor.formats.json.codec import JSON
from dqwatch.monitor.formats.records import read_all_fields
from tests.helpers import dqwatch, encode, route, table_of
from tests.serialisers import avro_order, avro_record, bare_avro, typed

UNAVAILABLE = "__debezium_unavailable_value"
ENVELOPE = avro_record(
    "shop.Envelope",
    before=["null", avro_order()],
    after=["null", "shop.Order"],
    source=avro_record("Source", table="string"),
    op="string",
)


def event(before, after, op="u"):
    return {"before": before, "after": after, "source": {"table": "orders"}, "op": op}


FORMS = {
    "json": (JSON, lambda *parts: encode(event(*parts))),
    "with schema": (JSON, lambda *parts: encode({"schema": {"type": "struct"}, "payload": event(*parts)})),
    "avro": (
        AvroCodec(ENVELOPE),
        lambda before, after, op: bare_avro(ENVELOPE, event(before and typed(before), after and typed(after), op)),
    ),
}


@pytest.mark.parametrize(("codec", "write"), FORMS.values(), ids=FORMS)
def test_after_is_scored_the_envelope_is_kept_and_deletes_pass(model, good_orders, codec, write):
    order, wrong = good_orders[0], in_cents(good_orders[0])
    bodies = [
        write(wrong, None, "d"),
        None,
        write(None, order, "c"),
        b"?",
        write(wrong, wrong, "u"),
        write(None, None, "t"),
    ]
    routed = route(model, bodies, codec=codec)
    assert {at: outcome.value for at, outcome in routed.outcomes.items()} == {3: b"?", 4: write(wrong, order, "u")}
    assert routed.verdicts.counts() == {"clean": 1, "flagged": 0, "repaired": 1, "unreadable": 1, "tombstone": 3}
    assert read_all_fields(bodies, codec).table.column_names == model.names


@pytest.mark.parametrize("column", ["order_id", "product", "total"])
def test_the_placeholder_passes_untouched(model, good_orders, column):
    bodies = [encode(event(None, order | {column: UNAVAILABLE})) for order in good_orders[:500]]
    routed = route(model, bodies, RepairPolicy(RepairMode.ALL))
    assert len(routed.outcomes) <= 5
    assert all(json.loads(outcome.value)["after"][column] == UNAVAILABLE for outcome in routed.outcomes.values())
    assert table_of([good_orders[0] | {column: UNAVAILABLE}] * 2)[column].null_count == 2


def test_the_rest_of_a_record_with_a_placeholder_is_judged(model, good_orders):
    true = good_orders[0] | {"order_id": UNAVAILABLE}
    assert route(model, [encode(event(None, in_cents(true)))]).outcomes[0].value == encode(event(None, true))


def test_a_file_of_change_events_keeps_its_row_numbers(model_path, good_orders, tmp_path):
    def lines(last):
        return b"\n".join(map(encode, [event(good_orders[0], None, "d"), event(None, last)]))

    (tmp_path / "in.jsonl").write_bytes(lines(in_cents(good_orders[0])))
    done = dqwatch("check", model_path, "in.jsonl", "--repaired", "out.jsonl", cwd=tmp_path)
    assert "1 deletes" in done.stdout and "row 1: total" in done.stdout
    assert (tmp_path / "out.jsonl").read_bytes() == lines(good_orders[0])


def test_the_windows_of_such_a_file_count_rows_as_its_findings_do(model_path, good_orders, tmp_path):
    events = [one for order in good_orders[:6] for one in (event(order, None, "d"), event(None, order))]
    (tmp_path / "in.jsonl").write_bytes(b"\n".join(map(encode, events)))
    dqwatch("check", model_path, "in.jsonl", "--windows", "w.jsonl", "--window-size", 2, cwd=tmp_path)
    assert [json.loads(line)["first_row"] for line in (tmp_path / "w.jsonl").open()] == [0, 4, 8]
