"""From a real database through real Debezium, with none of its settings changed."""

import json
import uuid
from datetime import datetime, timedelta

from dqwatch.models import store
from tests.connect import digits
from tests.helpers import dqwatch, some_orders
from tests.kafka.harness.debezium import debezium, postgres

TABLE = """CREATE TABLE orders (
    id int PRIMARY KEY, token uuid, ordered_at timestamp, shipped_at timestamptz, due date, slot time, customer jsonb,
    product text, quantity int, unit_price numeric(8, 2), subtotal numeric, discount numeric(8, 2), delivery text,
    shipping_fee numeric(8, 2), total numeric(10, 2));"""
PLAIN = ("product", "quantity", "unit_price", "subtotal", "discount", "delivery", "shipping_fee", "total")


def inserts(orders, first):
    def row(number, order):
        ordered = datetime.fromisoformat(order["ordered_at"])
        due, slot = ordered.date() + timedelta(3), f"{8 + number * 7 % 10}:30"
        head = (number, uuid.UUID(int=number * 3**70 % 2**128), order["ordered_at"], order["shipped_at"], due, slot)
        cells = (*head, json.dumps(order["customer"]), *(order[name] for name in PLAIN))
        return "(" + ", ".join(f"'{cell}'" for cell in cells) + ")"

    return f"INSERT INTO orders VALUES {', '.join(row(*pair) for pair in enumerate(orders, first))};"


def test_healthy_changes_pass_untouched_and_totals_in_cents_are_restored_in_base64(kafka, start_monitor, tmp_path):
    prefix, orders = f"shop{uuid.uuid4().hex[:8]}", some_orders(6500, first=0)
    topic, model = kafka.new_topic(name=f"{prefix}.public.orders"), tmp_path / "orders.dqw"
    source = kafka.reader(topic)
    with postgres() as database:
        database.run(TABLE + inserts(orders[:1500], 0))
        with debezium(tmp_path, kafka.brokers, database, prefix):
            database.run(inserts(orders[1500:3000], 1500))
            source.wait_for(3000)
            done = dqwatch("train", "--brokers", kafka.brokers, "--topic", topic, "--out", model)
            assert "total = subtotal + shipping_fee - discount (witness)" in done.stdout, done.stderr
            roles = {column.name: column.role for column in store.load(model).columns}
            assert [roles[name] for name in ("token", "ordered_at", "shipped_at", "due", "slot", "customer.city")] == [
                *("identifier", "time", "time", "time", "number", "category")
            ]

            database.run(inserts(orders[3000:4500], 3000))
            database.run("UPDATE orders SET shipped_at = shipped_at + interval '1 minute' WHERE id % 10 = 0;")
            database.run("DELETE FROM orders WHERE id % 1500 = 1;")
            healthy = len(source.wait_for(4500 + 450 + 2 * 3))  # a tombstone follows each delete
            monitor = start_monitor(kafka, topic, model=model)
            out, alerts = kafka.reader(f"{topic}.repaired"), kafka.reader(f"{topic}.alerts")
            assert [m.value() for m in out.wait_for(healthy)] == [m.value() for m in source.messages]
            assert monitor.metric("dqwatch_records_total", status="flagged") <= 0.02 * healthy
            assert alerts.events() == []

            in_cents = [order | {"total": round(100 * order["total"])} for order in orders[4500:5000]]
            database.run(inserts(in_cents + orders[5000:], 4500))
            sent, got = (reader.wait_for(healthy + 2000)[healthy:] for reader in (source, out))
            events = [(event["status"], event["columns"], event["reasons"]) for event in alerts.events(2)]
            assert events == [("firing", ["total"], ["scale"]), ("resolved", ["total"], ["scale"])]

            database.run("DELETE FROM orders WHERE id % 10 = 2;")
            assert [(event["status"], event["reasons"]) for event in alerts.events(3)[2:]] == [("firing", ["deletes"])]
    restored = 0
    for order, before, after in zip(orders[4500:], sent, got):
        total = json.loads(before.value())["payload"]["after"]["total"]
        true = before.value().replace(f'"total":"{total}"'.encode(), f'"total":"{digits(order["total"])}"'.encode())
        assert after.value() in (true, before.value())
        restored += after.value() != before.value()
    assert restored >= 495
