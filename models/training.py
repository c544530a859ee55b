"""From a table of clean records to a calibrated model."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import torch

from dqwatch.models import store
from dqwatch.models.constants import DQUAG_FLAGGED_SHARE
from dqwatch.models.data.columns import Column, Role
from dqwatch.models.data.frame import Framer
from dqwatch.models.data.repairs import RepairMode
from dqwatch.models.errors import InputError
from dqwatch.models.features.nodes import choose_nodes
from dqwatch.models.fit import splitting
from dqwatch.models.methods.base import Method, TrainingSet
from dqwatch.models.methods.hybrid_training import learn_hybrid
from dqwatch.models.methods.published.cdc import PublishedCDC
from dqwatch.models.methods.published.dquag import PublishedDQuaG
from dqwatch.models.model import Provenance, TrainedModel, UsualRatio
from dqwatch.models.profiling.histograms import learn_histograms
from dqwatch.models.recipe import MethodName, Recipe

_CPU = torch.device("cpu")
_DEFAULTS = Recipe()
# These are set by hand.
_SAMPLE_ROWS = 40_000  # on which training tries its own repairs; more would take longer than they teach
_STEADIEST = 400.0  # no stream is trusted to be steadier than this concentration
_MOST_CORRELATION = 0.5  # between the flags of one stretch's rows, so that a bad stretch cannot blunt all alerts
_LEARNERS: dict[MethodName, Callable[[TrainingSet, Recipe], Method]] = {
    MethodName.DEFAULT: learn_hybrid,
    MethodName.DQUAG: PublishedDQuaG.learn,
    MethodName.CDC: PublishedCDC.learn,
}


def train(
    table: pa.Table,
    columns: Sequence[Column],
    recipe: Recipe = _DEFAULTS,
    device: torch.device = _CPU,
    progress: Callable[[float], None] = lambda done: None,
) -> TrainedModel:
    """Learn and calibrate a model. Raises `InputError` if the table has too little to learn from.

    `table` holds clean records in the order they came, and `columns` is its profile. `progress` is told the share
    of the work that is done.
    """
    splitting.require_rows(table.num_rows, recipe)
    framer = Framer(columns)
    everything = framer.frame(framer.arrays(table), trained_on=True)
    nodes = choose_nodes(columns, everything)
    if not any(columns[node.column].role in (Role.NUMBER, Role.CATEGORY) for node in nodes):
        raise InputError("no column holds numbers or categories to learn from; name one with --role COLUMN=ROLE")
    measured = [at for at, column in enumerate(columns) if column.role in (Role.NUMBER, Role.CATEGORY, Role.TIME)]
    distinct = splitting.distinct_rows(everything, measured)
    splitting.require_rows(len(distinct), recipe, "distinct rows")
    stretches = splitting.held_out_stretches(len(distinct), recipe.strictest_rate)
    held_out = distinct[np.concatenate(stretches)]
    known = everything.take(distinct)
    fit = everything.take(np.setdiff1d(distinct, held_out))
    rng = np.random.default_rng(recipe.seed)
    sample = table.take(distinct[:: math.ceil(len(distinct) / _SAMPLE_ROWS)])
    training_set = TrainingSet(
        framer, nodes, known, fit, everything.take(held_out), table.take(held_out), sample, rng, device, progress
    )

    with _repeatable(recipe.seed):
        method = _LEARNERS[recipe.method](training_set, recipe)
        flagged = np.zeros(len(held_out), bool)
        for start, arrays, frame in training_set.held_out_batches(method.rows_at_once):
            findings = method.assess(arrays, frame, [RepairMode.NONE] * len(columns)).findings
            flagged[[start + row for row in findings]] = True
    ratio, concentration = _usual(np.split(flagged, np.cumsum([*map(len, stretches)])[:-1]))
    limit = DQUAG_FLAGGED_SHARE * recipe.batch_factor if recipe.method is MethodName.DQUAG else None
    provenance = Provenance(table.num_rows, table.num_rows - len(distinct), len(held_out), recipe)
    usual = UsualRatio(ratio, concentration, limit)
    return store.identified(TrainedModel(framer, method, usual, learn_histograms(columns, everything), provenance))


@contextmanager
def _repeatable(seed: int) -> Iterator[None]:
    """One thread a network: tensors this small gain little from more, and the result would depend on the cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def _usual(stretches: list[np.ndarray]) -> tuple[float, float]:
    sizes, flagged = np.array([(len(stretch), stretch.sum()) for stretch in stretches]).T
    ratio = (flagged.sum() + 1) / (sizes.sum() + 2)
    # Variation between stretches beyond the binomial, by the method of moments.
    excess = np.sum((flagged - ratio * sizes) ** 2) / (ratio * (1 - ratio)) - sizes.sum()
    correlation = np.clip(excess / np.sum(sizes * (sizes - 1)), 0, _MOST_CORRELATION) if sizes.max() > 1 else 0
    # The ratio itself is known only as well as the held-out rows tell it.
    return float(ratio), float(1 / max(correlation + 1 / sizes.sum(), 1 / _STEADIEST))
