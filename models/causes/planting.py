"""What a cause draws on to plant its errors: in frames for training, and in text for `evaluate`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dqwatch.models.data.cells import text_of
from dqwatch.models.data.columns import Column
from dqwatch.models.data.frame import Frame
from dqwatch.models.data.repairs import value_of
from dqwatch.models.features.encoding import Encoder
from dqwatch.models.recipe import Role

MEASURED_ROLES = (Role.NUMBER, Role.CATEGORY, Role.TIME)
TEXT_ROLES = (Role.CATEGORY, Role.IDENTIFIER, Role.TEXT)
# Most planted numbers are rounded like their column, so that the digits alone do not give the error away.
_ROUNDED_SHARE = 0.9

Texts = dict[str, list[str | None]]  # by column


class CleanRows:
    """The rows that training plants its errors in, and what is known of their columns. Arrays are by column."""

    def __init__(self, encoder: Encoder, frame: Frame, rng: np.random.Generator) -> None:
        self.frame = frame
        self.rng = rng
        columns = encoder.columns
        judged = [node for node in encoder.nodes if node.judged]
        self.numbers = np.array([node.column for node in judged if columns[node.column].role is Role.NUMBER], int)
        self.categories = np.array([node.column for node in judged if columns[node.column].role is Role.CATEGORY], int)
        self.values = np.concatenate([self.numbers, self.categories])
        # For each time that is judged, the time that it is measured from.
        self.anchors = {node.column: node.since for node in judged if node.since is not None}
        self.times = np.array([*self.anchors], int)
        self.decimals = np.array([column.decimals for column in columns])
        self.sizes = np.array([max(len(column.values), 1) for column in columns])
        self.open = np.array([column.open for column in columns])
        self.deviations = np.zeros(len(columns))
        self.deviations[self.numbers] = np.ma.masked_invalid(frame.values[self.numbers]).std(1).filled(0)

    def weight_for_times(self, weight: float) -> float:
        """Scales a corruption's weight, so that a time gets it about as often as a number or category would."""
        return weight * len(self.times) / max(len(self.values), 1)

    def write(self, frame: Frame, at: np.ndarray, rows: np.ndarray, numbers: np.ndarray) -> None:
        """Put wrong numbers into these cells."""
        scale = 10.0 ** self.decimals[at]
        rounded = self.rng.random(len(at)) < _ROUNDED_SHARE
        frame.values[at, rows] = np.where(rounded, np.rint(numbers * scale) / scale, numbers)


class Corruption(NamedTuple):
    """One way to plant a cause in training rows."""

    # Changes a frame in place, at these columns and rows.
    plant: Callable[[CleanRows, Frame, np.ndarray, np.ndarray], None]
    columns: np.ndarray  # that it can be planted in
    weight: float  # its share of the planted errors, relative to the other corruptions; chosen on public tables


@dataclass
class CleanCell:
    """A cell that `evaluate` is about to spoil."""

    column: Column
    text: str
    value: float
    deviation: float  # the standard deviation of its column
    another: str  # the same column in another row
    rng: np.random.Generator

    def number(self, value: float) -> str | None:
        """A wrong number, written like the column's own."""
        return (
            text_of(value_of(self.column, round(value, self.column.decimals), self.text))
            if self.column.form
            else text_of(round(value, self.column.decimals))
        )

    def with_one_of(self, pattern: str, change: Callable[[str], str]) -> str:
        """The text with one match of the pattern changed."""
        matches = [*re.finditer(pattern, self.text)]
        if not matches:
            return self.text
        match = matches[self.rng.integers(len(matches))]
        return self.text[: match.start()] + change(match[0]) + self.text[match.end() :]


@dataclass
class CleanRecords:
    """Records in each of which `evaluate` is about to spoil one column."""

    columns: Sequence[Column]
    texts: Texts
    column: Column
    cells: list[CleanCell]  # of that column, one for each record
    rng: np.random.Generator
