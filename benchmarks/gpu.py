"""An Arrow table in host memory to verdicts, on CUDA. It needs no Kafka library."""

import statistics
import time

import torch

from benchmarks.bench import Figure
from benchmarks.records import deliveries
from dqwatch.models import store, training


def gpu(bench):
    if not torch.cuda.is_available():
        print("skipped: there is no CUDA device")
        return
    print(torch.cuda.get_device_name())
    clean, began = deliveries(20_000, seed=0), time.monotonic()
    model = training.train(training.draft(clean), device=torch.device("cuda"))
    yield Figure("train, 20,000 rows: seconds", time.monotonic() - began)
    store.save(model, bench.folder / "gpu.dqw")

    def seconds(table):
        began = time.perf_counter()
        model.check(table)
        return time.perf_counter() - began

    table = deliveries(65_536, 1, 0.01)
    large, small = (statistics.median([seconds(part) for _ in range(9)][2:]) for part in (table, table[:1000]))
    yield Figure("batches of 65,536: rows a second", len(table) / large, least=5e6)
    yield Figure("a batch of 1,000: ms", 1000 * small, most=2)
    models = {"CUDA": model, "CPU": store.load(bench.folder / "gpu.dqw")}
    there, here = ({(f.row, f.column) for f in one.check(table).reported()} for one in models.values())
    yield Figure("cells on which the CPU disagrees, in a million", 1e6 * len(there ^ here) / 20 / len(table), most=100)
    for name, one in models.items():
        flagged = {finding.row for finding in one.check(deliveries(100_000, 2)).reported()}
        yield Figure(f"clean rows flagged on {name}, percent", len(flagged) / 1000, most=1)
