"""A small fleet that reports every five minutes by day, and orders that go from status to status."""

import numpy as np
import pyarrow as pa

from dqwatch.models.stream.clock import DAY, HOUR

MONDAY = 1_767_571_200  # 2026-01-05
DEVICES = 20
OPEN_HOURS = (6, 20)
STATUSES = ["placed", "paid", "shipped", "delivered"]


def at(day, hour=0.0):
    return MONDAY + day * DAY + hour * HOUR


def readings(first_day, end_day, seed=0):
    """As a dict of arrays. Nothing comes at night, and device 1 often rests."""
    rng = np.random.default_rng(seed)
    rounds = np.arange(at(first_day), at(end_day), 300)
    rounds = rounds[(rounds % DAY >= OPEN_HOURS[0] * HOUR) & (rounds % DAY < OPEN_HOURS[1] * HOUR)]
    device = np.tile(np.arange(DEVICES), len(rounds))
    time = rounds.repeat(DEVICES) + device * 14
    rows = len(time)
    used = rng.uniform(1, 9, (len(rounds), DEVICES)).cumsum(axis=0).ravel()
    load = rng.normal(50, 8, rows).round(1)
    return {
        "event_id": np.char.add("e", (time.astype(int) * 100 + device).astype(str)),
        "time": time,
        "device": device,
        "vendor": np.where(device % 5 < 2, "acme", "zenith"),
        "meter": (1000 * device + 850 * first_day + used).round(1),
        "load": np.where((device == 1) & (time % (6 * HOUR) < 3 * HOUR), 0, load),
        "signal": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(1, 99, rows)),
    }


def between(columns, start, end):
    return (columns["time"] >= start) & (columns["time"] < end)


def taken(columns, rows):
    return {name: cells[rows] for name, cells in columns.items()}


def table(columns):
    written = {
        "time": columns["time"].astype("M8[s]").astype(str),
        "device": np.char.add("unit-", np.array([*"abcdefghijklmnopqrst"])[columns["device"]]),
    }
    return pa.table({name: pa.array(cells, from_pandas=True) for name, cells in (columns | written).items()})


def orders(count, first=0, seed=0):
    """The events of so many orders, mixed as they would come."""
    rng = np.random.default_rng(seed)
    steps = [
        (number + 30 * step + rng.uniform(0, 25), number, status)
        for number in range(first, first + count)
        for step, status in enumerate(STATUSES)
    ]
    return [
        {"order_id": f"o-{100_000 + number}", "status": status, "items": 1 + number % 7}
        for _, number, status in sorted(steps)
    ]
