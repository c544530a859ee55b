import json
import os
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

from dqwatch.models import training
from dqwatch.models.data.findings import report
from dqwatch.models.policy import SAFE_REPAIRS, RepairMode, RepairPolicy
from dqwatch.models.recipe import Recipe
from dqwatch.monitor.core.origins import Origins, RecordAddress
from dqwatch.monitor.core.router import Arrivals, Router
from dqwatch.monitor.demo.orders import orders
from dqwatch.monitor.formats.json.codec import JSON
from dqwatch.monitor.formats.records import read_all_fields
from dqwatch.monitor.kafka.headers import headers_for, message_size
from dqwatch.monitor.settings import Settings

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "dqwatch.monitor"]
LIKELY = RepairPolicy(RepairMode.LIKELY)


def require(reason_against):
    if reason_against:
        (pytest.fail if os.environ.get("DQWATCH_TEST_REQUIRE_TOOLS") else pytest.skip)(reason_against)


def tool(name):
    require(not shutil.which(name) and f"{name} is not on PATH")
    return shutil.which(name)


def some_orders(count, seed=1, first=10_000):
    return list(islice(orders(seed, first), count))


def encode(record):
    return json.dumps(record).encode()


def table_of(records):
    return read_all_fields([encode(record) for record in records]).table


def headers_of(outcome):
    return headers_for(outcome, "orders", RecordAddress(0, 0))


def arrivals(bodies, first=0, **options):
    return Arrivals(bodies, Origins.counted(first, len(bodies)), **options)


def route(model, bodies, repair=SAFE_REPAIRS, size_limit=10**6, codec=JSON, **options):
    def fits(at, outcome):
        return message_size(None, outcome.value, headers_of(outcome)) <= size_limit

    return Router(model, Settings(repair, **options), codec).route(arrivals(bodies, fits=fits))


def reported(verdicts, position):
    return report(position, verdicts.findings.get(position, ()), verdicts.repairs.get(position, ()))


def train(table, **recipe):
    return training.train(training.draft(table, Recipe(**recipe)))


def results_of(model, records, repair=RepairMode.SAFE, **columns):
    """Each record as it comes out, with its findings."""
    routed = route(model, [*map(encode, records)], RepairPolicy(repair, columns))
    return [
        (
            json.loads(routed.outcomes[at].value) if at in routed.outcomes else record,
            reported(routed.verdicts, at),
        )
        for at, record in enumerate(records)
    ]


def repairs(model, records, repair=RepairMode.SAFE):
    """The explanation of each change that is made."""
    return [f.explanation for f in model.check(table_of(records), RepairPolicy(repair)).reported() if f.applied]


def dqwatch(*words, **options):
    return subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, timeout=600, **options)


def assert_refused(done, *causes, status=2):
    """One line on stderr that names the cause."""
    assert done.returncode == status, done.stderr
    assert len(done.stderr.splitlines()) == 1, done.stderr
    assert all(str(cause) in done.stderr for cause in causes), done.stderr


def times_swapped(order):
    return order | {"ordered_at": order["shipped_at"], "shipped_at": order["ordered_at"]}
