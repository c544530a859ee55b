"""The bound on what is remembered."""

import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dqwatch.models.policy import SAFE_REPAIRS
from dqwatch.monitor.core.memory import table
from dqwatch.monitor.core.memory.stream_memory import StreamMemory
from dqwatch.monitor.core.memory.table import RecentTable
from dqwatch.monitor.core.origins import Origins
from dqwatch.monitor.core.verdicts import judge
from dqwatch.monitor.formats.batch import Batch
from tests.across import fleet

ROW = np.dtype([("hash", "<u8"), ("offset", "<i8")])


@given(st.lists(st.sets(st.integers(1, 60), min_size=1, max_size=12), max_size=40))
def test_a_table_remembers_just_what_a_dict_does_within_the_horizon(batches):
    recent, latest, offset = RecentTable(ROW, horizon=20), {}, 0
    table._LEAST_UNSORTED, usual = 3, table._LEAST_UNSORTED
    try:
        for batch in batches:
            recent.put(np.array([(key, offset + at) for at, key in enumerate(batch)], ROW))
            latest |= {key: offset + at for at, key in enumerate(batch)}
            offset += len(batch)
            _, rows = recent.get(np.arange(61, dtype=np.uint64))
            known = rows[recent.remembers(rows, np.array(offset))]
            assert dict(known.tolist()) == {key: last for key, last in latest.items() if offset - last <= 20}
            assert len(recent.rows) <= 25
    finally:
        table._LEAST_UNSORTED = usual


def test_ever_new_keys_and_ids_stay_within_the_limit(fleet_model):
    """`python -m benchmarks keys` does this with ten million keys at the default limit."""
    verdicts = judge(fleet_model, Batch(fleet.table(fleet.readings(3, 4)).slice(0, 2000)), SAFE_REPAIRS)
    memory, rng = StreamMemory(fleet_model, megabytes=16, partitions=2), np.random.default_rng(0)
    tracemalloc.start()
    for first in range(0, 500_000, 2000):
        verdicts.signals.keys, verdicts.signals.fingerprints = rng.integers(1, 2**63, (2, 2000), np.uint64)
        origins = Origins(np.arange(2000) % 2, (first + np.arange(2000)) // 2, np.full(2000, np.nan))
        memory.keep(memory.recall(verdicts, origins))
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 3 * 2**20 < held <= peak < 16 * 2**20
