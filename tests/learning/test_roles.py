import numpy as np
import pyarrow as pa
import pytest

from dqwatch.models.data.columns import CellState
from dqwatch.models.data.frame import Framer
from dqwatch.models.errors import InputError
from dqwatch.models.methods.description import describe_unkept_values
from dqwatch.models.profiling.roles import profile_columns
from dqwatch.models.recipe import Role

ROWS = 2000
rng = np.random.default_rng(0)
shuffled = rng.permutation(ROWS)
QUANTITIES = ("doses_per_day", "ratePerHour", "meals_a_day", "visits_last_month", "calls_week", "avg_hour", "age_month")
IDS = ("CustomerID", "userid", "id_tienda", "account_no", "customer", "shop.device_id", "status_code")


def profile(name, values, **overrides):
    return profile_columns(pa.table({name: values}), overrides)[0]


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("price", rng.gamma(2, 20, ROWS).round(2), Role.NUMBER),
        ("price", [f"{x:.2f}" for x in rng.gamma(2, 20, ROWS)], Role.NUMBER),
        ("store_id", rng.integers(1, 40, ROWS), Role.CATEGORY),
        ("nights_in_week_total", rng.integers(0, 6, ROWS), Role.NUMBER),
        ("colour", rng.choice(["red", "green"], ROWS), Role.CATEGORY),
        ("paid", rng.random(ROWS) < 0.5, Role.CATEGORY),
        ("zip", rng.choice(["01234", "20095", "04109"], ROWS), Role.CATEGORY),
        ("nothing", pa.nulls(ROWS), Role.CATEGORY),
        ("seen", [f"2024-03-{1 + n % 28:02}T10:00:{n % 60:02}+02:00" for n in shuffled], Role.TIME),
        ("created_at", 1_700_000_000_000 + shuffled * 1000, Role.TIME),
        ("orderId", 10**15 + shuffled * 10**9, Role.IDENTIFIER),
        ("ref", [f"{n * 2654435761:012x}" for n in shuffled], Role.IDENTIFIER),
        ("comment", [f"delivered to door {n}" + "!" * (n % 3) for n in shuffled], Role.TEXT),
        ("tags", [["a"] * (n % 3) for n in shuffled], Role.TEXT),
        ("odometer", np.cumsum(rng.random(ROWS)).round(1), Role.COUNTER),
        ("year", np.full(ROWS, 2024), Role.COUNTER),
        ("month", rng.integers(2, 5, ROWS), Role.COUNTER),
        *((name, rng.integers(2, 5, ROWS), Role.COUNTER) for name in ("order_month", "dayOfMonth", "pickup_hour")),
        *((name, rng.integers(2, 5, ROWS), Role.NUMBER) for name in QUANTITIES),
        ("sales_month", np.repeat([11, 12], ROWS // 2), Role.COUNTER),
        *((name, rng.integers(5000, 5009, ROWS), Role.CATEGORY) for name in IDS),
        *((name, rng.integers(5000, 5009, ROWS), Role.NUMBER) for name in ("paid", "orders", "items_per_order")),
    ],
)
def test_role_by_content(name, values, role):
    assert profile(name, values).role is role


def test_a_role_can_be_overridden():
    assert profile("code", rng.integers(1, 4, ROWS), code=Role.CATEGORY).values.count("2") == 1
    with pytest.raises(InputError, match="'colour' cannot be a number"):
        profile("colour", ["red"] * ROWS, colour=Role.NUMBER)
    with pytest.raises(InputError, match="'color', but the columns are colour"):
        profile("colour", ["red"] * ROWS, color=Role.TEXT)


def test_a_category_is_open_where_new_values_keep_coming():
    assert profile("city", [f"town {chr(97 + n % 26) * (1 + n // 26)}" for n in rng.zipf(1.6, ROWS) % 500]).open
    assert not profile("city", rng.choice(["Bonn", "Graz"], ROWS)).open


def test_ids_expect_new_values_unless_they_are_a_short_list():
    assert all(profile("user_id", values * 700).open for values in ([4711, 4712, 5813], ["u-101", "u-102"]))
    assert not any(profile("vendor_id", values * 700).open for values in ([1, 2], ["north", "south"]))


def test_an_id_has_one_spelling_and_keeps_its_leading_zeros():
    assert profile("user_id", ["12", "12.0", " 12", "345", "NA"] * 400).values == ("12", "345")
    assert profile("user_id", ["012", "12"] * 400).values == ("012", "12")


@pytest.mark.parametrize("rows", [2, 17])
def test_a_rare_value_is_kept_however_like_a_common_one(rows):
    column = profile("role", ["employee"] * ROWS + ["employer", "Employee"] * rows)
    assert ({*column.values}, column.misspellings, column.open) == ({"employee", "employer", "Employee"}, (), False)


def test_a_scatter_of_typos_is_left_out_and_named_but_a_value_that_stands_out_of_it_is_kept():
    typos = ["stamdard", "stamdard", "Standard", "standsrd", "stadnard", "standrd", "stanndard"]
    column = profile("delivery", ["standard"] * ROWS + typos + ["standards"] * 2 + ["standarf"] * 15)
    assert (column.values, column.open) == (("standard", "standarf", "standards"), False)
    assert describe_unkept_values([column], whole=True)[1:] == [
        '  delivery: "stamdard", taken for typos among many rare spellings of common values',
        "  delivery: 5 values seen only once, which no model keeps",
    ]


def test_where_new_names_resemble_old_ones_a_look_alike_is_merely_new():
    def state_of(name, names):
        framer = Framer([profile("name", names)])
        return framer.frame([pa.array([name])]).states.item()

    names = ["Bellamy", "Marlowe", "Winston"] * 600 + [f"{a}{b}" for a in "ABCDEFGH" for b in ("bby", "rchibald")]
    assert [state_of(name, names) for name in ("Marlow", "Marlwoe", "marlowe")] == [
        CellState.NEW,
        CellState.NEAR,
        CellState.NEAR,
    ]
    names += ["Belamy", "Winsten", "Winnston"]
    assert [state_of(name, names) for name in ("Marlwoe", "marlowe")] == [CellState.NEW, CellState.NEAR]


def test_too_many_columns_are_refused():
    with pytest.raises(InputError, match="1,001 columns, and the limit is 1,000"):
        profile_columns(pa.table({f"c{n}": [1] for n in range(1001)}), {})
