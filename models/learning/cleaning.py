"""Leave a history's outages and stray errors out of the records to train on."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from dqwatch.models.constants import CASCADE_CONSTANTS
from dqwatch.models.data.findings import Reason
from dqwatch.models.fit import splitting
from dqwatch.models.history.faults import HistoryFault
from dqwatch.models.history.outages import find_outages
from dqwatch.models.history.strays import most_strays, stray_values
from dqwatch.models.learning.fitting import between, fit_part, has_networks, split_records
from dqwatch.models.learning.plan import PartPlan, Plan
from dqwatch.models.methods.hybrid import Hybrid
from dqwatch.models.policy import RepairMode
from dqwatch.models.records.item_calibration import item_scores

# These are set by hand.
_MOST_LEFT_OUT = 0.5  # of the records, for all outages together: with more, nobody can say which half is right
_SCOUTING_EFFORT = 0.4  # of the usual training steps, for the networks that only look for stray errors
_WORDS = {
    Reason.MISSING: "is null",
    Reason.WRONG_TYPE: "is not of its type",
    Reason.SCALE: "seems to be in another unit",
    Reason.SIGN: "seems to have the wrong sign",
    Reason.SWAPPED: "seems to have changed places",
    Reason.TYPO: "has a typo",
    Reason.FORMAT: "is in another form",
    Reason.BROKEN_RELATION: "breaks a relation",
}

Blamed = dict[tuple[str, str], list[int]]  # records, by a column and the words for what is wrong with it


def without_outages(plan: Plan) -> tuple[Plan, list[HistoryFault], list[HistoryFault]]:
    """The plan without the outages that have ended; those outages; and the ones that last to the end, which stay."""
    ended: list[HistoryFault] = []
    ongoing: list[HistoryFault] = []
    left_out = np.zeros(plan.table.num_rows, bool)
    for part in plan.parts:
        for outage in find_outages(part.columns, part.arrays, part.frame):
            records = part.records[outage.start : outage.end]
            fault = HistoryFault.of(part.columns[outage.column].name, outage.what, records, plan.timeline)
            (ongoing if outage.ongoing else ended).append(fault)
            left_out[records] |= not outage.ongoing
    if not ended or left_out.mean() > _MOST_LEFT_OUT or not splitting.has_rows(int((~left_out).sum()), plan.recipe):
        return plan, [], [*ended, *ongoing]
    return plan.without(np.flatnonzero(left_out)), ended, ongoing


def dirty_parts(plan: Plan) -> list[tuple[PartPlan, int]]:
    """The parts that evidently have stray errors, each with the most rows that it may lose for them."""
    allowances = ((part, most_strays(part.columns, part.frame)) for part in plan.parts if has_networks(plan, part))
    return [(part, most) for part, most in allowances if most]


def without_strays(
    plan: Plan, dirty: list[tuple[PartPlan, int]], device: torch.device, progress: Callable[[float], None]
) -> tuple[Plan, list[HistoryFault]]:
    """First without the wrong values that repeat. Then networks, briefly trained on the rest, point out the others."""
    blamed: Blamed = defaultdict(list)
    for part, most in dirty:
        for at, rows, what in stray_values(part.columns, part.frame, most):
            blamed[part.columns[at].name, what] += part.records[rows].tolist()
    plan, repeated = _without(plan, blamed)
    plan, scouted = _without(plan, _scouted(plan, device, progress))
    return plan, sorted([*repeated, *scouted], key=lambda fault: -fault.records)


def _scouted(plan: Plan, device: torch.device, progress: Callable[[float], None]) -> Blamed:
    """Each record under its worst finding."""
    split = split_records(plan)
    dirty = dirty_parts(plan)
    blamed: Blamed = defaultdict(list)
    for done, (part, most) in enumerate(dirty):
        own_share = partial(between, progress, done / len(dirty), (done + 1) / len(dirty))
        scout = fit_part(plan, part, split, device, own_share, _SCOUTING_EFFORT).method
        assert isinstance(scout, Hybrid)
        scout.threshold = CASCADE_CONSTANTS.least_threshold
        scores = item_scores(scout, part.framer, part.frame, CASCADE_CONSTANTS, trained_on=True)[0]
        rows = np.sort(np.argsort(-scores, kind="stable")[: min(most, int((scores > scout.threshold).sum()))])
        arrays = [array.take(rows) for array in part.arrays]
        found = scout.assess(arrays, part.frame.take(rows), [RepairMode.NONE] * len(arrays))
        for row, findings in found.findings.items():
            worst = min(findings, key=lambda finding: finding.p_value)
            what = _WORDS.get(worst.reason, "does not fit its record")
            blamed[worst.column, what].append(part.records.item(rows[row]))
    return blamed


def _without(plan: Plan, blamed: Blamed) -> tuple[Plan, list[HistoryFault]]:
    records = np.unique([record for own in blamed.values() for record in own]).astype(int)
    if not len(records) or not splitting.has_rows(plan.table.num_rows - len(records), plan.recipe):
        return plan, []
    faults = [HistoryFault.of(*kind, np.array(own), plan.timeline) for kind, own in blamed.items() if own]
    return plan.without(records), faults
