"""What a closed window holds: counts of one stretch of a stream, which the tests for incidents go by."""

from collections import Counter

import msgspec

from dqwatch.monitor.core.origins import RecordAddress
from dqwatch.monitor.core.verdicts import KeyEpisode

WHOLE_RECORD = ""  # stands for the column, where a record is wrong as a whole
# The reasons of what is counted in records that are not wrong
LATE = "late"
MORE_NULLS = "more_nulls"
DELETES = "deletes"
# Beside the names of groups, in the counts of a tick
FLAGGED = "!"
SEGMENT_PREFIX = "="

Cells = tuple[tuple[str, str], ...]  # columns, each with its reason


class ErrorPattern(msgspec.Struct, omit_defaults=True):
    """Records that are wrong in the same way."""

    cells: Cells
    count: int
    example: RecordAddress
    # The first and last of them, counting the window's records from 1
    first: int = 0
    last: int = 0
    segments: dict[str, int] = {}
    types: dict[int, int] = {}
    # In event time, where that is known: when they began to come thickly, and the last of them
    since: float = 0.0
    until: float = 0.0


class Progress(msgspec.Struct, array_like=True):
    """How far one partition has come in event time. A time of 0 is not known."""

    first: float  # at the window's start
    last: float
    idle: bool  # it has been read to its end, and has had no record for a while


class Window(msgspec.Struct, omit_defaults=True):
    """The counts of one closed window. It holds no values of records but those of the segment field.

    One with no rows tells of deletes, or that time has passed.
    """

    rows: int
    closed_at: float  # in Unix seconds
    patterns: list[ErrorPattern] = []
    changes: list[ErrorPattern] = []  # signs of a new schema, in records that may well be right
    # The records in each of a column's buckets, of those that are clean but for a new value
    histograms: dict[str, list[int]] = msgspec.field(default_factory=dict, name="spreads")
    segments: dict[str, int] = {}  # the records in each
    model: str = ""
    # In event time, at its first and last records, where that is known
    first_time: float = 0.0
    last_time: float = 0.0
    types: dict[int, int] = {}  # the records of each
    remarks: list[ErrorPattern] = []  # of late records, deletes, and nulls where more than usual came
    ticks: dict[int, dict[str, int]] = {}  # by the start of each, the records of the stream and of its groups
    progress: dict[int, Progress] = {}  # by partition
    partitions: int = 1  # of the whole stream
    episodes: list[KeyEpisode] = []

    @property
    def flagged(self) -> int:
        """How many records are not clean: flagged, repaired or unreadable."""
        return sum(pattern.count for pattern in self.patterns)

    @property
    def error_ratio(self) -> float:
        """The share of records that are not clean. Tombstones count on neither side."""
        return self.flagged / max(self.rows, 1)

    def columns(self) -> dict[str, int]:
        """Records with a finding in each column, the most first."""
        counts: Counter[str] = Counter()
        for pattern in self.patterns:
            counts.update({column: pattern.count for column, _ in pattern.cells if column != WHOLE_RECORD})
        return dict(counts.most_common())
