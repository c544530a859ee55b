"""What training shows decides which relations and causes a repair may rest on."""

from collections import Counter
from random import Random

import pytest

from dqwatch.models import store
from dqwatch.models.policy import RepairMode
from tests.helpers import repairs, results_of, table_of, train

DEPOTS = {"Aachen": "western", "Bremen": "northern", "Erfurt": "central", "Passau": "southern"}
STORES = dict(zip(DEPOTS, (101, 202, 303, 404)))


def invoice(random):
    net, tax, tip, rebate = (round(random.uniform(1, 50), 2) for _ in range(4))
    town, carrier = random.choice([*DEPOTS]), random.choice(["parcelco", "swiftship"])
    unlisted = 1.5 * (random.random() < 0.03)  # a charge that has no field
    return {
        "town": town,
        "depot": DEPOTS[town],
        "store_id": STORES[town],
        "tariff": f"T{STORES[town]}a-{town[0]}",
        "carrier": carrier,
        "net": net,
        "tax": tax,
        "gross": round(net + tax, 2),
        "tip": tip,
        "rebate": rebate,
        "paid": round(tip + rebate + net + unlisted, 2),
        "width": (width := round(random.uniform(100, 200), 1)),
        "length": round(width * random.uniform(1.9, 2.1), 1),
    }


@pytest.fixture(scope="module")
def invoices():
    random = Random(0)
    history = [invoice(random) for _ in range(3000)]
    history[700]["tax"] = f"{history[700]['tax']:.2f}".replace(".", ",")
    history[900]["town"] = "Bonn "
    return train(table_of(history)), [invoice(random) for _ in range(100)]


def restored(invoices, spoil, mode=RepairMode.SAFE):
    model, records = invoices
    results = results_of(model, [record | spoil(record) for record in records], mode)
    return sum(result == true for true, (result, _) in zip(records, results)) / len(records)


def test_a_sum_with_exceptions_is_no_witness(invoices):
    lines = invoices[0].describe()
    assert {"  gross = net + tax (witness)", "  paid = net + tip + rebate"} <= set(lines)
    for spoil in (lambda name: lambda r: {name: r[name] * 100}, lambda name: lambda r: {name: None}):
        assert restored(invoices, spoil("gross")) > 0.9
        assert restored(invoices, spoil("paid")) == 0
        assert restored(invoices, spoil("paid"), RepairMode.LIKELY) > 0.8


def test_a_lookup_witnesses_its_result_and_never_its_key(invoices):
    assert restored(invoices, lambda r: {"depot": r["depot"][:2] + r["depot"][3:]}) > 0.9
    model, records = invoices
    assert repairs(model, [r | {"carrier": "parcelko"} for r in records]) == []
    moved = [r | {"depot": r["depot"].replace("ern", "on").replace("tral", "ter")} for r in records]
    assert repairs(model, moved) == []  # too many edits for a slip
    assert repairs(model, [r | {"tariff": r["tariff"].replace("a-", "s-")} for r in records]) == []  # the next code


def test_a_lost_id_comes_back_as_a_number(invoices):
    assert restored(invoices, lambda r: {"store_id": None}) > 0.9
    model, records = invoices
    assert model.check(table_of([r | {"store_id": f"{r['store_id']}.0"} for r in records[:5]])).reported() == []
    moved = model.check(table_of([records[0] | {"store_id": code} for code in ("505.0", "050")])).reported()
    assert [(finding.column, finding.reason) for finding in moved] == [("store_id", "broken_relation")] * 2


def test_a_swap_that_one_equation_allows_is_not_safe(invoices):
    def swap(record):
        return {"tax": record["gross"], "gross": record["tax"]}

    assert (restored(invoices, swap), restored(invoices, swap, RepairMode.LIKELY) > 0.2) == (0, True)


def test_an_id_and_a_number_are_swapped_back_by_likely(invoices):
    def swap(record):
        return {"store_id": record["tax"], "tax": record["store_id"]}

    assert restored(invoices, swap, RepairMode.LIKELY) > 0.8


def test_of_two_swaps_that_claim_one_cell_the_loser_goes_as_a_whole(invoices):
    model, records = invoices
    spoilt = [r | {"width": r["store_id"], "length": r["store_id"] / 2, "store_id": 150} for r in records]
    findings = model.check(table_of(spoilt)).reported()
    swapped = {(finding.row, finding.column) for finding in findings if finding.reason == "swapped"}
    with_id = {row for row, column in swapped if column == "store_id"}
    halves = Counter(row for row, _ in swapped)
    assert {halves[row] for row in with_id} == {2}


def test_a_repair_that_would_change_training_rows_is_held_back_in_that_column(invoices, tmp_path):
    store.save(invoices[0], tmp_path / "model")
    stored = (store.load(tmp_path / "model"), invoices[1])
    assert "  format in tax would have changed 1 row, and takes --repair likely" in stored[0].describe()

    def comma_in(name):
        return lambda record: {name: f"{record[name]:.2f}".replace(".", ",")}

    assert restored(stored, comma_in("tax")) == 0
    assert restored(stored, comma_in("tax"), RepairMode.LIKELY) > 0.9
    assert restored(stored, comma_in("tip")) > 0.9


def test_padding_stays_in_a_column_that_had_some_in_training(invoices):
    assert restored(invoices, lambda r: {"town": f" {r['town']}"}) == 0
    assert restored(invoices, lambda r: {"town": f" {r['town']}"}, RepairMode.LIKELY) > 0.9
    assert restored(invoices, lambda r: {"depot": f" {r['depot']}"}) > 0.9


def test_numbers_that_are_extreme_together_get_no_guess(invoices):
    model, records = invoices
    assert repairs(model, [r | {"width": 333.3, "length": 671.7} for r in records], RepairMode.ALL) == []
    assert len(repairs(model, [r | {"length": 671.7} for r in records], RepairMode.ALL)) > 90
