"""Take a block of records through all the parts of a model, and put their findings back together."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from dqwatch.models.causes.base import LONGEST_QUOTE
from dqwatch.models.data.cells import nulls, text_of
from dqwatch.models.data.columns import CellState
from dqwatch.models.data.findings import Assessment, Finding
from dqwatch.models.data.frame import Frame
from dqwatch.models.data.repairs import Repair
from dqwatch.models.policy import RepairMode, RepairPolicy
from dqwatch.models.records.drift_cells import first_rows
from dqwatch.models.records.exemptions import Exemption, ExemptRows, exempted
from dqwatch.models.records.part import Part
from dqwatch.models.records.presence import container_findings, misplaced_findings
from dqwatch.models.records.rows import ShreddedRecords
from dqwatch.models.records.sum_witness import FlaggedItems, witnessed_by_sums
from dqwatch.models.structure.aggregates import Aggregate
from dqwatch.models.structure.layout import RECORDS
from dqwatch.models.structure.record_types import UNKNOWN_TYPE, RecordTypes
from dqwatch.models.structure.shredding import ABSENT, Level


@dataclass
class Cells:
    """Some of one part's rows as a frame, for the histograms: of each record, its own row or its first item."""

    part: Part
    records: np.ndarray
    frame: Frame


@dataclass
class PartRows:
    """All of one part's rows as a frame and as they came, with its own findings."""

    part: Part
    rows: np.ndarray  # of its level, rising
    frame: Frame
    arrays: list[pa.Array]
    assessment: Assessment


@dataclass
class Checked(Assessment):
    """What was found in a block, by record."""

    cells: list[Cells] = field(default_factory=list)
    parts: list[PartRows] = field(default_factory=list)
    new_types: list[int] = field(default_factory=list)  # records that are not judged, as no part is for their type

    def put_in_order(self, names: Iterable[str]) -> None:
        """By record, item and column. Where several parts flag one cell, its own table's finding stands."""
        places = {name: at for at, name in enumerate(names)}
        findings = {}
        for record, own in sorted(self.findings.items()):
            distinct = {(finding.column, finding.path, finding.rule): finding for finding in own}
            findings[record] = sorted(distinct.values(), key=lambda one: (one.item or (), places[one.column]))
        self.findings = findings
        self.repairs = dict(sorted(self.repairs.items()))


class Checker:
    """Judges one block of records. `p_value` is given to findings that no calibration ranks."""

    def __init__(
        self,
        records: ShreddedRecords,
        policy: RepairPolicy,
        hidden: Mapping[str, np.ndarray],
        p_value: float,
        trained_on: bool = False,
        exemptions_of: Callable[[Part], Sequence[Exemption]] = lambda part: (),
    ) -> None:
        self._exemptions_of = exemptions_of
        self._records = records
        self._policy = policy
        self._hidden = hidden
        self._p_value = p_value
        self._trained_on = trained_on
        self._checked = Checked()
        self._by_level: dict[str, FlaggedItems] = {}

    def check(self, parts: Sequence[Part], types: RecordTypes | None) -> Checked:
        """Items go first, as a wrong item must not make its record's total look wrong."""
        for part in reversed(parts):
            rows = self._records.rows(part.level, part.record_type)
            if len(rows):
                self._check_part(part, rows)
        if types and self._records.kinds is not None:
            if not types.field:
                self._checked.new_types += self._records.rows(RECORDS, UNKNOWN_TYPE).tolist()
            level = self._records.levels[RECORDS]
            for row, finding in misplaced_findings(level, types, self._records.kinds, self._p_value):
                self._add(level, row, [finding], ())
        if len(parts) > 1 or self._records.layout.nests:
            self._checked.put_in_order(self._records.columns)
        return self._checked

    def _check_part(self, part: Part, rows: np.ndarray) -> None:
        level = self._records.levels[part.level]
        closed = self._check_containers(part, level, rows)
        if not part.columns:
            return
        arrays = self._records.arrays(part.level, rows, part.names, part.aggregates)
        masks = self._inside(part, closed) | self._doubtful_aggregates(part, closed)
        masks |= {name: mask for name, mask in self._hidden.items() if part.level == RECORDS and name in part.names}
        hidden = {name: mask[rows] for name, mask in masks.items()}
        for aggregate in part.aggregates:  # one that is not known is no missing value
            hidden[aggregate.name] |= nulls(arrays[part.names.index(aggregate.name)])
        frame = part.frame(arrays, hidden, self._trained_on)
        records = level.records[rows]
        assessment = self._assess(part, arrays, frame, records)
        self._checked.parts.append(PartRows(part, rows, frame, arrays, assessment))
        if part.record_type == UNKNOWN_TYPE:
            new = np.flatnonzero(frame.states[0] == CellState.NEW)
            self._checked.new_types += records[new].tolist()
        elif part.level == RECORDS:
            self._checked.cells.append(Cells(part, records, frame))
        else:
            firsts = first_rows(records)
            self._checked.cells.append(Cells(part, records[firsts], frame.take(firsts)))
            self._by_level[part.level] = FlaggedItems.of(part, rows, frame, assessment)
        for row, findings in assessment.findings.items():
            self._add(level, rows.item(row), findings, assessment.repairs.get(row, ()), part)
        self._repair_by_sums(part, rows, frame, assessment)

    def _assess(self, part: Part, arrays: list[pa.Array], frame: Frame, records: np.ndarray) -> Assessment:
        def assess(arrays: list[pa.Array], frame: Frame, records: np.ndarray) -> Assessment:
            return part.assess(arrays, frame, self._modes(part), records, self._trained_on)

        assessment = assess(arrays, frame, records)
        if assessment.findings and (exemptions := self._exemptions_of(part)):
            return exempted(exemptions, ExemptRows(part, arrays, frame), records, assessment, assess)
        return assessment

    def _modes(self, part: Part) -> list[RepairMode]:
        """A map's keys are judged, and never changed."""
        routes = self._records.layout.routes
        modes = part.modes(self._policy)
        return [
            RepairMode.NONE if name in routes and routes[name].is_key else mode for name, mode in zip(part.names, modes)
        ]

    def _check_containers(self, part: Part, level: Level, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Gives masks, by row of the level, of the containers that are wrong or withheld."""
        closed: dict[str, np.ndarray] = {}
        for column in part.containers:
            wrong = level.sizes[column.name] < ABSENT
            outer = [closed[name] for name in self._records.layout.routes[column.name].within if name in closed]
            for row, finding in container_findings(level, column, rows, self._p_value):
                wrong[row] = True
                if not any(mask[row] for mask in outer):
                    self._add(level, row, [finding], ())
            closed |= {column.name: wrong} if wrong.any() else {}
        return closed

    def _inside(self, part: Part, closed: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Masks of the cells inside such containers, as there is no more to say of them."""
        routes = self._records.layout.routes
        hidden = {}
        for name in (name for name in part.names if closed and name in routes and routes[name].level == part.level):
            if masks := [closed[outer] for outer in routes[name].within if outer in closed]:
                hidden[name] = np.any(masks, axis=0)
        return hidden

    def _doubtful_aggregates(self, part: Part, closed: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Masks of the sums over a wrong container, or with a flagged item in them."""
        hidden = {}
        for aggregate in part.aggregates:
            items = self._records.levels[aggregate.level]
            doubtful = np.zeros(len(self._records.levels[part.level]), bool) | closed.get(items.container, False)
            for row, findings in self._by_level.get(aggregate.level, Assessment()).findings.items():
                if any(finding.column in aggregate.factors for finding in findings):
                    doubtful[items.parent_rows.item(row)] = True
            hidden[aggregate.name] = doubtful
        return hidden

    def _repair_by_sums(self, part: Part, rows: np.ndarray, frame: Frame, own: Assessment) -> None:
        """A parent that has a finding of its own vouches for nothing."""
        clean = np.delete(np.arange(len(rows)), [*own.findings]) if part.aggregates else rows[:0]
        for name in dict.fromkeys(aggregate.level for aggregate in part.aggregates):
            if (assessment := self._by_level.get(name)) and assessment.findings:
                items = self._records.levels[name]
                numbers = self._records.summands(part.aggregates)
                columns = self._records.columns
                found = witnessed_by_sums(
                    part, rows[clean], frame.take(clean), items, numbers, columns, assessment, self._policy
                )
                for row, repair in found:
                    self._add(items, row, (), [repair])

    def _add(
        self, level: Level, row: int, findings: Sequence[Finding], repairs: Sequence[Repair], part: Part | None = None
    ) -> None:
        record = level.records.item(row)
        if self._records.layout.nests:
            aggregates = {one.name: one for one in part.aggregates} if part else {}
            findings = [self._located(level, row, one, aggregates.get(one.column)) for one in findings]
            repairs = [self._located_repair(level, row, repair) for repair in repairs]
        if findings:
            self._checked.findings.setdefault(record, []).extend(findings)
        if repairs:
            self._checked.repairs.setdefault(record, []).extend(repairs)

    def _located(self, level: Level, row: int, finding: Finding, aggregate: Aggregate | None) -> Finding:
        """With its path in the record. One on a count or a sum is about the whole array, and suggests nothing."""
        layout = self._records.layout
        if aggregate:
            container = self._records.levels[aggregate.level].container
            path, item = level.locate(layout, container, row)
            column = aggregate.factors[0] if len(aggregate.factors) == 1 else container
            return replace(finding, column=column, path=path, item=item or None, suggested=None)
        path, item = level.locate(layout, finding.column, row)
        explanation = finding.explanation
        if item and not layout.routes[finding.column].is_key:
            label = text_of(str(path)[: len(finding.column) + LONGEST_QUOTE]) or ""  # a key may be any text
            explanation = explanation.replace(finding.column, label, 1)
        return replace(finding, path=path, item=item or None, explanation=explanation)

    def _located_repair(self, level: Level, row: int, repair: Repair) -> Repair:
        layout = self._records.layout
        partner = repair.swap_with and level.locate(layout, repair.swap_with.field, row)[0]
        return replace(repair, path=level.locate(layout, repair.column, row)[0], swap_with=partner)
