"""From a table of records to a calibrated model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import torch

from dqwatch.models import store
from dqwatch.models.constants import DQUAG_FLAGGED_SHARE
from dqwatch.models.data.frame import Framer
from dqwatch.models.fit import splitting
from dqwatch.models.history.coverage import coverage_warnings
from dqwatch.models.history.faults import History, HistoryFault, Timeline
from dqwatch.models.learning.cleaning import dirty_parts, without_outages, without_strays
from dqwatch.models.learning.fitting import between, fit_part, has_networks, split_records
from dqwatch.models.learning.plan import Plan, Wishes, draft_plan
from dqwatch.models.model import Provenance, TrainedModel, UsualRatio
from dqwatch.models.policy import RepairMode, RepairPolicy
from dqwatch.models.recipe import MethodName, Recipe, Role
from dqwatch.models.records.drift_cells import learn_histograms
from dqwatch.models.structure.record_types import UNKNOWN_TYPE

_CPU = torch.device("cpu")
_DEFAULTS = Recipe()
# These are set by hand.
_STEADIEST = 400.0  # no stream is trusted to be steadier than this concentration
_MOST_CORRELATION = 0.5  # between the flags of one stretch's rows, so that a bad stretch cannot blunt all alerts
_SCOUTING_SHARE = 0.3  # of the progress, where stray errors are looked for first
_IN_STREAM_ORDER = 0.8  # the correlation with the rows' order from which a time column can stand for the stream's clock


@dataclass
class Draft:
    """The records as training will take them, with their outages left out. Its plan has the columns' roles."""

    plan: Plan
    history: History
    rows: int  # that it was given


def draft(
    table: pa.Table,
    recipe: Recipe = _DEFAULTS,
    wishes: Wishes | None = None,
    timeline: Timeline | None = None,
    snapshot_share: float = 0.0,
) -> Draft:
    """All of training that needs no network. Raises `InputError` if the table has too little to learn from.

    `table` holds mostly clean records in the order they came. `snapshot_share` of them are from a database's snapshot.
    """
    splitting.require_rows(table.num_rows, recipe)
    plan = draft_plan(table, timeline or Timeline(np.arange(table.num_rows)), wishes or Wishes({}), recipe)
    plan.timeline = _with_event_times(plan)
    warnings = [*coverage_warnings(plan.timeline, snapshot_share)]
    outages: list[HistoryFault] = []
    if recipe.method is MethodName.DEFAULT and not plan.wishes.keep_outages:
        plan, outages, kept = without_outages(plan)
        warnings += [
            f"{fault}. This may be a true change, so it is learned as right; if not, train on other records."
            for fault in kept
        ]
    return Draft(plan, History(tuple(outages), (), tuple(warnings)), table.num_rows)


def _with_event_times(plan: Plan) -> Timeline:
    """From the time field, or else the messages' own, or else a column that moves on with the rows."""
    named = plan.recipe.time_field
    if not named and plan.timeline.times is not None:
        return plan.timeline
    for column in plan.columns:
        if column.role is Role.TIME and not column.inner and named in (None, column.name):
            framer = Framer([column])
            (times,) = framer.frame(framer.arrays(plan.table)).values
            times[~((times >= column.low) & (times <= column.high))] = np.nan
            known = times[np.isfinite(times)]
            ranks = np.argsort(np.argsort(known))
            if named or (
                len(known) > len(times) / 2 and np.corrcoef(ranks, np.arange(len(known)))[0, 1] > _IN_STREAM_ORDER
            ):
                return Timeline(plan.timeline.rows, times)
    return plan.timeline


def train(
    draft: Draft, device: torch.device = _CPU, progress: Callable[[float], None] = lambda done: None
) -> TrainedModel:
    """Learn and calibrate a model. `progress` is told the share of the work that is done."""
    plan = draft.plan
    recipe = plan.recipe
    history = draft.history
    dirty = dirty_parts(plan) if recipe.method is MethodName.DEFAULT else []
    done = _SCOUTING_SHARE if dirty else 0.0
    if dirty:
        plan, strays = without_strays(plan, dirty, device, partial(between, progress, 0, done))
        history = msgspec.structs.replace(history, strays=tuple(strays))
    split = split_records(plan)
    work = np.cumsum([0, *(len(part.records) * has_networks(plan, part) for part in plan.parts)])
    marks = done + (1 - done) * work / max(work[-1], 1)
    parts = [
        fit_part(plan, part, split, device, partial(between, progress, *ends))
        for part, *ends in zip(plan.parts, marks, marks[1:])
    ]
    held_out = split.held_out
    provenance = Provenance(draft.rows, plan.table.num_rows - len(split.distinct), len(held_out), recipe, history)
    histograms = learn_histograms(
        plan.columns,
        [(part.columns, part.records, part.frame) for part in plan.parts if part.record_type != UNKNOWN_TYPE],
    )
    model = TrainedModel(
        plan.columns, plan.layout, plan.types, parts, UsualRatio(0, _STEADIEST), histograms, provenance
    )

    flagged = np.zeros(len(held_out), bool)
    flagged[[*model.check(plan.table.take(held_out), RepairPolicy(RepairMode.NONE), trained_on=True).findings]] = True
    ratio, concentration = _usual(np.split(flagged, np.cumsum([*map(len, split.stretches)])[:-1]))
    # The stream will go on having stray errors, and at their usual rate they are no incident.
    stray_share = 1 - plan.table.num_rows / draft.plan.table.num_rows
    limit = DQUAG_FLAGGED_SHARE * recipe.batch_factor if recipe.method is MethodName.DQUAG else None
    return store.identified(replace(model, usual=UsualRatio(ratio + stray_share * (1 - ratio), concentration, limit)))


def _usual(stretches: list[np.ndarray]) -> tuple[float, float]:
    sizes, flagged = np.array([(len(stretch), stretch.sum()) for stretch in stretches]).T
    ratio = (flagged.sum() + 1) / (sizes.sum() + 2)
    # Variation between stretches beyond the binomial, by the method of moments.
    excess = np.sum((flagged - ratio * sizes) ** 2) / (ratio * (1 - ratio)) - sizes.sum()
    correlation = np.clip(excess / np.sum(sizes * (sizes - 1)), 0, _MOST_CORRELATION) if sizes.max() > 1 else 0
    # The ratio itself is known only as well as the held-out rows tell it.
    return float(ratio), float(1 / max(correlation + 1 / sizes.sum(), 1 / _STEADIEST))
