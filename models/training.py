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
from dqwatch.models.learning.stream_profile import Reading, Source, learn_flow, with_flag_rates, with_rates
from dqwatch.models.model import Provenance, TrainedModel
from dqwatch.models.policy import RepairMode, RepairPolicy
from dqwatch.models.recipe import MethodName, Recipe, Role
from dqwatch.models.records.drift_cells import learn_histograms
from dqwatch.models.records.rows import ShreddedRecords
from dqwatch.models.stream.profile import StreamProfile
from dqwatch.models.stream.rates import STEADIEST, UsualRatio, usual_ratio
from dqwatch.models.structure.record_types import UNKNOWN_TYPE

_CPU = torch.device("cpu")
_DEFAULTS = Recipe()
_NO_SOURCE = Source()
# These are set by hand.
_SCOUTING_SHARE = 0.3  # of the progress, where stray errors are looked for first
_IN_STREAM_ORDER = 0.8  # the correlation with the rows' order from which a time column can stand for the stream's clock


@dataclass
class Draft:
    """The records as training will take them, with their outages left out. Its plan has the columns' roles."""

    plan: Plan
    history: History
    rows: int  # that it was given
    source: Source
    stream: StreamProfile


def draft(
    table: pa.Table,
    recipe: Recipe = _DEFAULTS,
    wishes: Wishes | None = None,
    timeline: Timeline | None = None,
    source: Source = _NO_SOURCE,
) -> Draft:
    """All of training that needs no network. Raises `InputError` if the table has too little to learn from.

    `table` holds mostly clean records in the order they came.
    """
    splitting.require_rows(table.num_rows, recipe)
    plan = draft_plan(table, timeline or Timeline(np.arange(table.num_rows)), wishes or Wishes({}), recipe)
    plan.timeline = _with_event_times(plan)
    warnings = [*coverage_warnings(plan.timeline, source.snapshot_share)]
    outages: list[HistoryFault] = []
    if recipe.method is MethodName.DEFAULT and not plan.wishes.keep_outages:
        plan, outages, kept = without_outages(plan)
        warnings += [
            f"{fault}. This may be a true change, so it is learned as right; if not, train on other records."
            for fault in kept
        ]
    stream = learn_flow(plan, _kinds(plan), source)
    plan = _with_meters(plan, stream)
    return Draft(plan, History(tuple(outages), (), tuple(warnings)), table.num_rows, source, stream)


def _kinds(plan: Plan) -> np.ndarray:
    kinds = ShreddedRecords(plan.table, plan.layout, plan.types, {}).kinds if plan.types else None
    return np.zeros(plan.table.num_rows, int) if kinds is None else kinds


def _with_meters(plan: Plan, stream: StreamProfile) -> Plan:
    """A number that only grows for lasting keys will leave any range, so it is a counter, judged by its steps."""
    rising = (
        {rule.column for rule in stream.keys.rules if rule.rises} if stream.keys and stream.keys.live_keys else {*()}
    )
    meters = {one.name: Role.COUNTER for one in plan.columns if one.name in rising and one.role is Role.NUMBER}
    if not meters.keys() - plan.wishes.roles.keys():
        return plan
    wishes = replace(plan.wishes, roles=meters | dict(plan.wishes.roles))
    return draft_plan(plan.table, plan.timeline, wishes, plan.recipe)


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
                return msgspec.structs.replace(plan.timeline, times=times)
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
    model = TrainedModel(plan.columns, plan.layout, plan.types, parts, UsualRatio(0, STEADIEST), histograms, provenance)

    checked = _checked(model, plan.table.take(held_out))
    flagged = np.isin(np.arange(len(held_out)), [*checked.findings])
    sizes = np.array([*map(len, split.stretches)])
    usual = usual_ratio(np.array([own.sum() for own in np.split(flagged, sizes.cumsum()[:-1])]), sizes)
    # The stream will go on having stray errors, and at their usual rate they are no incident.
    stray_share = 1 - plan.table.num_rows / draft.plan.table.num_rows
    limit = DQUAG_FLAGGED_SHARE * recipe.batch_factor if recipe.method is MethodName.DQUAG else None
    usual = UsualRatio(usual.ratio + stray_share * (1 - usual.ratio), usual.concentration, limit)
    stream = with_rates(_for_plan(draft, plan), plan, draft.source, histograms, _checked(model, plan.table))
    return store.identified(replace(model, usual=usual, stream=with_flag_rates(stream, plan, history, checked)))


def _for_plan(draft: Draft, plan: Plan) -> StreamProfile:
    """Without its stray errors, a plan may number its types and values otherwise than the draft did."""
    return draft.stream if plan is draft.plan else learn_flow(plan, _kinds(plan), draft.source)


def _checked(model: TrainedModel, table: pa.Table) -> Reading:
    result = model.check(table, RepairPolicy(RepairMode.NONE), trained_on=True)
    return Reading(result.buckets, result.kinds, result.row_hashes, result.findings)
