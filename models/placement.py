"""Load a model onto the device that is asked for. `auto` takes a GPU only if that judges a batch as the CPU does."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from dqwatch.models import store
from dqwatch.models.data.columns import Column
from dqwatch.models.data.repairs import value_of
from dqwatch.models.model import TrainedModel
from dqwatch.models.nn.devices import choose_device
from dqwatch.models.policy import SAFE_REPAIRS
from dqwatch.models.profiling.histograms import Histogram

# Both are set by hand.
_TRIAL_ROWS = 500  # enough to give every network work, and few enough not to delay the start
_MOST_DISAGREEMENT = 0.05  # of the findings: another order of sums moves a few cells across the threshold
_log = logging.getLogger("dqwatch")


def load_model(path: Path, device_name: str) -> TrainedModel:
    """Open a model file on `cpu`, `cuda` or `auto`, which falls back to the CPU with a warning."""
    device = choose_device(device_name)
    if device_name != "auto" or device.type == "cpu":
        return store.load(path, device)
    on_cpu = store.load(path)
    try:
        on_gpu = store.load(path, device)
        ours, theirs = map(_trial_findings, (on_cpu, on_gpu))
    except Exception as error:  # a driver or a kernel may fail in any way
        _log.warning("scoring on the CPU, as the GPU fails on a trial batch: %.200s", error)
        return on_cpu
    if len(ours ^ theirs) > _MOST_DISAGREEMENT * len(ours):
        _log.warning("scoring on the CPU, as the GPU's findings on a trial batch differ from it")
        return on_cpu
    return on_gpu


def _trial_findings(model: TrainedModel) -> set[tuple[int, int, str]]:
    """The part, row and column of each."""
    histograms = dict(zip(model.names, model.histograms))
    batches = ((at, part, _trial_batch(part.columns, histograms)) for at, part in enumerate(model.parts))
    checked = ((at, part.check(batch, SAFE_REPAIRS)) for at, part, batch in batches if batch.num_rows)
    return {(at, finding.row, finding.column) for at, assessment in checked for finding in assessment.reported()}


def _trial_batch(columns: Sequence[Column], histograms: Mapping[str, Histogram]) -> pa.Table:
    """Each column's own values, combined at random, so that every network has work."""
    rng = np.random.default_rng(0)
    cells = {}
    for column in columns:
        edges = histograms[column.name].edges if column.name in histograms else ()
        usual = pa.array(
            column.values or [value_of(column, round(edge, column.decimals)) for edge in edges if column.numeric]
        )
        if len(usual):
            cells[column.name] = usual.take(rng.integers(len(usual), size=_TRIAL_ROWS))
    return pa.table(cells)
