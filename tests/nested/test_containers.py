"""Arrays, tuples, maps and JSON in strings: found, judged and repaired alike in every format."""

import copy
import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from google.protobuf import json_format

from dqwatch.models.evaluation import evaluate, merged
from dqwatch.models.policy import RepairMode, RepairPolicy
from dqwatch.models.records.part import MOST_FLAGGED_ITEMS
from dqwatch.models.structure.shredding import MAX_ITEMS
from dqwatch.monitor.api import Model
from dqwatch.monitor.formats.avro.codec import AvroCodec
from dqwatch.monitor.formats.json.codec import JSON
from dqwatch.monitor.formats.protobuf.codec import ProtobufCodec
from dqwatch.monitor.formats.protobuf.source import descriptor_of
from dqwatch.monitor.formats.records import read_all_fields
from tests.connect import change_event
from tests.helpers import encode, reported, results_of, route, table_of
from tests.nested.records import AVRO, PROTO, baskets
from tests.serialisers import bare_avro

PROTOBUF = ProtobufCodec(descriptor_of(PROTO, {}), {})


def as_protobuf(record):
    _, empty, _ = PROTOBUF._parse(b"\0")
    return b"\0" + json_format.ParseDict(record, empty).SerializeToString()


FORMATS = {
    "json": (JSON, encode),
    "debezium": (JSON, lambda record: encode(change_event(record))),
    "mongodb": (JSON, lambda record: encode(change_event(json.dumps(record)))),
    "avro": (AvroCodec(AVRO), lambda record: bare_avro(AVRO, record)),
    "protobuf": (PROTOBUF, as_protobuf),
}


def changed(record, steps, change):
    record = holder = copy.deepcopy(record)
    for step in steps[:-1]:
        holder = holder[step]
    holder[steps[-1]] = change(holder[steps[-1]])
    return record


def in_cents(value):
    return round(100.0 * value, 2)


# Each with the column and item of its finding. All of these have a witness, or are a change of form.
SPOILERS = [
    (lambda one: changed(one, ("items", 1, "amount"), in_cents), "items[].amount", (1,)),
    (lambda one: changed(one, ("items", 2, "price"), in_cents), "items[].price", (2,)),
    (lambda one: changed(one, ("items", 0, "currency"), " {}".format), "items[].currency", (0,)),
    (lambda one: changed(one, ("parcels", 0, "weight"), in_cents), "parcels[].weight", (0,)),
    (lambda one: changed(one, ("total",), in_cents), "total", None),
    (lambda one: changed(one, ("extra",), lambda text: text.replace('l": "', 'l": " ')), "extra.channel", None),
    (lambda one: changed(one, ("fee",), lambda text: f"${float(text[1:]) * 1000:,.2f}"), "fee", None),
]


def spoilt(true):
    return [SPOILERS[at % len(SPOILERS)][0](one) for at, one in enumerate(true)]


def test_training_finds_each_container_and_the_relations_across_them(basket_model):
    roles = {column.name: column.role for column in basket_model.columns}
    expected = {"items": "array", "location": "tuple", "stock": "map", "extra": "json", "fee": "number"}
    expected |= {"items[].price": "number", "location[1]": "number", "stock[].value": "number"}
    assert expected.items() <= roles.items()
    described = "\n".join(basket_model.describe(whole=True))
    assert "items[].currency follows from currency (witness)" in described
    assert "items[].amount = items[].quantity * items[].price (witness)" in described
    assert "weight = sum(parcels[].weight) (witness)" in described


@pytest.mark.parametrize("form", FORMATS)
def test_each_format_is_repaired_in_place_and_gives_the_same_findings(basket_model, good_baskets, form):
    codec, write = FORMATS[form]
    true = good_baskets[: 6 * len(SPOILERS)]
    routed = route(basket_model, [*map(write, spoilt(true))], codec=codec)
    restored = [at for at, one in enumerate(true) if at in routed.outcomes and routed.outcomes[at].repairs]
    assert [codec.decode(routed.outcomes[at].value) for at in restored] == [
        codec.decode(write(true[at])) for at in restored
    ]
    for kind, (_, column, item) in enumerate(SPOILERS):
        own = [json.loads(routed.outcomes[at].findings_json) for at in restored if at % len(SPOILERS) == kind]
        assert len(own) >= 4, column
        assert {(one["column"], one["item"] and tuple(one["item"])) for (one,) in own} == {(column, item)}
    as_json = route(basket_model, [*map(encode, spoilt(true))])
    assert routed.verdicts.findings == as_json.verdicts.findings
    assert read_all_fields([*map(write, baskets(50, seed=0))], codec).table.column_names == [*true[0]]


def test_a_repair_in_json_changes_no_other_byte_and_its_finding_can_undo_it(basket_model, good_baskets):
    def write(record):
        return json.dumps(record, indent=3).encode()

    wrong = SPOILERS[0][0](good_baskets[0])
    (outcome,) = route(basket_model, [write(wrong)]).outcomes.values()
    assert outcome.value == write(good_baskets[0])
    (finding,) = json.loads(outcome.findings_json)
    assert finding["observed"] == wrong["items"][1]["amount"]
    assert finding["explanation"].startswith("items[1].amount ")


def arrow_table(records):
    others = pa.Table.from_pylist([{key: value for key, value in one.items() if key != "stock"} for one in records])
    stock = pa.array([one["stock"] for one in records], pa.map_(pa.string(), pa.int64()))
    return others.append_column("stock", stock)


def from_parquet(records, folder):
    """pandas then holds each list as a NumPy array."""
    pq.write_table(arrow_table(records), folder / "baskets.parquet")
    return pq.read_table(folder / "baskets.parquet").to_pandas(maps_as_pydicts="strict")


@pytest.mark.parametrize("kind", ["arrow", "pandas", "pandas from parquet"])
def test_tables_are_repaired_like_messages(basket_model, good_baskets, tmp_path, kind):
    make = {"arrow": arrow_table, "pandas": pd.DataFrame}.get(kind, lambda records: from_parquet(records, tmp_path))
    wrong = spoilt(good_baskets[:28])
    table = make(wrong)
    result = Model(basket_model).check(table)
    wanted = make([record for record, _ in results_of(basket_model, wrong)])
    assert result.statuses.count("repaired") >= 20
    if kind == "arrow":
        assert result.repaired == wanted
    else:
        pd.testing.assert_frame_equal(result.repaired, wanted)
        pd.testing.assert_frame_equal(table, make(wrong))


@pytest.mark.parametrize(
    ("change", "column", "reason"),
    [
        ({"items": []}, "items", "missing"),
        ({"location": None}, "location", "missing"),
        ({"location": [1.0, 2.0, 3.0]}, "location", "odd_shape"),
        ({"location": "here"}, "location", "wrong_type"),
        ({"extra": '{"channel": "web"'}, "extra", "wrong_type"),
        ({"stock": {"bin1234": -40}}, "stock[].value", None),
        ({"fee": "free"}, "fee", "wrong_type"),
    ],
)
def test_a_wrong_container_is_one_finding_and_no_repair(basket_model, good_baskets, change, column, reason):
    wrong = good_baskets[0] | change
    ((record, findings),) = results_of(basket_model, [wrong])
    assert [(finding.column, reason and finding.reason) for finding in findings] == [(column, reason)]
    assert record == wrong


def test_swapped_coordinates_are_found_and_a_maps_value_is_repaired_under_its_key(basket_model, good_baskets):
    swapped = [one | {"location": one["location"][::-1]} for one in good_baskets[:20]]
    restored = [record for record, _ in results_of(basket_model, swapped, RepairMode.LIKELY)]
    assert sum(record == true for record, true in zip(restored, good_baskets)) >= 15
    for codec, write in FORMATS.values():
        routed = route(
            basket_model,
            [write(good_baskets[0] | {"stock": {"bin.7": 42_000}})],
            RepairPolicy(RepairMode.ALL),
            codec=codec,
        )
        assert codec.decode(routed.outcomes[0].value) == codec.decode(write(good_baskets[0] | {"stock": {"bin.7": 42}}))


def test_a_wrong_item_never_has_its_total_changed_to_suit_it(basket_model):
    true = baskets(150, seed=2, length=1)
    wrong = [changed(changed(one, ("items", 0, "amount"), in_cents), ("items", 0, "price"), in_cents) for one in true]
    for one, (record, findings) in zip(true, results_of(basket_model, wrong)):
        assert findings
        assert record["total"] == one["total"]


def test_an_item_that_its_own_equation_bears_out_is_not_changed_to_suit_a_wrong_total(basket_model):
    bulk = [
        changed(changed(one, ("items", 0, "amount"), in_cents), ("items", 0, "quantity"), in_cents)
        for one in baskets(100, seed=2, length=1)
    ]
    assert [record["items"] for record, _ in results_of(basket_model, bulk)] == [one["items"] for one in bulk]


@pytest.mark.parametrize("length", [1, 4, 9])
def test_the_false_flag_rate_holds_by_the_record_at_each_length(basket_model, length):
    assert len(basket_model.check(table_of(baskets(2000, seed=3, length=length))).findings) <= 0.02 * 2000


def test_far_longer_arrays_than_training_had_have_no_more_items_flagged(basket_model):
    findings = basket_model.check(table_of(baskets(300, seed=3, length=200))).reported()
    assert len({finding.row for finding in findings if finding.item}) <= 6


def test_a_new_field_of_items_is_a_change_of_schema_and_a_maps_key_is_none(basket_model, good_baskets):
    record = changed(good_baskets[0], ("items", 1), lambda item: item | {"colour": "red", "a@example.com": 1})
    routed = route(basket_model, [encode(record)])
    assert (routed.outcomes, routed.verdicts.batch.changes) == ({}, {("new_field", "items[].colour"): [0]})


def test_memory_grows_with_the_items_and_a_record_past_the_limit_is_refused(basket_model, good_baskets):
    def peak(length):
        bodies = [*map(encode, baskets(20, seed=4, length=length))]
        tracemalloc.start()
        route(basket_model, bodies)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(1000) < 10.5 * peak(100)
    endless = good_baskets[0] | {"parcels": [{}] * (MAX_ITEMS + 1)}
    routed = route(basket_model, [encode(endless), encode(SPOILERS[0][0](good_baskets[1]))])
    assert [outcome.unreadable for outcome in routed.outcomes.values()] == ["too_long", None]
    assert json.loads(routed.outcomes[1].value) == good_baskets[1]


def test_a_record_with_very_many_wrong_items_gets_bounded_findings_and_no_repair(basket_model):
    (true,) = baskets(1, seed=5, length=MOST_FLAGGED_ITEMS + 50)
    wrong = true | {"items": [item | {"amount": in_cents(item["amount"])} for item in true["items"]]}
    routed = route(basket_model, [encode(wrong)])
    assert len({finding.item for finding in reported(routed.verdicts, 0)} - {None}) == MOST_FLAGGED_ITEMS
    assert routed.outcomes[0].value == encode(wrong)


def test_evaluate_plants_errors_in_items_too(basket_model, good_baskets):
    items_alone = replace(basket_model, parts=[part for part in basket_model.parts if part.level == "items[]"])
    trials = merged(evaluate(items_alone, table_of(good_baskets), 20, np.random.default_rng(0)))
    (trial,) = (trial for trial in trials if (trial.column, trial.kind) == ("items[].amount", "scale"))
    assert trial.restored >= 15
    assert {trial.column for trial in trials} <= {*basket_model.names}
