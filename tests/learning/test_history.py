"""Training on a history that nobody has cleaned."""

from random import Random

import pytest

from dqwatch.models import training
from dqwatch.models.learning.cleaning import dirty_parts
from dqwatch.monitor.demo.orders import in_cents, mistyped
from tests.helpers import some_orders, table_of, train

ORDERS = some_orders(3000, seed=0, first=0)
OUTAGE = range(1000, 1200)


def with_outage(spoil, rows=OUTAGE, share=1.0):
    random = Random(0)
    return [spoil(order) if at in rows and random.random() < share else order for at, order in enumerate(ORDERS)]


def history_of(records):
    return training.draft(table_of(records)).history


@pytest.mark.parametrize(
    ("spoil", "share", "column", "what"),
    [
        (in_cents, 1, "total", "is 100 times too large"),
        (in_cents, 0.4, "total", "is 100 times too large"),
        (lambda o: o | {"total": 99_999}, 0.4, "total", "is far too large"),
        (lambda o: o | {"unit_price": o["unit_price"] / 1000}, 1, "unit_price", "is 1,000 times too small"),
        (lambda o: o | {"subtotal": -o["subtotal"]}, 1, "subtotal", "is negative"),
        (lambda o: o | {"subtotal": 0}, 1, "subtotal", "is stuck on one value"),
        (lambda o: o | {"subtotal": "ERR"}, 1, "subtotal", "is no number"),
        (lambda o: o | {"shipped_at": None}, 0.5, "shipped_at", "is null"),
        (lambda o: o | {"product": o["product"].upper()}, 1, "product", "is a placeholder, or in another spelling"),
    ],
)
def test_an_outage_is_found_with_its_field_and_time(spoil, share, column, what):
    (outage,) = history_of(with_outage(spoil, share=share)).outages
    assert (outage.column, outage.what) == (column, what)
    assert [outage.first_row, outage.last_row] == pytest.approx([OUTAGE[0], OUTAGE[-1]], abs=10)
    assert ORDERS[outage.first_row]["ordered_at"][:13].replace("T", " ") in str(outage)


@pytest.mark.parametrize(
    "records",
    [
        ORDERS,
        with_outage(lambda o: o | {"quantity": 2 * o["quantity"]}),
        with_outage(lambda o: o | {"product": "advent calendar"}),
        with_outage(lambda o: in_cents(o) | {"delivery": "freight"}),
        with_outage(lambda o: o | {"shipped_at": None}, rows={at for at in range(3000) if at % 500 < 40}),
    ],
    ids=["clean", "a sale", "a seasonal product", "explained by another field", "a habit"],
)
def test_a_living_stream_has_no_outage_and_no_strays(records):
    draft = training.draft(table_of(records))
    assert (draft.history.outages, draft.history.warnings, dirty_parts(draft.plan)) == ((), (), [])


def test_a_change_that_lasts_to_the_end_is_kept_with_a_warning():
    history = history_of(with_outage(in_cents, rows=range(2700, 3000)))
    assert history.outages == ()
    assert "total is 100 times too large" in history.warnings[0]


def test_a_dirty_history_gives_a_model_that_repairs_what_it_left_out():
    random = Random(1)
    spoilers = [in_cents, mistyped, lambda o: o | {random.choice([*o]): None}]
    records = [random.choice(spoilers)(o) if random.random() < 0.03 else o for o in with_outage(in_cents)]
    model = train(table_of(records))
    history = model.provenance.history
    assert [outage.column for outage in history.outages] == ["total"]
    assert {"total", "product"} <= {fault.column for fault in history.strays}
    assert 60 <= sum(fault.records for fault in history.strays) <= 110
    assert 0.02 < model.usual.ratio < 0.045  # the same strays in the stream are no incident
    later = some_orders(1000)
    assert len(model.check(table_of(later)).findings) <= 20
    assert len(model.check(table_of([*map(in_cents, later)])).repairs) >= 900
    assert all(column.required for column in model.columns)
