"""Generated records with every kind of container, and events of several types."""

import json
from datetime import UTC, datetime, timedelta
from random import Random

from tests.serialisers import avro_record

PRICES = {f"P{100 + at}": round(1.5 * 1.17**at, 2) for at in range(24)}
SHOPS = {"north": (53.5, 10.0), "south": (48.1, 11.6), "west": (50.9, 6.9)}
CHANNELS = {"web": "browser", "app": "phone", "till": "terminal"}
START = datetime(2026, 3, 2, tzinfo=UTC)


def line(random, currency):
    sku = random.choice([*PRICES])
    quantity = random.randint(1, 6)
    amount = round(quantity * PRICES[sku], 2)
    return {"sku": sku, "quantity": quantity, "price": PRICES[sku], "amount": amount, "currency": currency}


def basket(random, number, length=None):
    shop, channel, currency = random.choice([*SHOPS]), random.choice([*CHANNELS]), random.choice(["EUR", "CHF", "DKK"])
    lines = [line(random, currency) for _ in range(length or random.choice([1, 1, 2, 2, 3, 4, 9]))]
    parcels = [{"weight": round(random.uniform(2, 9), 2)} for _ in range(random.randint(1, 3))]
    fee = round(random.uniform(2, 9), 2)
    return {
        "basket": f"b-{100_000 + number}",
        "shop": shop,
        "currency": currency,
        "items": lines,
        "total": round(sum(one["amount"] for one in lines), 2),
        "parcels": parcels,
        "weight": round(sum(one["weight"] for one in parcels), 2),
        "location": [round(centre + random.gauss(0, 0.2), 3) for centre in SHOPS[shop]],
        "stock": {f"bin{random.randrange(1000, 9000)}": random.randint(10, 60)},
        "extra": json.dumps({"channel": channel, "device": CHANNELS[channel], "ref": f"r{random.randrange(10**8):08}"}),
        "fee": f"${fee:.2f}",
        "charged": f"${fee + 1200:,.2f}",
    }


def baskets(count, seed, length=None):
    random = Random(seed)
    return [basket(random, 10_000 * seed + number, length) for number in range(count)]


def array_of(name, **fields):
    return {"type": "array", "items": avro_record(name, **fields)}


AVRO = avro_record(
    "Basket",
    basket="string",
    shop="string",
    currency="string",
    items=array_of("Line", sku="string", quantity="int", price="double", amount="double", currency="string"),
    total="double",
    parcels=array_of("Parcel", weight="double"),
    weight="double",
    location={"type": "array", "items": "double"},
    stock={"type": "map", "values": "long"},
    extra="string",
    fee="string",
    charged="string",
)
PROTO = """syntax = "proto3";
message Basket {
  message Line { string sku = 1; int32 quantity = 2; double price = 3; double amount = 4; string currency = 5; }
  message Parcel { double weight = 1; }
  string basket = 1; string shop = 2; string currency = 3; repeated Line items = 4; double total = 5;
  repeated Parcel parcels = 6; double weight = 7; repeated double location = 8; map<string, int64> stock = 9;
  string extra = 10; string fee = 11; string charged = 12;
}"""


def event(random, number):
    """Two common types and a rare one, whose `value` is a number in one and a word in another."""
    (kind,) = random.choices(["reading", "payment", "alarm"], [55, 42, 3])
    head = {"type": kind, "at": (START + timedelta(minutes=5 * number)).isoformat(), "site": random.choice("ABCD")}
    if kind == "reading":
        return head | {"value": round(random.gauss(21, 2), 1), "battery": random.randint(40, 100)}
    if kind == "alarm":
        return head | {"value": random.choice(["smoke", "door"]), "level": random.randint(1, 5)}
    net, tax = random.randint(100, 900), random.randint(5, 90)
    return head | {"net": net, "tax": tax, "gross": net + tax}


def events(count, seed):
    random = Random(seed)
    return [event(random, number) for number in range(count)]
