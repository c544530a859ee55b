"""`check` and the Python API."""

import statistics
import subprocess
import time

import pyarrow.csv
import pyarrow.parquet as pq

import dqwatch
from benchmarks.bench import COMMAND, Figure, cpu_of
from benchmarks.records import as_json, deliveries

_WRITERS = {
    "parquet": pq.write_table,
    "csv": pyarrow.csv.write_csv,
    "jsonl": lambda table, path: path.write_bytes(b"\n".join(as_json(table))),
}


def check_cost(bench, model, kind, rows, blocks=1, repeats=3):
    """CPU microseconds a row, with findings and repairs written, less the cost of a file of 100 rows."""
    seconds = []
    for size in (rows, 100):
        _WRITERS[kind](deliveries(size, 1, 0.01, blocks), path := bench.folder / f"in.{kind}")
        outputs = "--findings", bench.folder / "found.parquet", "--repaired", bench.folder / f"out.{kind}"
        seconds.append(min(cpu_of("check", model, path, *outputs, "--device", "cpu") for _ in range(repeats)))
    return 1e6 * (seconds[0] - seconds[1]) / (rows - 100)


def api_cost(model, table, repeats=3):
    times, loaded = [], dqwatch.load(model, "cpu")
    for _ in range(repeats):
        began = time.process_time()
        loaded.check(table)
        times.append(time.process_time() - began)
    return 1e6 * min(times) / len(table)


def scoring(bench):
    for kind in _WRITERS:
        yield Figure(f"check, {kind}: CPU µs a row", check_cost(bench, bench.model(), kind, 400_000, repeats=2))
    table = deliveries(100_000, 1, 0.01)
    yield Figure("Python API, Arrow: CPU µs a row", ours := api_cost(bench.model(), table))
    yield Figure("Python API, pandas: CPU µs a row", api_cost(bench.model(), table.to_pandas()))
    published = sum(api_cost(bench.model(name, rows=2000), table[:5000]) for name in ("dquag", "cdc"))
    yield Figure("Python API: speed over --method dquag plus --method cdc", published / ours)
    times = []
    for _ in range(7):
        began = time.monotonic()
        subprocess.run([*COMMAND, "--help"], stdout=subprocess.DEVNULL, check=True)
        times.append(time.monotonic() - began)
    yield Figure("--help: seconds", statistics.median(times), most=0.3)


def growth(bench):
    narrow = check_cost(bench, bench.model(), "parquet", 200_000)
    wide = check_cost(bench, bench.model(blocks=10), "parquet", 200_000, blocks=10, repeats=2)
    yield Figure("check, 200 columns: CPU µs a row", wide)
    yield Figure("check: cost a row at 200 columns over that at 20", wide / narrow, most=12)
    costs = []
    for rows in (200_000, 2_000_000):
        pq.write_table(deliveries(rows, 1, 0.01), path := bench.folder / "in.parquet")
        costs.append(cpu_of("check", bench.model(), path, "--repaired", bench.folder / "out.parquet"))
    yield Figure("check: cost of 2,000,000 rows over that of 200,000, start-up included", costs[1] / costs[0], most=10)
