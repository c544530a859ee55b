"""Generated shop orders, and a producer's bug to spoil them with."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count
from random import Random
from typing import Any

ShopOrder = dict[str, Any]

# All numbers here are made up.
_PRICES = {"notebook": 6.5, "headphones": 79.0, "backpack": 48.0, "kettle": 34.9, "candle": 12.0, "monitor": 219.0}
_COUNTRIES = {"Berlin": "DE", "Hamburg": "DE", "Lisbon": "PT", "Porto": "PT", "Madrid": "ES", "Vienna": "AT"}
_DELIVERY = {"standard": (3.9, 40), "express": (9.9, 8), "pickup": (0.0, 3)}  # the fee, and usual hours to ship
_START = datetime(2025, 3, 1, tzinfo=UTC)
_SECONDS_APART = 600


def orders(seed: int, first: int = 0) -> Iterator[ShopOrder]:
    """Clean orders without end, about one every ten minutes from order number `first`."""
    random = Random(seed)
    for number in count(first):
        (product,) = random.choices([*_PRICES], [6, 3, 3, 2, 5, 1])
        (delivery,) = random.choices([*_DELIVERY], [6, 3, 1])
        city = random.choice([*_COUNTRIES])
        fee, hours = _DELIVERY[delivery]
        quantity = min(1 + int(random.expovariate(1.1)), 6)
        price = round(_PRICES[product] * random.uniform(0.85, 1.15), 2)
        subtotal = round(quantity * price, 2)
        discount = round(subtotal * random.choice([0, 0, 0, 0.05, 0.1]), 2)
        ordered = _START + timedelta(seconds=_SECONDS_APART * number + random.randrange(_SECONDS_APART))
        shipped = ordered + timedelta(seconds=int(3600 * hours * random.uniform(0.5, 1.5)))
        yield {
            "order_id": f"ord-{100_000 + number}",
            "ordered_at": ordered.isoformat(),
            "shipped_at": shipped.isoformat(),
            "customer": {"city": city, "country": _COUNTRIES[city]},
            "product": product,
            "quantity": quantity,
            "unit_price": price,
            "subtotal": subtotal,
            "discount": discount,
            "delivery": delivery,
            "shipping_fee": fee,
            "total": round(subtotal - discount + fee, 2),
        }


def in_cents(order: ShopOrder) -> ShopOrder:
    """A copy whose total is 100 times too large, as from a producer that has changed its unit."""
    return order | {"total": round(order["total"] * 100)}


def mistyped(order: ShopOrder) -> ShopOrder:
    """A copy with the third letter of its product doubled."""
    product = order["product"]
    return order | {"product": product[:3] + product[2:]}
