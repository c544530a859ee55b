"""One flat table of a model: the records of one type, or the items of one array."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from dqwatch.models.data.columns import CellState, Column
from dqwatch.models.data.findings import Assessment
from dqwatch.models.data.frame import Frame, Framer
from dqwatch.models.methods.base import Method, ScoringMethod
from dqwatch.models.policy import RepairMode, RepairPolicy
from dqwatch.models.profiling.relations import in_broken_relation, statuses
from dqwatch.models.records.item_calibration import ItemCalibration, item_scores
from dqwatch.models.structure.aggregates import Aggregate
from dqwatch.models.structure.layout import RECORDS

# Of one record at one level. Set by hand: their findings then fit a Kafka header, and take a bounded time to diagnose.
MOST_FLAGGED_ITEMS = 256


@dataclass
class Part:
    """Its columns, the method that judges them, and which rows of the records it is for."""

    framer: Framer
    method: Method
    level: str = RECORDS
    record_type: int | None = None  # None where it is for all the rows of its level
    containers: tuple[Column, ...] = ()  # that its rows may have, which no method judges
    aggregates: tuple[Aggregate, ...] = ()  # among its columns
    items: ItemCalibration | None = None  # where its rows are items

    @property
    def columns(self) -> Sequence[Column]:
        """Its own and the borrowed ones, in the order of its frames."""
        return self.framer.columns

    @cached_property
    def names(self) -> list[str]:
        """The columns' names, in their order."""
        return [column.name for column in self.columns]

    def modes(self, policy: RepairPolicy) -> list[RepairMode]:
        """The repair mode of each column. A borrowed one is never repaired here."""
        return [RepairMode.NONE if column.borrowed else policy.of(column.name) for column in self.columns]

    def frame(self, arrays: list[pa.Array], hidden: Mapping[str, np.ndarray], trained_on: bool = False) -> Frame:
        """`hidden` has masks, by column, of the cells whose value is not known."""
        frame = self.framer.frame(arrays, trained_on)
        for name, mask in hidden.items():
            cells = self.names.index(name), mask
            frame.values[cells] = np.nan
            frame.states[cells] = CellState.MASKED
        return frame

    def check(self, table: pa.Table, policy: RepairPolicy) -> Assessment:
        """Judge a flat table of its own columns, in which an item counts as the only one of its record."""
        arrays = self.framer.arrays(table)
        return self.assess(arrays, self.frame(arrays, {}), self.modes(policy), np.arange(table.num_rows))

    def assess(
        self,
        arrays: list[pa.Array],
        frame: Frame,
        modes: list[RepairMode],
        records: np.ndarray,
        trained_on: bool = False,
    ) -> Assessment:
        """The findings and repairs, by row of the frame. `records` says which record each row belongs to."""
        if self.items:
            assessment = self._assess_items(self.items, arrays, frame, modes, records, trained_on)
        else:
            assessment = self.method.assess(arrays, frame, modes)
        if rows := [*assessment.findings]:
            for at, row in np.argwhere(self._unjudged(frame, np.array(rows))).tolist():
                assessment.discard(rows[row], self.names[at])
        return assessment

    def _unjudged(self, frame: Frame, rows: np.ndarray) -> np.ndarray:
        """[column, row]: the hidden cells, and the borrowed ones that break no relation."""
        unjudged = frame.states[:, rows] == CellState.MASKED
        borrowed = np.array([column.borrowed for column in self.columns])
        if borrowed.any() and isinstance(self.method, ScoringMethod):
            relations = self.method.relations
            related = in_broken_relation(relations, statuses(relations, frame.values[:, rows]), len(borrowed))
            unjudged |= borrowed[:, None] & ~related
        return np.asarray(unjudged)

    def _assess_items(
        self,
        calibration: ItemCalibration,
        arrays: list[pa.Array],
        frame: Frame,
        modes: list[RepairMode],
        records: np.ndarray,
        trained_on: bool,
    ) -> Assessment:
        """All are scored, and only those that their record's calibration flags are diagnosed."""
        assert isinstance(self.method, ScoringMethod)
        scores = item_scores(self.method, self.framer, frame, calibration.constants, trained_on)
        flagged = calibration.flagged(scores, records)
        if not len(flagged):
            return Assessment()
        by_score = flagged[np.lexsort((-scores[0, flagged], records[flagged]))]
        ranks = np.arange(len(by_score)) - np.searchsorted(records[by_score], records[by_score])
        overfull = set(records[by_score[ranks == MOST_FLAGGED_ITEMS]].tolist())
        rows = np.sort(by_score[ranks < MOST_FLAGGED_ITEMS])
        found = self.method.assess([array.take(rows) for array in arrays], frame.take(rows), modes)
        # A record that is repaired only in part would be repaired further by a second run.
        repairs = {rows.item(at): own for at, own in found.repairs.items() if records[rows[at]] not in overfull}
        return Assessment({rows.item(at): own for at, own in found.findings.items()}, repairs)
