"""Fit and calibrate each part of a plan."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from msgspec.structs import replace

from dqwatch.models.constants import CASCADE_CONSTANTS
from dqwatch.models.data.frame import Framer
from dqwatch.models.detection import conformal
from dqwatch.models.errors import InputError
from dqwatch.models.features.nodes import choose_nodes
from dqwatch.models.fit import splitting
from dqwatch.models.learning.part_columns import LEAST_ROWS_FOR_NETWORKS, with_bounds
from dqwatch.models.learning.plan import PartPlan, Plan
from dqwatch.models.methods.base import Method, ScoringMethod, TrainingSet
from dqwatch.models.methods.hybrid_training import learn_hybrid
from dqwatch.models.methods.published.cdc import PublishedCDC
from dqwatch.models.methods.published.dquag import PublishedDQuaG
from dqwatch.models.methods.rules_only import RulesOnly
from dqwatch.models.recipe import MethodName, Recipe, Role
from dqwatch.models.records.item_calibration import ItemCalibration, item_scores
from dqwatch.models.records.part import Part
from dqwatch.models.structure.layout import RECORDS
from dqwatch.models.structure.record_types import UNKNOWN_TYPE

# These are set by hand.
_SAMPLE_ROWS = 40_000  # on which training tries its own repairs; more would take longer than they teach
_LEAST_RECORDS = 30
_MOST_HELD_OUT = 0.4  # of a small type's rows
_MOST_ITEMS = 300_000  # to fit one level's networks on, which bounds their memory
# An item that its record's calibration has picked is diagnosed at the least threshold, which any large rate gives.
_ITEM_THRESHOLD_RATE = 0.5

_LEARNERS: dict[MethodName, Callable[[TrainingSet, Recipe], Method]] = {
    MethodName.DEFAULT: learn_hybrid,
    MethodName.DQUAG: PublishedDQuaG.learn,
    MethodName.CDC: PublishedCDC.learn,
}


@dataclass
class Split:
    """Which records, by index, the parts are fitted and calibrated on. A record's items go with it."""

    distinct: np.ndarray  # all but the copies of earlier ones
    stretches: list[np.ndarray]  # those of them that are held out

    @property
    def held_out(self) -> np.ndarray:
        """The records of all the stretches."""
        return np.concatenate(self.stretches)


def split_records(plan: Plan) -> Split:
    """Raises `InputError` if the records have too little to learn from."""
    if not any(column.role in (Role.NUMBER, Role.CATEGORY) for column in plan.columns):
        raise InputError("no column holds numbers or categories to learn from; name one with --role COLUMN=ROLE")
    copies = np.zeros(plan.table.num_rows, bool)
    for part in (part for part in plan.parts if part.level == RECORDS and len(part.records)):
        measured = [at for at, one in enumerate(part.columns) if one.role in (Role.NUMBER, Role.CATEGORY, Role.TIME)]
        if measured:
            copies[np.delete(part.records, splitting.distinct_rows(part.frame, measured))] = True
    distinct = np.flatnonzero(~copies)
    splitting.require_rows(len(distinct), plan.recipe, "distinct rows")
    stretches = splitting.held_out_stretches(len(distinct), plan.recipe.strictest_rate)
    return Split(distinct, [distinct[stretch] for stretch in stretches])


def has_networks(plan: Plan, part: PartPlan) -> bool:
    """Whether the part has enough rows for networks, and anything of its own for them to judge."""
    measured = any(column.role in (Role.NUMBER, Role.CATEGORY) and not column.borrowed for column in part.columns)
    enough = len(part.records) >= LEAST_ROWS_FOR_NETWORKS or (part.level, part.record_type) == (RECORDS, None)
    # The items of a few long arrays could not be split into rows to fit on and rows to hold out.
    enough &= len(np.unique(part.records)) >= _LEAST_RECORDS
    return measured and enough and part.record_type != UNKNOWN_TYPE


def fit_part(
    plan: Plan,
    part: PartPlan,
    split: Split,
    device: torch.device,
    progress: Callable[[float], None],
    effort: float = 1.0,
) -> Part:
    """Half of the false-flag rate goes to the records' own fields, and the arrays share the other half."""
    recipe = _for_columns(plan.recipe, part)
    levels = sum(one.level != RECORDS and has_networks(plan, one) for one in plan.parts)
    own_rate = recipe.false_flag_rate / (2 if levels else 1)
    rate = own_rate if part.level == RECORDS else own_rate / max(levels, 1)
    networks = has_networks(plan, part)
    framer = part.framer if networks else Framer(with_bounds(part.columns, part.frame))
    known = np.flatnonzero(np.isin(part.records, split.distinct))
    held_out = np.flatnonzero(np.isin(part.records, split.held_out))
    if networks and len(plan.parts) > 1:
        held_out = _topped_up(part.records, known, held_out, conformal.rows_needed(rate))
    fit = np.setdiff1d(known, held_out)
    training_set = TrainingSet(
        framer,
        choose_nodes(part.columns, part.frame) if networks else [],
        part.frame.take(known),
        part.frame.take(fit[:: max(math.ceil(len(fit) / _MOST_ITEMS), 1)]),
        part.frame.take(held_out),
        part.table.take(held_out) if networks else part.table,
        part.table.take(known[:: math.ceil(len(known) / _SAMPLE_ROWS)]) if networks else part.table,
        np.random.default_rng(recipe.seed),
        device,
        progress,
        rate if part.level == RECORDS else _ITEM_THRESHOLD_RATE,
        effort,
    )
    with _repeatable(recipe.seed):
        method = _LEARNERS[recipe.method](training_set, recipe) if networks else RulesOnly.learn(training_set)
        items = None
        if part.level != RECORDS and part.columns:
            assert isinstance(method, ScoringMethod)
            scores = item_scores(method, framer, training_set.later, CASCADE_CONSTANTS, trained_on=True)
            lengths = np.bincount(part.records)[part.records[held_out]]
            items = ItemCalibration(scores, lengths.astype(np.int32), rate, CASCADE_CONSTANTS)
    return Part(framer, method, part.level, part.record_type, part.containers, part.aggregates, items)


def between(progress: Callable[[float], None], start: float, end: float, share: float) -> None:
    """Tell `progress` of a share of one step, which takes the whole work from `start` to `end`."""
    progress(start + share * (end - start))


def _for_columns(recipe: Recipe, part: PartPlan) -> Recipe:
    """With those edges of a given graph that lie within the part."""
    if not recipe.graph:
        return recipe
    names = {column.name for column in part.columns}
    return replace(recipe, graph=replace(recipe.graph, edges=tuple(e for e in recipe.graph.edges if names >= {*e})))


def _topped_up(records: np.ndarray, known: np.ndarray, held_out: np.ndarray, needed: int) -> np.ndarray:
    """A rare type, or one that comes in bursts, may have too few or too many of its rows in the held-out stretches."""
    most = int(_MOST_HELD_OUT * len(known))
    if min(needed, most) <= len(held_out) <= most:
        return held_out
    owners = np.unique(records[known])
    share = min(max(needed, len(held_out)), most) / len(known)
    chosen = owners[np.linspace(0, len(owners) - 1, max(int(share * len(owners)), 1)).astype(int)]
    return known[np.isin(records[known], chosen)]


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
