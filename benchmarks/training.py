"""`train`, from launch to exit. The bars are for two cores."""

import time

import pyarrow.parquet as pq

from benchmarks.bench import Figure, cpu_of
from benchmarks.records import deliveries

ROWS = 20_000


def timed(bench, blocks, most):
    table = deliveries(ROWS, seed=0, blocks=blocks)
    pq.write_table(table, path := bench.folder / "clean.parquet")
    began = time.monotonic()
    cpu = cpu_of("train", path, "--out", bench.folder / "timed.dqw", "--device", "cpu")
    name = f"train, {ROWS:,} rows of {table.num_columns} columns"
    yield Figure(f"{name}: seconds", time.monotonic() - began, most=most)
    yield Figure(f"{name}: CPU seconds", cpu)


def training(bench):
    return timed(bench, blocks=1, most=20)


def wide_training(bench):
    return timed(bench, blocks=10, most=120)
