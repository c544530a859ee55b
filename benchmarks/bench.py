"""What the sections share: figures with their bars, models, a broker and processes."""

import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

from benchmarks.records import deliveries

COMMAND = [sys.executable, "-m", "dqwatch.monitor"]


@dataclass
class Figure:
    name: str
    value: float
    least: float | None = None
    most: float | None = None

    @property
    def holds(self):
        return (self.least is None or self.value >= self.least) and (self.most is None or self.value <= self.most)

    def __str__(self):
        bars = "".join(f"at {word} {bar:,g}" for word in ("least", "most") if (bar := getattr(self, word)) is not None)
        value = f"{self.value:,.0f}" if abs(self.value) >= 1000 else f"{self.value:.4g}"
        return f"{self.name:<76}{value:>11}  {bars}{'' if self.holds else '  MISSED'}".rstrip()


def cpu_of(*words):
    """The CPU seconds of one command."""
    process = subprocess.Popen([*COMMAND, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1), words
    return usage.ru_utime + usage.ru_stime


class Bench(ExitStack):
    def __init__(self, folder):
        super().__init__()
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder.resolve()

    def model(self, method="default", blocks=1, rows=20_000):
        path = self.folder / f"{method}-{blocks}-{rows}.dqw"
        if not path.exists():
            pq.write_table(deliveries(rows, seed=0, blocks=blocks), self.folder / "clean.parquet")
            cpu_of("train", self.folder / "clean.parquet", "--out", path, "--method", method)
        return path

    @cached_property
    def broker(self):
        from tests.kafka.harness.broker import Broker

        return self.enter_context(Broker(Path(self.enter_context(TemporaryDirectory()))))

    @cached_property
    def kafka(self):
        from tests.kafka.harness.client import Kafka

        return Kafka(self.broker.address)

    def start(self, *words, env=None):
        from tests.processes import Process

        process = Process(self.folder, words, env)
        self.callback(process.process.kill)
        return process

    def start_run(self, topic, *options, model=None):
        source = "--brokers", self.broker.address, "--topic", topic
        return self.start(*COMMAND, "run", model or self.model(), *source, "--metrics-port", 0, *options)
