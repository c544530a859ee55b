"""A trained model: records in, findings out."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa

from dqwatch.models.columns import Column
from dqwatch.models.drift import Spread, bucket_frame
from dqwatch.models.findings import SAFE_REPAIRS, Finding, RepairPolicy
from dqwatch.models.frame import Framer
from dqwatch.models.method import Method
from dqwatch.models.recipe import Recipe


class Usual(msgspec.Struct, frozen=True):
    """The share of clean rows flagged in a stretch of the stream, as a beta distribution."""

    ratio: float
    concentration: float
    window_limit: float | None = None  # a fixed error ratio above which a window alerts, where the method has one


class Provenance(msgspec.Struct, frozen=True):
    rows: int
    duplicates: int
    held_out: int
    recipe: Recipe


@dataclass
class Report:
    findings: list[Finding]  # one for each wrong cell, in order of row and column
    buckets: np.ndarray  # [column, row]: where each cell lies in its column's spread


@dataclass
class Model:
    framer: Framer
    method: Method
    usual: Usual
    spreads: list[Spread]
    provenance: Provenance

    @property
    def columns(self) -> Sequence[Column]:
        return self.framer.columns

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def describe(self) -> list[str]:
        held_out, duplicates = self.provenance.held_out, self.provenance.duplicates
        graph = self.provenance.recipe.graph
        return [
            *([f"Left out {duplicates:,} rows that repeat earlier ones."] if duplicates else []),
            *([f"Feature graph: {len(graph.edges)} edges from {graph.source}."] if graph else []),
            *self.method.describe(),
            f"On {held_out:,} held-out rows, the usual error ratio is {self.usual.ratio:.2%}.",
        ]

    def check(self, table: pa.Table, repair: RepairPolicy = SAFE_REPAIRS) -> Report:
        """A column that the table lacks is null. A finding's `applied` says that its repair is to be made."""
        report = Report([], np.empty((len(self.columns), table.num_rows), np.uint8))
        policy = repair.for_columns(self.columns)
        for start in range(0, table.num_rows, self.method.rows_at_once):
            arrays = self.framer.arrays(table.slice(start, self.method.rows_at_once))
            frame = self.framer.frame(arrays)
            report.buckets[:, start : start + len(frame)] = bucket_frame(self.spreads, frame)
            for finding in self.method.findings(arrays, frame, policy):
                finding.row += start
                report.findings.append(finding)
        return report
