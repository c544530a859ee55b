import numpy as np
import pyarrow as pa
import pytest

from dqwatch.models.data.frame import Framer
from dqwatch.models.profiling.discovery import discover_relations
from dqwatch.models.profiling.roles import profile_columns

ROWS = 3000


def mined(**columns):
    table = pa.table(columns)
    framer = Framer(profile_columns(table, {}))
    relations = discover_relations(framer.columns, framer.frame(framer.arrays(table), True), np.random.default_rng(0))
    return {relation.describe(table.column_names) for relation in relations}


def amounts(rng, count):
    return rng.gamma(2, 10, (count, ROWS)).round(2)


def test_a_sum_is_found_with_its_steady_fee_and_despite_errors():
    rng = np.random.default_rng(0)
    fare, tip, rebate = amounts(rng, 3)
    fee = np.full(ROWS, 0.3)
    total = (fare + tip + fee - rebate).round(2) * np.where(rng.random(ROWS) < 0.02, 100, 1)
    found = mined(fare=fare, tip=tip, rebate=rebate, fee=fee, total=total)
    assert found == {"total = fare + tip + fee - rebate"}


def test_products_and_rounded_ratios():
    rng = np.random.default_rng(0)
    price, mass, volume = amounts(rng, 3) + 1
    count = rng.integers(1, 9, ROWS)
    found = mined(price=price, count=count, cost=price * count, mass=mass, volume=volume, rho=(mass / volume).round(3))
    assert {"cost = price * count", "rho = mass / volume"} <= found


def test_lookups_on_one_and_two_keys():
    rng = np.random.default_rng(0)
    origin, destination = rng.integers(0, 3, ROWS), rng.integers(0, 30, ROWS)
    found = mined(
        origin=[f"o{n}" for n in origin],
        destination=[f"d{n}" for n in destination],
        region=[f"r{n % 4}" for n in destination],
        miles=100 * destination + 7 * (origin == 2),
    )
    assert {"region follows from destination", "miles follows from destination and origin"} <= found


def test_a_lookup_that_changes_over_time_is_not_kept():
    route = np.random.default_rng(0).integers(0, 50, ROWS)
    gate = (route + (np.arange(ROWS) > 0.98 * ROWS)) % 10
    assert not mined(route=[f"r{n}" for n in route], gate=[f"g{n}" for n in gate])


def test_independent_columns_have_no_relations():
    rng = np.random.default_rng(0)
    numbers = {f"n{at}": column for at, column in enumerate(amounts(rng, 8))}
    assert not mined(**numbers, rare=rng.random(ROWS) < 0.01, kind=rng.choice(list("abc"), ROWS))


@pytest.mark.parametrize("unit", [1, 100], ids=["decimals", "cents"])
def test_amounts_that_happen_to_repeat_are_no_key(unit):
    rng = np.random.default_rng(0)
    country, subtotal = rng.integers(0, 3, ROWS), rng.integers(500, 800, ROWS) / 100 * unit
    fee = np.array([0, 3.95, 9.95])[country] * unit
    found = mined(
        country=[f"c{n}" for n in country], subtotal=subtotal.round(2), fee=fee, total=(subtotal + fee).round(2)
    )
    assert found == {"total = subtotal + fee", "fee follows from country"}


def test_a_field_that_only_one_type_has_is_no_key_to_the_type():
    rng = np.random.default_rng(0)
    kind = rng.choice(["pass", "shot", "foul"], ROWS)
    assert not mined(kind=kind, height=pa.array(rng.choice(["low", "high"], ROWS), mask=kind != "pass"))


def test_a_near_miss_that_rounds_to_a_count_is_no_equation():
    rng = np.random.default_rng(0)
    count, price = rng.integers(1, 4, ROWS), rng.uniform(50, 100, ROWS).round(2)
    total = (count * price + rng.uniform(0, 9, ROWS)).round(2)
    assert mined(count=count, price=price, total=total) == {"price <= total"}


def test_a_sum_is_found_beside_another_that_shares_a_term():
    net, tax, tip, fee = amounts(np.random.default_rng(0), 4)
    found = mined(net=net, tax=tax, tip=tip, fee=fee, gross=net + tax, paid=net + tip + fee)
    assert {"gross = net + tax", "paid = net + tip + fee"} <= found


def test_a_term_is_not_lost_to_a_shorter_equation_of_the_others():
    (net,) = amounts(np.random.default_rng(0), 1)
    tax = (0.19 * net).round(2)
    found = mined(net=net, tax=tax, gross=net + tax)
    assert all(any(name in relation for relation in found if "<=" not in relation) for name in ("net", "tax", "gross"))
