"""The cells that the test for drift counts: of each record one for each column, from its own row or its first item."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from dqwatch.models.data.columns import Column
from dqwatch.models.data.frame import Frame
from dqwatch.models.profiling.histograms import Histogram, learn_histogram


def first_rows(records: np.ndarray) -> np.ndarray:
    """The index of each record's first row, where `records` says which record each row belongs to."""
    return np.flatnonzero(np.diff(records, prepend=-1))


def counted(own: Sequence[Column], columns: Mapping[str, Column]) -> list[int]:
    """The places of those of a part's columns that are read as the model's column of that name is."""
    return [at for at, one in enumerate(own) if not one.borrowed and _reads_alike(one, columns[one.name])]


def _reads_alike(one: Column, other: Column) -> bool:
    return one.role is other.role and len(one.values) == len(other.values)


def learn_histograms(
    columns: Sequence[Column], parts: Iterable[tuple[Sequence[Column], np.ndarray, Frame]]
) -> list[Histogram]:
    """One for each column, over all the parts that have it. Each part gives its columns, its rows' records and them."""
    by_name = {column.name: column for column in columns}
    pieces = defaultdict(list)
    for own, records, frame in parts:
        firsts = first_rows(records)
        for at in counted(own, by_name):
            pieces[own[at].name].append((records[firsts], frame.values[at, firsts], frame.states[at, firsts]))
    histograms = []
    for column in columns:
        records, values, states = map(np.concatenate, zip(*pieces[column.name] or [(np.empty(0),) * 3]))
        order = np.argsort(records, kind="stable")
        histograms.append(learn_histogram(column, values[order], states[order]))
    return histograms
