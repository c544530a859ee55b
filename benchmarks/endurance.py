"""The long runs: a million records under faults, and ten million for memory."""

from random import Random

import psutil

from benchmarks.bench import Figure, cpu_of
from benchmarks.records import as_json, deliveries
from benchmarks.streams import PARTITIONS, new_topic, written
from dqwatch.models import store
from tests.helpers import encode, some_orders, table_of
from tests.kafka.harness.client import keyed
from tests.kafka.harness.fault_run import KINDS, FaultRun
from tests.processes import eventually


def faults(bench):
    clean, model = bench.folder / "orders.jsonl", bench.folder / "orders.dqw"
    clean.write_bytes(b"\n".join(map(encode, some_orders(5000, seed=0, first=0))))
    cpu_of("train", clean, "--out", model)
    orders = some_orders(12_000)
    flagged = {finding.row for finding in store.load(model).check(table_of(orders)).reported()}
    orders = [order for row, order in enumerate(orders) if row not in flagged]
    plan = Random(1).sample([*KINDS * 6, *["kill"] * 6], 36)

    def start(_, topic, *options):
        return bench.start_run(topic, *options, model=model)

    for delivery, most in (("exactly-once", 0), ("at-least-once", None)):
        outcome = FaultRun(bench.broker, start, orders, delivery, seed=1).run(1_080_000, plan)
        name = f"{delivery}, 1,080,000 records, {len(plan)} faults"
        yield Figure(f"{name}: lost", outcome.lost, most=0)
        yield Figure(f"{name}: doubled", outcome.doubled, most=most)
        yield Figure(f"{name}: out of order", outcome.reordered, most=most)
        once = sum(events[1:] == ("firing", "resolved") for events in outcome.incidents)
        yield Figure(f"{name}: incidents, of 2 planted", len(outcome.incidents), most=None if most is None else 2)
        yield Figure(f"{name}: fired and resolved once", once, least=None if most is None else 2)


def memory(bench):
    monitor = bench.start_run(topic := new_topic(bench), "--segment", "city")
    process, sizes = psutil.Process(monitor.process.pid), []
    for part in range(20):  # each has new values, and every fifth is an incident
        bodies = as_json(deliveries(100_000, part + 1, 0.1 if part % 5 == 2 else 0.01))
        goal = written(bench, topic) + 5 * len(bodies)
        bench.kafka.send(topic, keyed(bodies * 5, PARTITIONS), {"compression.type": "lz4"})
        eventually(lambda: written(bench, topic) >= goal, 600, pause=0.5)  # noqa: B023
        sizes.append(process.memory_info().rss / 1e6)
    monitor.stop()
    yield from (
        Figure(f"run: MB after {count} million records", sizes[2 * count - 1], most=1000) for count in (1, 2, 5, 10)
    )
    yield Figure(
        "run: highest in the last 5 million over that in the first", max(sizes[10:]) / max(sizes[:10]), most=1.05
    )
