"""Group verdicts into windows, which close on count or on time."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import msgspec
import numpy as np

from dqwatch.models.drift import BUCKETS
from dqwatch.monitor.formats.batch import OTHER_SCHEMA
from dqwatch.monitor.verdicts import Verdicts

WHOLE_RECORD = ""  # stands for the column, where a record is wrong as a whole
_CELLS_IN_PATTERN = 6
_MOST_PATTERNS = 200
_MOST_CHANGES = 200

Cells = tuple[tuple[str, str], ...]  # columns, each with its reason


class Source(msgspec.Struct, frozen=True):
    """Where a record came from. In a file, the offset is the row."""

    partition: int
    offset: int


class Pattern(msgspec.Struct):
    """Records that are wrong in the same way."""

    cells: Cells
    count: int
    example: Source
    # The first and last of them, counting the window's records from 1
    first: int = 0
    last: int = 0


class Window(msgspec.Struct):
    """The counts of one closed window. It holds no values of records."""

    rows: int
    closed_at: float
    patterns: list[Pattern] = []
    changes: list[Pattern] = []  # signs of a new schema, in records that may well be right
    spreads: dict[str, list[int]] = {}  # the clean records in each of a column's buckets

    @property
    def flagged(self) -> int:
        return sum(pattern.count for pattern in self.patterns)

    @property
    def error_ratio(self) -> float:
        return self.flagged / self.rows

    def columns(self) -> dict[str, int]:
        """Records with a finding in each column, the most first."""
        counts: Counter[str] = Counter()
        for pattern in self.patterns:
            counts.update({column: pattern.count for column, _ in pattern.cells if column != WHOLE_RECORD})
        return dict(counts.most_common())


class Windows:
    def __init__(self, names: Sequence[str], size: int, seconds: float = float("inf")) -> None:
        self.names, self.size, self.seconds = names, size, seconds
        self._first_bucket = np.arange(len(names))[:, None] * BUCKETS
        self._reset()

    def _reset(self) -> None:
        self._rows, self._opened_at = 0, 0.0
        self._patterns: dict[Cells, Pattern] = {}
        self._changes: dict[Cells, Pattern] = {}
        self._spreads = np.zeros(len(self.names) * BUCKETS, np.int64)

    def add(self, verdicts: Verdicts, source: Callable[[int], Source], now: float) -> list[Window]:
        """The windows that these records fill."""
        closed, start, errors = [], 0, verdicts.errors()
        clean = np.ones(len(verdicts.batch), bool)
        clean[errors] = False
        while start < len(clean):
            end = min(start + self.size - self._rows, len(clean))
            self._opened_at = self._opened_at if self._rows else now
            self._rows += end - start
            for position in _between(errors, start, end):
                cells = _cells(verdicts, position)
                cells = cells if cells in self._patterns or len(self._patterns) < _MOST_PATTERNS else cells[:1]
                pattern = _count(self._patterns, cells, 1, partial(source, position))
                pattern.last = self._rows - (end - 1 - position)
                pattern.first = pattern.first or pattern.last
            for (kind, name), positions in verdicts.batch.changes.items():
                cells, here = ((name, kind),), _between(positions, start, end)
                if here and (cells in self._changes or len(self._changes) < _MOST_CHANGES):
                    _count(self._changes, cells, len(here), partial(source, here[0]))
            buckets = verdicts.buckets[:, start:end].compress(clean[start:end], axis=1) + self._first_bucket
            self._spreads += np.bincount(buckets.ravel(), minlength=len(self._spreads))
            closed += self.close(now) if self._rows == self.size else []
            start = end
        return closed

    def expire(self, now: float) -> list[Window]:
        return self.close(now) if now - self._opened_at >= self.seconds else []

    def close(self, now: float) -> list[Window]:
        if not self._rows:
            return []
        spreads = dict(zip(self.names, self._spreads.reshape(-1, BUCKETS).tolist()))
        window = Window(self._rows, now, [*self._patterns.values()], [*self._changes.values()], spreads)
        self._reset()
        return [window]


def _between(positions: list[int], start: int, end: int) -> list[int]:
    return positions[bisect_left(positions, start) : bisect_left(positions, end)]


def _count(patterns: dict[Cells, Pattern], cells: Cells, count: int, example: Callable[[], Source]) -> Pattern:
    if cells not in patterns:
        patterns[cells] = Pattern(cells, 0, example())
    patterns[cells].count += count
    return patterns[cells]


def _cells(verdicts: Verdicts, position: int) -> Cells:
    if cause := verdicts.batch.unreadable.get(position):
        return ((WHOLE_RECORD, cause.value),)
    if position in verdicts.batch.foreign:
        return ((WHOLE_RECORD, OTHER_SCHEMA),)
    return tuple((finding.column, finding.reason.value) for finding in verdicts.findings[position][:_CELLS_IN_PATTERN])
