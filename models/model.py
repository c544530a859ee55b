"""A trained model: records in, findings out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
import pyarrow as pa

from dqwatch.models.data.columns import CellState, Column
from dqwatch.models.data.findings import Assessment
from dqwatch.models.data.frame import Framer
from dqwatch.models.data.repairs import SAFE_REPAIRS, RepairPolicy
from dqwatch.models.methods.base import Method
from dqwatch.models.methods.description import describe_unkept_values
from dqwatch.models.profiling.histograms import Histogram, bucket_frame
from dqwatch.models.recipe import Recipe


class UsualRatio(msgspec.Struct, frozen=True):
    """The share of clean rows flagged in a stretch of the stream, as a beta distribution."""

    ratio: float
    concentration: float
    window_limit: float | None = None  # a fixed error ratio above which a window alerts, where the method has one


class Provenance(msgspec.Struct, frozen=True):
    """What a model was trained on, and with which choices, so that `refresh` can repeat them."""

    rows: int
    duplicates: int
    held_out: int
    recipe: Recipe


@dataclass(kw_only=True)
class CheckResult(Assessment):
    """The assessment of a table, with what the drift test needs to know of its cells."""

    buckets: np.ndarray  # [column, row]: where each cell lies in its column's histogram


@dataclass
class TrainedModel:
    """All that a model file holds: the columns, a calibrated method, and what is usual for the stream."""

    framer: Framer
    method: Method
    usual: UsualRatio
    histograms: list[Histogram]
    provenance: Provenance
    id: str = ""  # the start of its file's checksum

    @property
    def columns(self) -> Sequence[Column]:
        """The columns that it judges, as training profiled them."""
        return self.framer.columns

    @cached_property
    def names(self) -> list[str]:
        """The columns' names, in their order."""
        return [column.name for column in self.columns]

    def describe(self, whole: bool = False) -> list[str]:
        """What it has learned, in lines for a person: the `whole` of it, or what fits a screen."""
        held_out = self.provenance.held_out
        duplicates = self.provenance.duplicates
        graph = self.provenance.recipe.graph
        copies = f"Left out {duplicates:,} rows that repeat earlier ones, as copies would make the threshold too tight."
        return [
            *([copies] if duplicates else []),
            *describe_unkept_values(self.columns, whole),
            *([f"Feature graph: {len(graph.edges)} edges from {graph.source}."] if graph else []),
            *self.method.describe(whole),
            f"On {held_out:,} held-out rows, the usual error ratio is {self.usual.ratio:.2%}.",
        ]

    def check(
        self, table: pa.Table, repair: RepairPolicy = SAFE_REPAIRS, hidden: Mapping[str, np.ndarray] | None = None
    ) -> CheckResult:
        """Find the wrong cells of a table, and the repairs that the policy allows. It changes nothing itself.

        A column that the table lacks is null. `hidden` has masks, by column, of cells whose value is not known.
        """
        result = CheckResult(buckets=np.empty((len(self.columns), table.num_rows), np.uint8))
        policy = repair.for_columns(self.columns)
        for start in range(0, table.num_rows, self.method.rows_at_once):
            arrays = self.framer.arrays(table.slice(start, self.method.rows_at_once))
            frame = self.framer.frame(arrays)
            block = slice(start, start + len(frame))
            for name, mask in (hidden or {}).items():
                cells = self.names.index(name), mask[block]
                frame.values[cells] = np.nan
                frame.states[cells] = CellState.MASKED
            result.buckets[:, block] = bucket_frame(self.histograms, frame)
            assessment = self.method.assess(arrays, frame, policy)
            for at, row in np.argwhere(frame.states == CellState.MASKED).tolist():
                assessment.discard(row, self.names[at])
            result.findings |= {start + row: own for row, own in assessment.findings.items()}
            result.repairs |= {start + row: own for row, own in assessment.repairs.items()}
        return result
