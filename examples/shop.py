"""Generated orders to try dqwatch on.

python shop.py clean COUNT             clean ones, as JSON Lines
python shop.py spoilt COUNT            later ones, among which German totals are in cents for a while
python shop.py stream BROKERS TOPIC    100 a second without end, with that fault for one minute in five
"""

import json
import sys
import time
from itertools import islice

from confluent_kafka import Producer

from dqwatch.monitor.demo.orders import in_cents, orders


def later_orders(cycle):
    for number, order in enumerate(orders(seed=1, first=100_000)):
        faulty = 0.4 <= number % cycle / cycle < 0.6 and order["customer"]["country"] == "DE"
        yield in_cents(order) if faulty else order


match sys.argv[1:]:
    case ["clean" | "spoilt" as kind, count]:
        for order in islice(orders(seed=0) if kind == "clean" else later_orders(int(count)), int(count)):
            print(json.dumps(order))
    case ["stream", brokers, topic]:
        producer = Producer({"bootstrap.servers": brokers})
        for order in later_orders(30_000):
            producer.produce(topic, json.dumps(order), order["order_id"])
            producer.poll(0)
            time.sleep(0.01)
    case _:
        sys.exit(__doc__)
