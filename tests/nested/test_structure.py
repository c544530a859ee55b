"""What training makes of records before any network, and the editors and calibration on their own."""

import json
from datetime import timedelta
from random import Random

import numpy as np
import pyarrow as pa
import pytest

from dqwatch.models import training
from dqwatch.models.constants import CASCADE_CONSTANTS
from dqwatch.models.data.paths import FieldPath
from dqwatch.models.data.repairs import Repair, shown
from dqwatch.models.errors import InputError
from dqwatch.models.learning.plan import Wishes
from dqwatch.models.profiling.discovery import discover_relations
from dqwatch.models.profiling.relations import RangeByKey
from dqwatch.models.recipe import NO_TYPES, Recipe, Role
from dqwatch.models.records.item_calibration import ItemCalibration
from dqwatch.monitor.formats.avro.codec import AvroCodec
from dqwatch.monitor.formats.batch import Batch
from dqwatch.monitor.formats.embedded import edited_string
from dqwatch.monitor.formats.paths import Paths
from dqwatch.monitor.formats.records import read_all_fields
from dqwatch.monitor.offline import sampling
from tests.connect import change_event
from tests.helpers import encode, table_of
from tests.nested.records import events
from tests.serialisers import avro_record


def plan_of(make, count=400, roles=None, **recipe):
    random = Random(0)
    table = table_of([{"shop": random.choice("abc")} | make(random) for _ in range(count)])
    return training.draft(table, Recipe(**recipe), Wishes(roles or {})).plan


def roles_of(plan):
    return {column.name: column.role for column in plan.columns if column.name != "shop"}


@pytest.mark.parametrize(
    ("value", "roles"),
    [
        (lambda r: r.sample("wxyz", r.randint(0, 3)), {"v": "array", "v[]": "category"}),
        (
            lambda r: [[r.random(), r.random()]] * r.randint(1, 4),
            {"v": "array", "v[]": "tuple", "v[][0]": "number", "v[][1]": "number"},
        ),
        (lambda r: [{"w": [r.random()] * r.randint(1, 3)}], {"v": "array", "v[].w": "array", "v[].w[]": "number"}),
        (lambda r: [r.random() for _ in range(24)], {"v": "array", "v[]": "number"}),
        (lambda r: f"POINT({r.random():.4f} {r.random():.4f})", {"v": "tuple", "v[0]": "number", "v[1]": "number"}),
        (lambda r: f"{r.uniform(50, 53):.4f},{r.random():.4f}", {"v": "tuple", "v[0]": "number", "v[1]": "number"}),
        (lambda r: f"{r.randint(1, 9)}.{r.randint(100, 999)},{r.randint(10, 99)}", {"v": "number"}),
        (
            lambda r: {f"u{r.randrange(9999)}@example.com": {"n": r.random()}},
            {"v": "map", "v[].key": "text", "v[].value.n": "number"},
        ),
        (lambda r: {"fixed": r.random(), "other": r.random()}, {"v.fixed": "number", "v.other": "number"}),
        (
            lambda r: json.dumps({"list": [r.random()] * r.randint(1, 3)}),
            {"v": "json", "v.list": "array", "v.list[]": "number"},
        ),
        (lambda r: f"https://example.com/{r.random()}", {"v": "text"}),
        (lambda r: f"{r.randint(1, 28)}/{r.randint(1, 12)}/2024", {"v": "time"}),
    ],
)
def test_each_kind_of_value_gets_its_columns(value, roles):
    assert roles_of(plan_of(lambda r: {"v": value(r)})) == roles


def test_a_role_closes_a_container_or_says_what_it_is():
    def make(r):
        return {"v": [r.random(), r.random()]}

    assert roles_of(plan_of(make, roles={"v": Role.TEXT})) == {"v": "text"}
    assert roles_of(plan_of(make, roles={"v": Role.ARRAY})) == {"v": "array", "v[]": "number"}
    with pytest.raises(InputError, match="cannot be a map"):
        plan_of(make, roles={"v": Role.MAP})


def test_a_map_stays_one_column_where_a_small_batch_took_it_for_fields():
    bodies = [encode({"n": at, "stock": {f"bin{1000 + at // 2}": at}}) for at in range(304)]
    table = sampling.gather([read_all_fields(bodies[:300]), read_all_fields(bodies[300:])]).table
    assert (table.column_names, table["stock"][-1].as_py()) == (["n", "stock"], '{"bin1151":303}')


def test_durations_are_read_in_any_unit_and_shown_as_clocks():
    took = [timedelta(seconds=60 + 7 * at % 900) for at in range(300)]
    table = sampling.gather([Batch(pa.table({"took": pa.array(took, pa.duration("ns"))}))]).table
    (part,) = training.draft(table).plan.parts
    assert shown(part.columns[0], 3725) == "1:02:05"
    arrays = part.framer.arrays(pa.table({"took": pa.array(took[:1], pa.duration("ms"))}))
    assert part.framer.frame(arrays).values.tolist() == [[60]]


def test_a_connect_decimal_in_an_array_is_a_number():
    money = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    schema = {"type": "struct", "fields": [{"field": "prices", "type": "array", "items": money}]}
    body = encode({"schema": schema, "payload": {"prices": ["BNQ=", None]}})
    assert read_all_fields([body]).table["prices"].to_pylist() == ["[12.36,null]"]


def test_a_price_keeps_a_range_for_each_of_many_products():
    def make(r):
        product = r.randrange(400)
        return {"product": f"p{product}", "price": round(1.02**product * r.uniform(1, 1.5), 2)}

    (part,) = plan_of(make, count=4000).parts
    (relation,) = discover_relations(part.columns, part.frame, np.random.default_rng(0))
    assert isinstance(relation, RangeByKey)
    assert (relation.status(part.frame.values) >= 0).all()
    assert (relation.status(part.frame.values * [[1], [1], [10]]) < 0).mean() > 0.95


def test_types_are_found_by_a_field_or_by_their_fields_or_are_named():
    records = events(1500, seed=0)
    assert training.draft(table_of(records)).plan.types.field == "type"
    unnamed = training.draft(table_of([{k: v for k, v in one.items() if k != "type"} for one in records])).plan
    assert (unnamed.types.field, len(unnamed.types.names)) == (None, 3)
    assert training.draft(table_of(records), Recipe(type_field="site")).plan.types.field == "site"
    assert training.draft(table_of(records), Recipe(type_field=NO_TYPES)).plan.types is None
    for option, cause in (
        ({"type_field": "at"}, "type field"),
        ({"key_field": "x"}, "key field"),
        ({"time_field": "site"}, "cannot be a time"),
    ):
        with pytest.raises(InputError, match=cause):
            training.draft(table_of(records), Recipe(**option))


def test_optional_fields_that_nothing_decides_make_no_types():
    assert plan_of(lambda r: {name: r.random() for name in "defgh" if r.random() < 0.5}, count=1000).types is None


def test_hundreds_of_sparse_fields_give_each_type_only_its_own():
    def make(r):
        kind = r.randrange(60)
        return {"event": f"e{kind}", "data": {f"{name}{kind}": r.random() for name in "uvwxyz"}}

    plan = plan_of(make, count=3000)
    assert (len(plan.columns), {len(part.columns) for part in plan.parts[:-1]}) == (362, {7})


def test_a_long_source_keeps_the_records_of_a_rare_type(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_ROWS", 4000)
    kinds = np.where(np.arange(40_000) % 200, "view", "refund")
    sample = sampling.gather([Batch(pa.table({"event": kinds, "n": np.arange(40_000)}))])
    assert sample.table["event"].to_pylist().count("refund") == 200
    assert sample.timeline.rows.tolist() == sample.table["n"].to_pylist() == sorted(sample.timeline.rows)
    assert sample.table.num_rows < 4400


@pytest.mark.parametrize("length", [1, 10, 300])
def test_item_calibration_keeps_its_rate_from_both_sides_where_clean_items_score_high(length):
    rng = np.random.default_rng(0)

    def scores(count):
        odds = 1 + rng.exponential(size=count)
        return np.array([15 * np.tanh(odds / 15), np.full(count, CASCADE_CONSTANTS.cleared)])

    calibration = ItemCalibration(scores(300_000), np.full(300_000, length), 0.02, CASCADE_CONSTANTS)
    records = np.arange(5000).repeat(length)
    flagged = np.unique(records[calibration.flagged(scores(len(records)), records)])
    assert 0.01 < len(flagged) / 5000 < 0.03


@pytest.mark.parametrize(
    ("text", "steps", "new"),
    [
        ("SRID=4326;POINT(1340 52.50)", (0,), "SRID=4326;POINT(13.4 52.50)"),
        ('[ {"a" : 1.10}, {"a": 1340} ]', (1, "a"), '[ {"a" : 1.10}, {"a": 13.4} ]'),
        ('{"doc": "{\\"a\\": 1340}"}', ("doc", "a"), '{"doc": "{\\"a\\": 13.4}"}'),
        ('[{"b": 1}]', (0, "a"), '[{"b": 1,"a":13.4}]'),
    ],
)
def test_a_value_inside_a_string_is_changed_alone(text, steps, new):
    assert edited_string(text, steps, Repair("v", FieldPath("v", steps), "13.4", 13.4)) == new
    with pytest.raises(ValueError, match="no such value"):
        edited_string(text, (7, 7), Repair("v", FieldPath("v"), "13.4", 13.4))


def test_an_avro_block_that_states_its_size_stays_valid():
    codec = AvroCodec(avro_record("r", values={"type": "array", "items": "long"}))
    body = bytes([3, 6, 2, 0x90, 3, 0])  # two items in three bytes: 1 and 200
    record = codec.open(body, (), Paths(["values"]))
    repaired, _ = record.repaired([Repair("values[]", FieldPath("values", (1,)), "2", 2)])
    assert (codec.decode(body), repaired) == ({"values": [1, 200]}, bytes([4, 2, 4, 0]))


def test_a_snapshot_alone_and_a_short_history_are_warned_of():
    def warnings(op, records):
        sample = sampling.gather([read_all_fields([encode(change_event(one, op)) for one in records])])
        draft = training.draft(sample.table, Recipe(), None, sample.timeline, sample.source)
        return " ".join(draft.history.warnings)

    assert warnings("c", events(2100, seed=0)) == ""
    assert "snapshot" in warnings("r", events(2100, seed=0))
    assert all(words in warnings("c", events(220, seed=0)) for words in ("only 220 records", "span only 18 hours"))
