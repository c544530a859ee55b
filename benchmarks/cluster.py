"""Forty topics of mixed formats: learned by one command, and watched by one process and by two."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from confluent_kafka import Producer

from benchmarks.bench import COMMAND, Figure
from benchmarks.records import as_json, deliveries
from benchmarks.streams import as_avro, as_protobuf
from tests.connect import with_schema
from tests.helpers import encode, some_orders
from tests.kafka.harness.client import keyed
from tests.nested.records import baskets, events
from tests.processes import eventually
from tests.registry import Registry
from tests.serialisers import serialiser

TOPICS = 40
PARTITIONS = 2
_TRAINING = 1000
_SLOW_RATE = 50  # records a second on each topic
_SLOW_SECONDS = 30
_BACKLOG = 10_000
_RECORDS = _TRAINING + _SLOW_RATE * _SLOW_SECONDS + 2 * _BACKLOG


def streams(registry):
    table = deliveries(_RECORDS, 1, 0.01)
    orders = some_orders(_RECORDS)
    return {
        "json": as_json(table),
        "avro": as_avro(table, registry),
        "protobuf": as_protobuf(table, registry),
        "orders": [*map(encode, orders)],
        "json-schema": [*map(serialiser("json", registry.url), orders)],
        "debezium": [encode(with_schema(order)) for order in orders],
        "baskets": [*map(encode, baskets(_RECORDS, 1))],
        "events": [*map(encode, events(_RECORDS, 1))],
    }


class Topics:
    def __init__(self, bench):
        self.bench = bench
        self.registry = bench.enter_context(Registry())
        kinds = [*streams(self.registry).items()]
        self.bodies = {f"shop-{at:02}-{kinds[at % len(kinds)][0]}": kinds[at % len(kinds)][1] for at in range(TOPICS)}
        self.sent = 0
        self.folder = bench.folder / "cluster"
        self.source = "--brokers", bench.broker.address, "--registry", self.registry.url
        for name in self.bodies:
            bench.kafka.new_topic(PARTITIONS, name=name)

    def send(self, count):
        for name, bodies in self.bodies.items():
            self.bench.kafka.send(name, keyed(bodies[self.sent : self.sent + count], PARTITIONS, self.sent))
        self.sent += count

    def trickle(self):
        """Gives the seconds until each record was readable, on one topic of the kind that costs most."""
        reader = self.bench.kafka.reader(next(f"{name}.repaired" for name in self.bodies if "baskets" in name))
        reader.wait_for(self.sent)
        delays = []
        producer, began = Producer(self.bench.kafka.config | {"enable.idempotence": True}), time.monotonic()
        for step in range(_SLOW_RATE * _SLOW_SECONDS):
            time.sleep(max(began + step / _SLOW_RATE - time.monotonic(), 0))
            for name, bodies in self.bodies.items():
                producer.produce(name, bodies[self.sent], str(self.sent), self.sent % PARTITIONS)
            self.sent += 1
            delays += [time.time() - message.timestamp()[1] / 1000 for message in reader.consumer.consume(1000, 0)]
        assert producer.flush(60) == 0
        reader.consumer.close()
        return delays

    def start(self):
        return self.bench.start(*COMMAND, "run", self.folder, *self.source, "--metrics-port", 0)

    def wrong(self):
        """The topics on which a record is lost, doubled or out of order."""
        found = []
        for name in self.bodies:
            reader = self.bench.kafka.reader(f"{name}.repaired")
            out = reader.wait_for(self.sent, 600)
            reader.consumer.close()
            keys = [[int(m.key()) for m in out if m.partition() == at] for at in range(PARTITIONS)]
            found += [name] * (keys != [[*range(at, self.sent, PARTITIONS)] for at in range(PARTITIONS)])
        return found


def share_of_core(monitor, work):
    """In percent, with the result of the work."""
    process = psutil.Process(monitor.process.pid)
    used, began = sum(process.cpu_times()[:2]), time.monotonic()
    result = work()
    return 100 * (sum(process.cpu_times()[:2]) - used) / (time.monotonic() - began), result


def peak_megabytes(monitor):
    status = Path(f"/proc/{monitor.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6


def cluster(bench):
    topics = Topics(bench)
    topics.send(_TRAINING)
    began, kept = time.monotonic(), topics.folder.exists()
    subprocess.run([*COMMAND, "train", *topics.source, "--topic", "shop-*", "--out", topics.folder], check=True)
    yield Figure("topics with a model", len([*topics.folder.iterdir()]), least=TOPICS)
    if not kept:
        yield Figure(f"train, {_TRAINING:,} records each: seconds", time.monotonic() - began)

    def caught_up():
        eventually(lambda: monitor.metric("dqwatch_records_total") >= TOPICS * topics.sent, 600, pause=1)

    began, monitor = time.monotonic(), topics.start()
    caught_up()
    yield Figure("seconds from launch until all are read", time.monotonic() - began)
    time.sleep(10)
    yield Figure("idle: percent of a core for each topic", share_of_core(monitor, lambda: time.sleep(30))[0] / TOPICS)
    share, delays = share_of_core(monitor, topics.trickle)
    yield Figure(f"{_SLOW_RATE} records a second each: percent of a core", share, most=25)
    yield Figure("at that rate: median ms until readable", 1000 * np.median(delays))
    yield Figure("at that rate: ms until 99% are readable", 1000 * np.quantile(delays, 0.99))
    yield Figure("so far: peak memory, MB", peak_megabytes(monitor), most=1500)
    assert monitor.stop() == 0

    topics.send(_BACKLOG)
    monitor = topics.start()
    eventually(lambda: monitor.metric("dqwatch_records_total") >= TOPICS * _BACKLOG, 600, pause=1)
    yield Figure(f"a backlog of {_BACKLOG:,} on each: peak memory, MB", peak_megabytes(monitor), most=1500)

    second = topics.start()
    eventually(lambda: all(bench.kafka.shares(f"dqwatch.{name}") == [1, 1] for name in topics.bodies), 300, pause=1)
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(topics.send, _BACKLOG)
        eventually(lambda: second.metric("dqwatch_records_total") >= TOPICS * _BACKLOG / 10, 600)
        second.kill()
        sending.result()
    yield Figure("two instances and a kill: topics with a record lost, doubled or moved", len(topics.wrong()), most=0)
    yield Figure("the one that is left: peak memory, MB", peak_megabytes(monitor), most=1500)
