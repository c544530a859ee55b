"""How each column's values are spread in training, and how far that wanders from stretch to stretch."""

from collections.abc import Sequence

import msgspec
import numpy as np

from dqwatch.models.data.columns import CellState, Column
from dqwatch.models.recipe import Role

# Set by hand: more buckets would show finer shifts, and need longer stretches, which delay an alert. Model files hold
# histograms of this size, and limits for stretches of this length.
BUCKETS = 16
STRETCH = 1000  # records
NULL_BUCKET = BUCKETS - 1
UNCOUNTED = BUCKETS  # stands for a masked cell, which is in no bucket
# Added to the greatest shift of any training stretch. Set by hand: less would alert on smaller drift, and on more of
# a stream's ordinary wandering.
_LEAST_SHIFT = 0.25


class Histogram(msgspec.Struct, frozen=True):
    """One column's distribution in training, against which a stream is tested for drift."""

    edges: tuple[float, ...]  # rising; a value's bucket is the number of edges at or below it
    shares: tuple[float, ...]  # of the training rows, in each of the `BUCKETS`
    shift_limit: float  # a stretch that is further than this from `shares`, in total variation, has drifted
    longest_run: int  # of training rows in one bucket


def edge_table(histograms: Sequence[Histogram]) -> np.ndarray:
    """[column, edge]: their edges, filled up with some that no value reaches."""
    table = np.full((len(histograms), max((len(one.edges) for one in histograms), default=0)), np.inf)
    for edges, histogram in zip(table, histograms):
        edges[: len(histogram.edges)] = histogram.edges
    return table


def buckets_of(edges: Sequence[float] | np.ndarray, values: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Each cell's bucket; `NULL_BUCKET` if it is null, and `UNCOUNTED` if it is masked.

    The cells are one column's, or [column, row] with an `edge_table`.
    """
    found = (values[..., None, :] >= np.asarray(edges)[..., None]).view(np.uint8).sum(-2, np.uint8)
    found[states == CellState.NULL] = NULL_BUCKET
    found[states == CellState.MASKED] = UNCOUNTED
    return found


def learn_histogram(column: Column, values: np.ndarray, states: np.ndarray) -> Histogram:
    """From a column's cells in the order of the stream. Only numbers and closed categories count more than nulls."""
    if not len(values):
        return Histogram((), (0.0,) * BUCKETS, 1.0, 0)
    present = values[np.isfinite(values)]
    edges = np.empty(0)
    # Open categories turn over by nature, like clocks and identifiers: of those, only nulls are counted.
    if column.role is Role.CATEGORY and not column.open:
        edges = np.arange(1.0, min(len(column.values), NULL_BUCKET))
    elif column.role is Role.NUMBER and len(present):
        cuts = np.quantile(present, np.arange(1, NULL_BUCKET) / NULL_BUCKET, method="lower")
        cuts, repeats = np.unique(cuts, return_counts=True)
        edges = np.sort([*(cuts - column.step / 2), *(cuts[repeats > 1] + column.step / 2)])
    buckets = buckets_of(edges.tolist(), values, states)
    shares = np.bincount(buckets, minlength=BUCKETS) / len(buckets)
    stretches = np.array_split(buckets, max(len(buckets) // STRETCH, 1))
    shifts = [np.abs(np.bincount(part, minlength=BUCKETS) / len(part) - shares).sum() / 2 for part in stretches]
    runs = np.diff(np.flatnonzero(np.diff(buckets.astype(int), prepend=-1, append=-1)))
    limit = min(_LEAST_SHIFT + max(shifts), 1.0)
    return Histogram(tuple(edges.tolist()), tuple(shares.tolist()), float(limit), int(runs.max()))
