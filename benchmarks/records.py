"""Generated deliveries: 20 flat fields with sums, a product, lookups, times and an identifier."""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_CITIES = np.array(["Antwerp", "Bremen", "Cologne", "Dresden", "Eindhoven", "Ghent", "Leiden", "Munich", "Utrecht"])
_COUNTRIES = np.array(["BE", "DE", "DE", "DE", "NL", "BE", "NL", "DE", "NL"])
_VEHICLES = np.array(["bicycle", "scooter", "minivan", "flatbed"])
_AVRO_TYPES = {"int64": "long", "double": "double", "string": "string", "bool": "boolean"}


def deliveries(rows, seed, wrong=0.0, blocks=1):
    """A share of the rows has a total in cents or a typo. Each further block adds 20 columns of its own."""
    rng = np.random.default_rng(seed)
    clock = np.datetime64("2025-01-01T00:00:00") + np.sort(rng.integers(90 * 86400, size=rows))
    starts = [clock, *(clock + rng.integers(86400, size=rows) for _ in range(blocks - 1))]
    columns = {f"{n}{at or ''}": cells for at, start in enumerate(starts) for n, cells in _block(start, rng).items()}
    spoilt, kind = rng.random(rows) < wrong, rng.random(rows) < 0.5
    columns["total"] = np.where(spoilt & kind, np.rint(columns["total"] * 100), columns["total"])
    mistyped = pc.replace_substring_regex(columns["vehicle"], "^(..)(.)", r"\1\2\2")
    columns["vehicle"] = pc.if_else(spoilt & ~kind, mistyped, columns["vehicle"])
    return pa.table(columns)


def _block(start, rng):
    rows = len(start)
    city, vehicle = rng.integers(len(_CITIES), size=rows), rng.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])
    distance = (rng.lognormal(0.8 + 0.5 * vehicle, 0.5) + 0.2).round(2)
    parcels, minutes = 1 + rng.poisson(0.5 + vehicle), distance * rng.uniform(2, 4, rows) + 5
    rate = np.array([0.9, 1.1, 1.6, 2.4])[vehicle]
    fare, express = (distance * rate).round(2), rng.random(rows) < 0.2
    tolls = np.where((vehicle > 1) & (rng.random(rows) < 0.3), 4.5, 0)
    payment = rng.choice(3, rows, p=[0.6, 0.3, 0.1])
    tip = np.where(payment == 0, fare * rng.choice([0, 0.1, 0.15], rows), 0).round(2)
    return {
        "delivery_id": np.char.add("dl-", (10**8 + rng.permutation(rows)).astype(str)),
        "picked_up_at": start.astype(str),
        "delivered_at": (start + (minutes * 60).astype(int)).astype(str),
        "city": _CITIES[city],
        "country": _COUNTRIES[city],
        "zone": 100 * (city + 1) + rng.integers(12, size=rows),
        "vehicle": pa.array(_VEHICLES[vehicle]),
        "express": express,
        "parcels": parcels,
        "weight_kg": (parcels * rng.lognormal(0.3 * vehicle, 0.4)).round(1),
        "distance_km": distance,
        "floor": rng.geometric(0.4, rows) - 1,
        "rating": rng.choice([1, 2, 3, 4, 5], rows, p=[0.03, 0.04, 0.1, 0.33, 0.5]),
        "payment": np.array(["card", "invoice", "cash"])[payment],
        "rate": rate,
        "fare": fare,
        "surcharge": 2.5 * express,
        "tolls": tolls,
        "tip": tip,
        "total": (fare + 2.5 * express + tolls + tip).round(2),
    }


def as_json(table):
    return [msgspec.json.encode(record) for batch in table.to_batches(10_000) for record in batch.to_pylist()]


def avro_schema(table):
    """Every field is optional, as Kafka Connect makes them."""
    fields = [{"name": field.name, "type": ["null", _AVRO_TYPES[str(field.type)]]} for field in table.schema]
    return {"type": "record", "name": "Delivery", "fields": fields}
