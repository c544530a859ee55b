import numpy as np
import pyarrow as pa
import pytest

from dqwatch.models.columns import Role
from dqwatch.models.errors import InputError
from dqwatch.models.roles import profile_columns

ROWS = 2000
rng = np.random.default_rng(0)
shuffled = rng.permutation(ROWS)


def profile(name, values, **overrides):
    return profile_columns(pa.table({name: values}), overrides)[0]


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("price", rng.gamma(2, 20, ROWS).round(2), Role.NUMBER),
        ("price", [f"{x:.2f}" for x in rng.gamma(2, 20, ROWS)], Role.NUMBER),
        ("store_id", rng.integers(1, 40, ROWS), Role.NUMBER),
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


def test_typos_in_the_training_data_do_not_become_categories():
    column = profile("delivery", ["standard"] * ROWS + ["stamdard", "stamdard", "Standard", "standsrd", "express"] * 2)
    assert (column.values, column.open) == (("standard", "express"), False)


def test_too_many_columns_are_refused():
    with pytest.raises(InputError, match="1,001 columns, and the limit is 1,000"):
        profile_columns(pa.table({f"c{n}": [1] for n in range(1001)}), {})
