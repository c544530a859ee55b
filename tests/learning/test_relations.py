import numpy as np
import pyarrow as pa

from dqwatch.models.frame import Framer
from dqwatch.models.mining import mine_relations
from dqwatch.models.roles import profile_columns

ROWS = 3000


def mined(**columns):
    table = pa.table(columns)
    framer = Framer(profile_columns(table, {}))
    relations = mine_relations(framer.columns, framer.frame(framer.arrays(table), True), np.random.default_rng(0))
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
