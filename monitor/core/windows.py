"""Group verdicts into windows, which close on count or on time."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import msgspec
import numpy as np

from dqwatch.models.model import TrainedModel
from dqwatch.models.profiling.histograms import BUCKETS, UNCOUNTED
from dqwatch.monitor.core.verdicts import Verdicts
from dqwatch.monitor.formats.batch import OTHER_SCHEMA

WHOLE_RECORD = ""  # stands for the column, where a record is wrong as a whole
# These bound a window, which goes to the state topic as one message. Set by hand.
_CELLS_IN_PATTERN = 6
_MOST_PATTERNS = 200  # past it, a record of a new pattern counts under its first cell alone
_MOST_CHANGES = 200

Cells = tuple[tuple[str, str], ...]  # columns, each with its reason


class RecordAddress(msgspec.Struct, frozen=True):
    """Where a record came from. In a file, the offset is the row."""

    partition: int
    offset: int


class ErrorPattern(msgspec.Struct, omit_defaults=True):
    """Records that are wrong in the same way."""

    cells: Cells
    count: int
    example: RecordAddress
    # The first and last of them, counting the window's records from 1
    first: int = 0
    last: int = 0
    segments: dict[str, int] = {}


class Window(msgspec.Struct):
    """The counts of one closed window. It holds no values of records but those of the segment field."""

    rows: int
    closed_at: float  # in Unix seconds
    patterns: list[ErrorPattern] = []
    changes: list[ErrorPattern] = []  # signs of a new schema, in records that may well be right
    # The clean records in each of a column's buckets
    histograms: dict[str, list[int]] = msgspec.field(default_factory=dict, name="spreads")
    segments: dict[str, int] = {}  # the records in each
    model: str = ""
    # When its first and last records were produced, where that is known
    first_time: float = 0.0
    last_time: float = 0.0

    @property
    def flagged(self) -> int:
        """How many records are not clean: flagged, repaired or unreadable."""
        return sum(pattern.count for pattern in self.patterns)

    @property
    def error_ratio(self) -> float:
        """The share of records that are not clean. Tombstones count on neither side."""
        return self.flagged / self.rows

    def columns(self) -> dict[str, int]:
        """Records with a finding in each column, the most first."""
        counts: Counter[str] = Counter()
        for pattern in self.patterns:
            counts.update({column: pattern.count for column, _ in pattern.cells if column != WHOLE_RECORD})
        return dict(counts.most_common())


class Windower:
    """Counts verdicts into one window at a time, which closes after `size` records or `seconds` after its first."""

    def __init__(self, model: TrainedModel, size: int, seconds: float = float("inf")) -> None:
        self.names = model.names
        self.model = model.id
        self._sparse = model.types is not None
        self.size = size
        self.seconds = seconds
        self._first_bucket = np.arange(len(self.names))[:, None] * (UNCOUNTED + 1)
        self._reset()

    def _reset(self) -> None:
        self._rows = 0
        self._opened_at = 0.0
        self._first_time = 0.0
        self._last_time = 0.0
        self._patterns: dict[Cells, ErrorPattern] = {}
        self._changes: dict[Cells, ErrorPattern] = {}
        self._histograms = np.zeros(len(self.names) * (UNCOUNTED + 1), np.int64)
        self._segments: Counter[str] = Counter()

    def add(
        self,
        verdicts: Verdicts,
        source: Callable[[int], RecordAddress],
        now: float,
        segments: Sequence[str] | None = None,
        produced_at: Callable[[int], float] = lambda position: 0.0,
    ) -> list[Window]:
        """Count a batch's records, and return the windows that they fill.

        `source`, `segments` and `produced_at` tell of each record by its position.
        """
        closed = []
        start = 0
        errors = verdicts.errors()
        clean = np.ones(len(verdicts.batch), bool)
        clean[errors] = False
        while start < len(clean):
            end = min(start + self.size - self._rows, len(clean))
            if not self._rows:
                self._opened_at = now
                self._first_time = min(produced_at(start), now)
            self._last_time = min(produced_at(end - 1), now)
            self._rows += end - start
            for position in _between(errors, start, end):
                cells = _cells(verdicts, position)
                cells = cells if cells in self._patterns or len(self._patterns) < _MOST_PATTERNS else cells[:1]
                pattern = _count(self._patterns, cells, 1, partial(source, position))
                pattern.last = self._rows - (end - 1 - position)
                pattern.first = pattern.first or pattern.last
                if segments:
                    pattern.segments[segments[position]] = pattern.segments.get(segments[position], 0) + 1
            self._segments.update(segments[start:end] if segments else ())
            for (kind, name), positions in verdicts.batch.changes.items():
                cells = ((name, kind),)
                here = _between(positions, start, end)
                if here and (cells in self._changes or len(self._changes) < _MOST_CHANGES):
                    _count(self._changes, cells, len(here), partial(source, here[0]))
            self._count_buckets(verdicts.buckets[:, start:end].compress(clean[start:end], axis=1))
            closed += self.close(now) if self._rows == self.size else []
            start = end
        return closed

    def _count_buckets(self, buckets: np.ndarray) -> None:
        """Where types have their own fields, most cells belong to other types, and are not worth counting."""
        if self._sparse:
            cells = np.flatnonzero(buckets != UNCOUNTED)
            slots = buckets.ravel()[cells] + self._first_bucket.ravel()[cells // max(buckets.shape[1], 1)]
        else:
            slots = (buckets + self._first_bucket).ravel()
        self._histograms += np.bincount(slots, minlength=len(self._histograms))

    def expire(self, now: float) -> list[Window]:
        """Close the open window if its time is up. The list holds that window, or nothing."""
        return self.close(now) if now - self._opened_at >= self.seconds else []

    def close(self, now: float) -> list[Window]:
        """Close the open window, however few records it has. With none, the list is empty."""
        if not self._rows:
            return []
        by_column = self._histograms.reshape(len(self.names), -1)[:, :BUCKETS]
        histograms = {self.names[at]: by_column[at].tolist() for at in np.flatnonzero(by_column.any(1)).tolist()}
        times = self._first_time, self._last_time
        patterns = [*self._patterns.values()]
        changes = [*self._changes.values()]
        window = Window(self._rows, now, patterns, changes, histograms, dict(self._segments), self.model, *times)
        self._reset()
        return [window]


def _between(positions: list[int], start: int, end: int) -> list[int]:
    return positions[bisect_left(positions, start) : bisect_left(positions, end)]


def _count(
    patterns: dict[Cells, ErrorPattern], cells: Cells, count: int, example: Callable[[], RecordAddress]
) -> ErrorPattern:
    if cells not in patterns:
        patterns[cells] = ErrorPattern(cells, 0, example())
    patterns[cells].count += count
    return patterns[cells]


def _cells(verdicts: Verdicts, position: int) -> Cells:
    if reason := verdicts.batch.unreadable.get(position):
        return ((WHOLE_RECORD, reason.value),)
    if position in verdicts.batch.foreign:
        return ((WHOLE_RECORD, OTHER_SCHEMA),)
    distinct = dict.fromkeys((finding.column, finding.reason.value) for finding in verdicts.findings[position])
    return tuple(distinct)[:_CELLS_IN_PATTERN]
