"""python -m benchmarks [SECTION ...]: measure on generated records, and exit with 1 if a figure misses its bar."""

import argparse
import importlib
import os
import platform
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")  # as the command does
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
USUAL = {
    **dict.fromkeys(("scoring", "growth"), "files"),
    **dict.fromkeys(("kafka", "frameworks", "latency", "instances"), "streams"),
    "training": "training",
    "serve": "sidecar",
    "across": "across",
    "formats": "formats",
    "gpu": "gpu",
}
LONG = dict.fromkeys(("faults", "memory"), "endurance") | dict.fromkeys(("keys", "year"), "across")
LONG["cluster"] = "cluster"
LONG["wide_training"] = "training"


def main():
    from benchmarks.bench import Bench

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(USUAL)} (the default), {', '.join(LONG)}")
    parser.add_argument("--keep", type=Path, help="a folder in which models and data are kept for the next run")
    options, modules, missed = parser.parse_args(), USUAL | LONG, 0
    if unknown := [name for name in options.sections if name not in modules]:
        parser.error(f"there is no section {unknown[0]}")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as scratch, Bench(options.keep or Path(scratch)) as bench:
        for name in options.sections or USUAL:
            print(f"== {name}", flush=True)
            for figure in getattr(importlib.import_module(f"benchmarks.{modules[name]}"), name)(bench):
                print(figure, flush=True)
                missed += not figure.holds
    return int(missed > 0)


sys.exit(main())
