from random import Random

import numpy as np
import pyarrow as pa
import pytest

from dqwatch.models.policy import SAFE_REPAIRS, RepairMode
from dqwatch.monitor.demo.orders import in_cents, mistyped
from tests.helpers import LIKELY, results_of, some_orders, table_of, times_swapped, train


def swapped(one, other):
    return lambda order: order | {one: order[other], other: order[one]}


def in_country(country):
    return lambda order: order | {"customer": order["customer"] | {"country": country(order["customer"]["country"])}}


PROVEN = {
    "cents": (in_cents, "scale"),
    "thousands": (lambda o: o | {"subtotal": o["subtotal"] / 1000}, "scale"),
    "sign": (lambda o: o | {"total": -o["total"]}, "sign"),
    "padding": (lambda o: o | {"delivery": f" {o['delivery']}\t"}, "format"),
    "case in a lookup": (in_country(str.lower), "format"),
    "stray unit in a product": (lambda o: o | {"unit_price": f"{o['unit_price']} EUR"}, "format"),
    "decimal comma": (lambda o: o | {"total": f"{o['total']:.2f}".replace(".", ",")}, "format"),
    "null in a sum": (lambda o: o | {"subtotal": None}, "missing"),
    "null word in a sum": (lambda o: o | {"total": "N/A"}, "wrong_type"),
    "null in a lookup": (lambda o: o | {"customer": {"city": o["customer"]["city"]}}, "missing"),
    "numbers of two equations swapped": (swapped("quantity", "total"), "swapped"),
}
UNPROVEN = {
    "typo": (mistyped, "typo"),
    "case": (lambda o: o | {"delivery": f" {o['delivery'].upper()}"}, "format"),
    "other text in a sum": (lambda o: o | {"total": "see invoice"}, "wrong_type"),
    "swapped categories": (swapped("product", "delivery"), "swapped"),
}
RESTORED = PROVEN | UNPROVEN


@pytest.mark.parametrize("name", RESTORED)
@pytest.mark.parametrize("mode", [RepairMode.SAFE, RepairMode.LIKELY])
def test_likely_undoes_a_recognised_cause_and_safe_only_a_proven_one(model, good_orders, name, mode):
    records, (spoil, reason), restored = good_orders[:200], RESTORED[name], 0
    spoilt = [*map(spoil, records)]
    for true, dirty, (result, findings) in zip(records, spoilt, results_of(model, spoilt, mode)):
        assert result in (true, dirty)
        restored += result == true and {finding.reason for finding in findings} == {reason}
    assert restored >= 190 if name in PROVEN or mode is RepairMode.LIKELY else restored == 0


def test_a_column_can_take_likely_by_itself(model, good_orders):
    true = good_orders[0]
    dirty = mistyped(true) | {"delivery": true["delivery"].upper()}
    assert results_of(model, [dirty], product=RepairMode.LIKELY)[0][0] == dirty | {"product": true["product"]}


def test_a_repair_that_is_only_suggested_is_no_witness_for_the_next(model, good_orders):
    lost = [o | {"customer": {"city": o["customer"]["city"].upper(), "country": None}} for o in good_orders[:50]]
    assert [result for result, _ in results_of(model, lost)] == lost
    assert [result for result, _ in results_of(model, lost, RepairMode.LIKELY)] == good_orders[:50]


def test_swapped_times_name_both_columns_and_a_wrong_zone_is_not_swapped_back(model, good_orders):
    results = results_of(model, [*map(times_swapped, good_orders[:200])], RepairMode.LIKELY)
    assert all(
        findings and result in (true, times_swapped(true)) for true, (result, findings) in zip(good_orders, results)
    )
    named = [[(finding.column, finding.reason) for finding in findings] for _, findings in results]
    assert named.count([("ordered_at", "swapped"), ("shipped_at", "swapped")]) >= 190
    shifted = [o | {"shipped_at": o["shipped_at"].replace("+00:00", "+09:00")} for o in good_orders[:500]]
    assert (
        sum(result != dirty for dirty, (result, _) in zip(shifted, results_of(model, shifted, RepairMode.LIKELY))) <= 5
    )
    assert not any(f.applied for _, own in results_of(model, [*map(times_swapped, good_orders[:200])]) for f in own)


TRUE_CHANGES = {
    "new fee": lambda o: o | {"total": round(o["total"] + 2.5, 2)},
    "new category": lambda o: o | {"product": "sofa"},
    "new version": lambda o: o | {"product": o["product"] + "2"},
    "new country a key away": lambda o: o | {"customer": {"city": "Nicosia", "country": "DR"}},
    "bulk order": lambda o: (
        o
        | {key: round(o[key] * 100, 2) for key in ("quantity", "subtotal", "discount")}
        | {"total": round(100 * (o["subtotal"] - o["discount"]) + o["shipping_fee"], 2)}
    ),
}


@pytest.mark.parametrize("change", TRUE_CHANGES.values(), ids=TRUE_CHANGES)
def test_what_may_be_true_is_flagged_and_never_overwritten(model, good_orders, change):
    records = [*map(change, good_orders[:300])]
    results = results_of(model, records)
    assert [result for result, _ in results] == records
    assert sum(bool(findings) for _, findings in results) > 280


def test_a_free_order_and_a_new_town_like_a_known_one_are_left_alone(model, good_orders):
    free = [o | {"discount": o["subtotal"], "total": o["shipping_fee"]} for o in good_orders[:300]]
    new = [o | {"customer": {"city": "Hambrug", "country": "DE"}} for o in good_orders[:100]]
    assert [result for result, _ in results_of(model, free + new)] == free + new


def test_a_year_on_is_no_error(model):
    assert len(model.check(table_of(some_orders(2000, first=1_000_000))).reported()) <= 30


def test_the_explanation_gives_the_sum_and_the_interval_holds_the_truth(model, good_orders):
    results = results_of(model, [*map(in_cents, good_orders[:300])])
    (finding,), total = results[0][1], good_orders[0]["total"]
    assert finding.explanation == (
        f"total {round(total * 100)} seems to be 100 times the true {total:g}: "
        f"in clean records, total = subtotal + shipping_fee - discount, which gives {total:g}"
    )
    intervals = [[float(end) for end in findings[0].expected.split(" to ")] for _, findings in results]
    assert sum(ends[0] <= order["total"] <= ends[-1] for ends, order in zip(intervals, good_orders)) >= 285
    assert np.median([findings[0].expected_size for _, findings in results]) < 0.1


def test_all_imputes_what_likely_leaves_and_a_column_can_opt_out(model, good_orders):
    true = good_orders[0]
    dirty = mistyped(true) | {"total": round(true["total"] + 777.77, 2)}
    assert results_of(model, [dirty], RepairMode.LIKELY)[0][0] == dirty | {"product": true["product"]}
    assert results_of(model, [dirty], RepairMode.ALL)[0][0] == true
    assert results_of(model, [dirty], RepairMode.ALL, product=RepairMode.NONE)[0][0] == mistyped(true)
    crossed = swapped("quantity", "total")(true)
    assert results_of(model, [crossed], quantity=RepairMode.NONE)[0][0] == crossed
    unknown = true | {"order_id": None, "product": "sofa", "unit_price": 999.0, "subtotal": 999.0, "quantity": 1}
    assert results_of(model, [unknown], RepairMode.ALL)[0][0].items() >= {"order_id": None, "product": "sofa"}.items()


def test_pounds_for_kilograms_are_only_suggested(model, good_orders):
    heavy = [o | {"total": round(o["total"] * 2.20462262, 2)} for o in good_orders[:100]]
    found = [findings[0] for _, findings in results_of(model, heavy, RepairMode.LIKELY)]
    assert not any(finding.applied for finding in found)
    assert sum(f.reason == "scale" and float(f.suggested) == o["total"] for f, o in zip(found, good_orders)) > 60


@pytest.mark.parametrize("mode", [RepairMode.SAFE, RepairMode.LIKELY, RepairMode.ALL])
def test_repairing_a_repaired_record_changes_nothing(model, good_orders, mode):
    random, records = Random(0), []
    spoilers = [spoil for spoil, _ in RESTORED.values()] + [times_swapped, *TRUE_CHANGES.values()]
    for order in good_orders[:1500]:
        dirty = dict(order)
        for spoil in random.sample(spoilers, 3):
            dirty |= {key: value for key, value in spoil(order).items() if value != order[key]}
        records.append(dirty)
    once = [result for result, _ in results_of(model, records, mode)]
    assert sum(before != after for before, after in zip(records, once)) > (600 if mode is RepairMode.SAFE else 1000)
    assert [result for result, _ in results_of(model, once, mode)] == once


@pytest.mark.parametrize("factor", [10, 100])
def test_a_wrong_price_is_flagged_though_the_sums_were_worked_out_from_it(model, good_orders, factor):
    """No planted error is like this, so it shows whether the networks have learned more than the relations."""

    def repriced(order):
        subtotal = round(factor * order["subtotal"], 2)
        total = round(subtotal + order["shipping_fee"] - order["discount"], 2)
        return order | {"unit_price": round(factor * order["unit_price"], 2), "subtotal": subtotal, "total": total}

    monitors = [repriced(order) for order in good_orders[:1000] if order["product"] == "monitor"]
    assert len(model.check(table_of(monitors)).findings) > 0.9 * len(monitors)


def test_a_value_is_no_longer_misplaced_once_the_other_column_is_repaired(model, good_orders):
    order = next(one for one in good_orders if one["delivery"] == "standard") | {"product": "standard"}
    (_, as_it_came), (repaired, beside_a_repair) = results_of(
        model, [order, order | {"delivery": " STANDARD"}], RepairMode.LIKELY
    )
    assert repaired == order
    assert [(f.reason, f.suggested) for f in beside_a_repair if f.column == "product"] == [("new_value", None)]
    assert [(f.reason, f.suggested) for f in as_it_came if f.column == "product"] == [("new_value", None)]


def test_training_data_with_errors_and_duplicates_still_teaches(good_orders):
    random, spoilers = Random(0), [spoil for spoil, _ in RESTORED.values()]
    records = [random.choice(spoilers)(o) if random.random() < 0.02 else o for o in some_orders(4000, seed=0, first=0)]
    model = train(table_of([random.choice(records) for _ in range(16_000)]))
    assert model.provenance.duplicates > 12_000
    assert len({finding.row for finding in model.check(table_of(good_orders[:3000])).reported()}) < 50
    spoilt = [*map(in_cents, good_orders[:100]), *(o | {"product": o["product"].title()} for o in good_orders[100:200])]
    assert (
        sum(result == true for true, (result, _) in zip(good_orders, results_of(model, spoilt, RepairMode.LIKELY)))
        > 180
    )


def test_an_open_column_takes_new_values_and_mends_the_words_around_a_number():
    rng = np.random.default_rng(0)
    names = ["".join(rng.choice(list("aeioulmnrst"), 7)).title() for _ in range(400)]
    sizes = [f"{n} patients" for n in rng.zipf(1.5, 1000) % 900]
    model = train(
        pa.table({"town": [names[n % 400] for n in rng.zipf(1.3, 1000)], "size": sizes, "x": rng.random(1000)})
    )
    towns = ["São Paulo", "St. Mary's", names[1], names[1]]
    new = pa.table({"town": towns, "size": ["977 patients"] * 2 + ["977 patiemts", "1 patients"], "x": [0.5] * 4})
    assert [(f.row, f.reason, f.suggested, f.applied) for f in model.check(new, LIKELY).reported()] == [
        (2, "typo", "977 patients", True)
    ]


def test_text_for_a_number_is_read_only_where_it_can_mean_one_thing():
    rng = np.random.default_rng(0)
    model = train(pa.table({"amount": np.where(rng.random(600) < 0.2, np.nan, rng.uniform(0, 3000, 600).round(3))}))
    new = pa.table({"amount": ["1,234.5", "1.234,5", "€ 120", "n/a", "none", "1,234", "12k", "120-"]})
    safe, likely = (
        {f.observed: f.suggested for f in model.check(new, m).reported() if f.applied} for m in (SAFE_REPAIRS, LIKELY)
    )
    assert safe == {"1,234.5": "1234.5", "1.234,5": "1234.5", "n/a": None}
    assert likely == safe | {"€ 120": "120", "none": None}


def test_null_and_constant_columns_train_and_their_change_is_found():
    rng = np.random.default_rng(0)
    model = train(pa.table({"none": pa.nulls(300), "same": [5] * 300, "flag": rng.random(300) < 0.5}))
    new = pa.table(
        {"none": [None, "now", None, None], "same": [5, 5, 6, None], "flag": ["True", "false", "TRUE", "true"]}
    )
    assert [(f.row, f.column) for f in model.check(new).reported()] == [(1, "none"), (2, "same"), (3, "same")]


def test_a_far_value_is_rescaled_in_a_measure_but_not_in_a_code_or_a_small_count():
    rng = np.random.default_rng(0)
    usual = {name: rng.integers(80, 100, 1500) for name in ("pulse", "store_id")} | {"items": rng.integers(1, 4, 1500)}
    new = pa.table({"pulse": [9000, 90, 90], "store_id": [90, 9000, 90], "items": [1, 1, 100]})
    findings = train(pa.table(usual)).check(new, LIKELY).reported()
    assert [(f.column, f.applied) for f in findings] == [("pulse", True), ("store_id", False), ("items", False)]
