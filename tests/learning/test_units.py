import pytest

from dqwatch.models.causes.units import conversion


@pytest.mark.parametrize(
    ("written", "column", "factor"),
    [
        ("kg", "weight_kg", 1),
        ("OZ.", "ounces", 1),
        ("lb", "weight", 1),
        ("seats", "seat_count", 1),
        ("m", "height_m", 1),
        ("$", "price_usd_per_kg", 1),
        ("kg", "min_weight", 1),
        ("lbs", "parcel.weightKg", 0.45359237),
        ("minutes", "timeout_s", 60),
        ("s", "ms_elapsed", 1000),
        ("€", "price_usd", None),
        ("°F", "temp_c", None),
        ("km", "weight_kg", None),
        ("m", "revenue", None),
        ("k", "salary", None),
        ("or more", "guests", None),
        ("kg or less", "weight_kg", None),
        ("+", "age", None),
    ],
)
def test_a_unit_is_taken_to_that_of_the_columns_name(written, column, factor):
    assert conversion(written, column) == pytest.approx(factor)
