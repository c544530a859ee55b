"""Gather training rows from a source of any length, in bounded memory."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from dqwatch.models.data.cells import as_texts, is_text, plain
from dqwatch.models.data.names import names_a_type
from dqwatch.models.errors import InputError
from dqwatch.models.history.faults import Timeline
from dqwatch.models.profiling.histograms import STRETCH
from dqwatch.monitor.formats.batch import UNREADABLE_TEXTS, Batch, UnreadableReason
from dqwatch.monitor.offline.joining import joined

# The limits that docs/commands.md states. Set by hand: a larger sample costs training more time and memory.
_MOST_ROWS = 300_000
_MOST_CELLS = 10_000_000
_MOST_BYTES = 500 * 2**20
# A share of the records, also stated there. Set by hand: a few may be torn, but more suggest the wrong format or data.
_MOST_UNREADABLE = 0.05
# Of the stretches that are dropped, the rows of a rare type are kept until there are so many of it, which is enough for
# networks of its own. They add this share to the sample at the most. Both are set by hand.
_ENOUGH_OF_A_TYPE = 1000
_MOST_RESCUED = 0.2
_RARE_TYPE = 0.02  # of a stretch; set by hand, as a commoner type has enough rows in the stretches that are kept
_MOST_TYPES_IN_A_STRETCH = 200  # a field with more values there is no type, whatever its name


@dataclass
class Sample:
    """The rows kept for training, with counts of all the readable and unreadable records that they came from."""

    table: pa.Table
    timeline: Timeline
    rows_read: int
    unreadable: int
    schemaless: bool  # some are change events that do not say what their fields' types are
    snapshot_share: float  # of the records are change events that only read a row as it stood


@dataclass
class _Stretch:
    number: int
    table: pa.Table
    rows: np.ndarray  # in the source
    times: np.ndarray

    def take(self, rows: np.ndarray) -> "_Stretch":
        return _Stretch(self.number, self.table.take(rows), self.rows[rows], self.times[rows])

    @cached_property
    def cells(self) -> int:
        return sum(len(column) - column.null_count for column in self.table.columns)


class _Sampler:
    """Keeps every stretch until a limit is passed, then every second one, and so on."""

    def __init__(self, type_field: str | None) -> None:
        self._type_field = type_field
        self._kept: list[_Stretch] = []
        self._rescued: list[_Stretch] = []
        self._seen = 0
        self._stride = 1
        self._sizes = np.zeros(3, int)  # rows, cells and bytes
        self._marks: Counter[tuple[str, str | None]] = Counter()  # in the stretches that were dropped

    def add(self, stretch: _Stretch) -> None:
        stretch.number = self._seen
        self._seen += 1
        if stretch.number % self._stride:
            self._rescue(stretch)
            return
        self._kept.append(stretch)
        self._sizes += _sizes(stretch)
        if len(self._kept) > 1 and (self._sizes > (_MOST_ROWS, _MOST_CELLS, _MOST_BYTES)).any():
            self._stride *= 2
            for dropped in (one for one in self._kept if one.number % self._stride):
                self._rescue(dropped)
            self._kept = [one for one in self._kept if one.number % self._stride == 0]
            self._sizes = np.sum([*map(_sizes, self._kept)], axis=0)

    def _rescue(self, stretch: _Stretch) -> None:
        """A type shows by a field of its own, or by its value in a field that is named as a type."""
        if sum(one.table.num_rows for one in self._rescued) >= _MOST_RESCUED * _MOST_ROWS:
            return
        wanted = np.zeros(stretch.table.num_rows, bool)
        for mark, mask in self._marks_in(stretch.table):
            rare = np.count_nonzero(mask) < _RARE_TYPE * len(mask)
            wanted |= mask & (rare and self._marks[mark] < _ENOUGH_OF_A_TYPE)
            self._marks[mark] += int(mask.sum())
        self._rescued += [stretch.take(np.flatnonzero(wanted))] if wanted.any() else []

    def _marks_in(self, table: pa.Table) -> Iterator[tuple[tuple[str, str | None], np.ndarray]]:
        for name, column in zip(table.column_names, table.columns):
            if 0 < column.null_count < len(column):
                yield (name, None), column.is_valid().to_numpy()
            if name == self._type_field or (self._type_field is None and is_text(column.type) and names_a_type(name)):
                encoded = as_texts(plain(column)).fill_null("").dictionary_encode()
                if len(encoded.dictionary) <= _MOST_TYPES_IN_A_STRETCH:
                    codes = encoded.indices.to_numpy()
                    yield from (
                        ((name, value), codes == at) for at, value in enumerate(encoded.dictionary.to_pylist()) if value
                    )

    def stretches(self) -> list[_Stretch]:
        return sorted([*self._kept, *self._rescued], key=lambda stretch: stretch.number)


def _sizes(stretch: _Stretch) -> tuple[int, int, int]:
    return stretch.table.num_rows, stretch.cells, stretch.table.nbytes


def gather(
    batches: Iterable[Batch], most_unreadable: float = _MOST_UNREADABLE, type_field: str | None = None
) -> Sample:
    """Join the batches' rows. Raises `InputError` if the share of unreadable records is above `most_unreadable`.

    Past the limits on size it keeps whole stretches, evenly spread, so that bursts and trends stay visible, and from
    the others only the records of rare types.
    """
    sampler = _Sampler(type_field)
    reasons: Counter[UnreadableReason] = Counter()
    messages = rows_read = snapshots = 0
    schemaless = False
    for batch in batches:
        places = np.array(batch.places(), int)[batch.positions()]
        times = np.full(len(places), np.nan) if batch.times is None else batch.times[places]
        whole = _Stretch(0, batch.table, messages + places, times)
        for start in range(0, batch.table.num_rows, STRETCH):
            sampler.add(whole.take(np.arange(start, min(start + STRETCH, batch.table.num_rows))))
        reasons.update(batch.unreadable.values())
        messages += len(batch) + len(batch.passed)
        rows_read += batch.table.num_rows
        snapshots += batch.snapshots
        schemaless |= batch.schemaless
    if reasons.total() > most_unreadable * (rows_read + reasons.total()):
        share = f"{reasons.total():,} of {rows_read + reasons.total():,} records"
        raise InputError(
            f"{share} are unreadable, too many for clean data: {UNREADABLE_TEXTS[reasons.most_common(1)[0][0]]}"
        )
    kept = sampler.stretches()
    times = np.concatenate([np.empty(0), *(one.times for one in kept)])
    timeline = Timeline(
        np.concatenate([np.empty(0, int), *(one.rows for one in kept)]), times if np.isfinite(times).any() else None
    )
    return Sample(
        joined([one.table for one in kept]),
        timeline,
        rows_read,
        reasons.total(),
        schemaless,
        snapshots / max(rows_read, 1),
    )
