"""A stream with times and keys: meters that report every ten minutes, of which half rest at night."""

from datetime import UTC, datetime, timedelta
from functools import cache
from random import Random

from tests.helpers import table_of, train

_METERS = 10
_START = datetime(2025, 3, 3, tzinfo=UTC)  # a Monday


def readings(first_hour, last_hour):
    random = Random(0)
    totals = [random.uniform(0, 1000) for _ in range(_METERS)]
    found = []
    for step in range(6 * last_hour):
        for meter in range(0, _METERS, 1 if 6 <= step // 6 % 24 < 22 else 2):
            power = round(random.uniform(1, 5), 2)
            totals[meter] += power / 6
            at = _START + timedelta(minutes=10 * step + meter)
            reading = {"at": at.isoformat(), "meter": f"m{meter}", "power": power, "total": round(totals[meter], 2)}
            found += [reading] * (step >= 6 * first_hour)
    return found


@cache
def meters_model():
    """Of the first 48 hours."""
    return train(table_of(readings(0, 48)), time_field="at", key_field="meter")
