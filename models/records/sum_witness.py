"""Repair an item where its record's total proves the repair."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from dqwatch.models.data.columns import Column
from dqwatch.models.data.findings import Assessment, Finding, Reason
from dqwatch.models.data.frame import Frame, Framer
from dqwatch.models.data.repairs import Repair, repair_to, value_of
from dqwatch.models.methods.hybrid import Hybrid
from dqwatch.models.policy import Certainty, RepairPolicy
from dqwatch.models.records.part import Part
from dqwatch.models.structure.aggregates import Aggregate
from dqwatch.models.structure.shredding import Level

_CAUSES = (Reason.SCALE, Reason.SIGN)


def witnessed_by_sums(
    parent: Part,
    rows: np.ndarray,
    frame: Frame,
    items: Level,
    numbers: Mapping[str, np.ndarray],
    columns: Mapping[str, Column],
    assessment: Assessment,
    policy: RepairPolicy,
) -> list[tuple[int, Repair]]:
    """The further repairs of items, each with its row: those that undo a cause and make a broken sum hold.

    `frame` has these `rows` of the items' parent level, `numbers` the items' summands, and `assessment` their findings.
    """
    if not isinstance(parent.method, Hybrid):
        return []
    aggregates = {parent.names.index(one.name): one for one in parent.aggregates if one.level == items.name}
    summed = {name for one in aggregates.values() for name in one.factors}
    undone = {name: numbers[name].copy() for name in summed}
    candidates = []
    for row, findings in assessment.findings.items():
        repaired = {repair.column for repair in assessment.repairs.get(row, ())}
        for finding in (one for one in findings if one.column in summed and one.suggested is not None):
            if finding.column in repaired or finding.reason in _CAUSES:
                undone[finding.column][row] = _number(columns[finding.column], finding)
                candidates += [(row, finding)] if finding.column not in repaired else []
    if not candidates:
        return []
    before = frame.values.copy()
    after = frame.values.copy()
    for at, aggregate in aggregates.items():
        before[at] = aggregate.of(items, numbers)[rows]
        after[at] = aggregate.of(items, undone)[rows]
    proven = {name: np.zeros(len(items.parent or ()), bool) for name in summed}
    for witness in parent.method.settings.witnesses:
        relation = parent.method.relations[witness.relation]
        mended = (relation.status(before) < 0) & (relation.status(after) > 0)
        for name in _factors(aggregates, relation.members):
            proven[name][rows[mended]] = True
    return [
        (row, repair_to(columns[one.column], value_of(columns[one.column], undone[one.column][row], one.observed)))
        for row, one in candidates
        if proven[one.column][items.parent_rows[row]] and policy.of(one.column).allows(Certainty.SAFE)
    ]


def _factors(aggregates: Mapping[int, Aggregate], members: Sequence[int]) -> set[str]:
    return {name for at in members if at in aggregates for name in aggregates[at].factors}


def _number(column: Column, finding: Finding) -> float:
    return float(Framer([column]).frame([pa.array([finding.suggested])]).values.item())
