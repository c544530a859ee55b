"""The long runs: a million records under faults, and ten million for memory."""

from random import Random

import psutil

from benchmarks.bench import Figure
from benchmarks.records import as_json, deliveries
from benchmarks.streams import PARTITIONS, new_topic, written
from dqwatch.models import store
from tests.kafka.harness.client import keyed
from tests.kafka.harness.fault_run import KINDS, PLANTED, FaultRun
from tests.kafka.harness.fleet import SIGNS, stories_of, train_on_history
from tests.processes import eventually


def faults(bench):
    model, records = bench.folder / "fleet.dqw", 1_080_000
    store.save(train_on_history(), model)
    plan = Random(1).sample([*KINDS * 6, *["kill"] * 6], 36)

    def start(_, topic, *options):
        return bench.start_run(topic, *options, model=model)

    for delivery, most in (("exactly-once", 0), ("at-least-once", None)):
        run = FaultRun(bench.broker, start, delivery, seed=1)
        outcome, unbroken = run.run(records, plan), run.unbroken(records)
        name = f"{delivery}, {records:,} records, {len(plan)} faults"
        yield Figure(f"{name}: lost", outcome.lost, most=0)
        yield Figure(f"{name}: doubled", outcome.doubled, most=most)
        yield Figure(f"{name}: out of order", outcome.reordered, most=most)
        yield Figure(f"{name}: findings unlike an unbroken run's", len(outcome.differences(unbroken)), most=most)
        stories, planted = stories_of(outcome.events), None if most is None else len(PLANTED)
        once = {story.sign for story in stories if story.statuses == ["firing", "resolved"]}
        yield Figure(f"{name}: incidents, of {len(PLANTED)} planted", len(stories), most=planted)
        yield Figure(f"{name}: fired and resolved once", sum(SIGNS[kind] in once for kind in PLANTED), least=planted)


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
