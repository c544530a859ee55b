"""The demo's orders as Kafka Connect's converters write them."""

import base64
from datetime import datetime

from tests.helpers import encode

DECIMAL = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
TYPES = {
    "ordered_at": {"type": "int64", "name": "io.debezium.time.MicroTimestamp"},
    "shipped_at": {"type": "int64", "name": "org.apache.kafka.connect.data.Timestamp"},
    "customer": {"type": "string", "name": "io.debezium.data.Json"},
    "subtotal": {"type": "struct", "name": "io.debezium.data.VariableScaleDecimal"},
    "unit_price": DECIMAL,
    "total": DECIMAL,
}


def digits(number, scale=2):
    whole = round(number * 10**scale)
    return base64.b64encode(whole.to_bytes((whole + (whole < 0)).bit_length() // 8 + 1, signed=True)).decode()


def encoded(order):
    ticks = {"ordered_at": 10**6, "shipped_at": 10**3}
    return order | {
        **{name: int(datetime.fromisoformat(order[name]).timestamp()) * ticks[name] for name in ticks},
        **{name: order[name] and digits(order[name]) for name in ("unit_price", "total")},
        "customer": encode(order["customer"]).decode(),
        "subtotal": {"scale": 3, "value": digits(order["subtotal"], 3)},
    }


def struct(**fields):
    return {"type": "struct", "fields": [kind | {"field": name} for name, kind in fields.items()]}


def change_event(after, op="c"):
    return {"before": None, "after": after, "source": {"connector": "postgresql"}, "op": op}


def with_schema(order):
    return {"schema": struct(before=struct(**TYPES), after=struct(**TYPES)), "payload": change_event(encoded(order))}


def cloud_event(data, **attributes):
    return {"specversion": "1.0", "id": "1", "source": "/shop", "type": "order", **attributes, "data": data}
