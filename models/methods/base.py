"""What every detection method offers, and what it is given."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import msgspec
import numpy as np
import pyarrow as pa
import torch

from dqwatch.models.data.findings import Assessment
from dqwatch.models.data.frame import Frame, Framer
from dqwatch.models.detection.cascade import Scores
from dqwatch.models.features.nodes import Node
from dqwatch.models.nn.weights import NamedArrays
from dqwatch.models.policy import RepairMode
from dqwatch.models.profiling.relations import Relation

GRAPH_ROWS = 5000  # from which a method learns its feature graph; set by hand


@dataclass
class TrainingSet:
    """What a method learns from."""

    framer: Framer
    nodes: list[Node]
    known: Frame  # all the distinct rows
    fit: Frame  # those that are not held out
    later: Frame  # those that are
    held_out: pa.Table  # the same, as they came
    sample: pa.Table  # of all the distinct rows, evenly spread
    rng: np.random.Generator
    device: torch.device
    progress: Callable[[float], None]
    threshold_rate: float  # the share of these rows that may be flagged, which may be only a part of the record's
    effort: float = 1.0  # the share of the usual training steps to take

    def held_out_batches(self, rows: int) -> Iterator[tuple[int, list[pa.Array], Frame]]:
        """The held-out rows, so many at a time: each batch's first row, its Arrow arrays and its frame."""
        for start in range(0, self.held_out.num_rows, rows):
            arrays = self.framer.arrays(self.held_out.slice(start, rows))
            yield start, arrays, self.framer.frame(arrays, trained_on=True)


class Method(Protocol):
    """A way to find wrong cells and repair them, which `--method` chooses."""

    rows_at_once: int
    device: torch.device

    @property
    def settings(self) -> msgspec.Struct:
        """With `arrays`, all that the method has learned."""

    def arrays(self) -> NamedArrays:
        """Its weights and other arrays, by their names in a model file."""

    def describe(self, whole: bool) -> list[str]:
        """What it has learned, in lines for a person: the `whole` of it, or what fits a screen."""

    def edges(self) -> list[tuple[str, str]]:
        """The pairs of columns that its feature graph links."""

    def assess(self, arrays: list[pa.Array], frame: Frame, policy: list[RepairMode]) -> Assessment:
        """The findings, and the repairs that the policy allows. Each argument follows the model's columns."""


@runtime_checkable
class ScoringMethod(Method, Protocol):
    """A method whose scores are log odds, so that those of several rows can be weighed together."""

    @property
    def relations(self) -> Sequence[Relation]:
        """The relations that it checks."""

    def scores(self, frame: Frame, trained_on: bool = False) -> Iterator[Scores]:
        """The scores of the rows that may be wrong, in parts. With `trained_on`, the rows are training's own."""
