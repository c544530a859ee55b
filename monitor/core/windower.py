"""Group verdicts into windows, which close on count or on time."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import itemgetter

import numpy as np

from dqwatch.models.data.findings import Reason
from dqwatch.models.model import TrainedModel
from dqwatch.models.profiling.histograms import BUCKETS, NULL_BUCKET, UNCOUNTED
from dqwatch.models.stream.clock import HOUR, MINUTE
from dqwatch.models.stream.profile import ALL_TYPES, StreamProfile
from dqwatch.monitor.core.memory.stream_memory import StreamMemory
from dqwatch.monitor.core.origins import Origins, RecordAddress
from dqwatch.monitor.core.tally import Records, Tally
from dqwatch.monitor.core.verdicts import RULE_PREFIX, KeyEpisode, Verdicts, event_times
from dqwatch.monitor.core.windows import DELETES, LATE, MORE_NULLS, WHOLE_RECORD, Cells, ErrorPattern, Window
from dqwatch.monitor.formats.batch import OTHER_SCHEMA
from dqwatch.monitor.settings import Settings

# These bound a window, which goes to the state topic as one message. Set by hand.
_CELLS_IN_PATTERN = 6
_MOST_PATTERNS = 200  # past it, a record of a new pattern counts under its first cell alone
_MOST_CHANGES = 200
_CACHED_PATTERNS = 256  # in an incident, most records have the same few
_STRAY_GAP = 8  # times the median gap; set by hand: a record that is so far ahead of the others is no part of their run
_MOST_STRAYS = 5
_FIRST = slice(None, 5)  # records, whose earliest time stands for all of them
_LAST = slice(-5, None)


class Windower:
    """Counts verdicts into one window at a time, which closes after so many records or seconds after its first."""

    def __init__(self, model: TrainedModel, settings: Settings, memory: StreamMemory) -> None:
        self._model = model
        self._settings = settings
        self._memory = memory
        self._profile = model.stream or StreamProfile()
        self.tally = Tally(self._profile, settings, memory)
        self.clocks: list[np.ndarray] | None = None  # if set, it gets the clock at each record of each closed window
        self._first_bucket = np.arange(len(model.names))[:, None] * (UNCOUNTED + 1)
        places = {name: at for at, name in enumerate(model.names)}
        self._null_places = np.array([places[one.column] for one in self._profile.nulls], int)
        self._null_types = np.array([one.record_type for one in self._profile.nulls], int)[:, None]
        self._reset(0.0)

    def _reset(self, now: float) -> None:
        self._rows = 0
        self._opened_at = now
        self._parts: list[Records] = []
        self._wrong: dict[Cells, list[int]] = {}  # the window's rows that have each pattern
        self._changes: dict[Cells, ErrorPattern] = {}
        self._histograms = np.zeros(len(self._first_bucket) * (UNCOUNTED + 1), np.int64)
        self._deletes: ErrorPattern | None = None
        self._episodes: list[KeyEpisode] = []

    def add(
        self,
        verdicts: Verdicts,
        origins: Origins,
        now: float,
        segments: Sequence[str] | None = None,
    ) -> list[Window]:
        """Count a batch, and return the windows that it fills. `origins` is by place, and `segments` by position."""
        batch = verdicts.batch
        places = batch.places()
        deletes = sorted(batch.passed)
        errors = verdicts.errors()
        records = self._records(verdicts, origins.take(places), errors, segments, now)
        closed = []
        start = 0
        while start < len(batch) or deletes:
            end = min(start + self._settings.window_size - self._rows, len(batch))
            self._opened_at = self._opened_at if self._rows or self._deletes else now
            cut = bisect_left(deletes, places[end]) if end < len(batch) else len(deletes)
            self._count_deletes(deletes[:cut], origins)
            del deletes[:cut]
            self._count(verdicts, records, _between(errors, start, end), start, end)
            if self._rows == self._settings.window_size:
                self.tally.expect(verdicts.episodes, end)
                closed += self.close(now)
            start = end
        self.tally.expect((), 0)
        return closed

    def _records(
        self, verdicts: Verdicts, origins: Origins, errors: list[int], segments: Sequence[str] | None, now: float
    ) -> Records:
        count = len(verdicts.batch)
        flagged = np.zeros(count, bool)
        flagged[errors] = True
        sound = ~flagged
        sound[[at for at, own in verdicts.findings.items() if all(one.reason is Reason.NEW_VALUE for one in own)]] = (
            True
        )
        times = event_times(self._model, verdicts, origins)
        if now and not self._profile.time_field:
            times = np.where(times > now + HOUR, np.nan, times)
        if verdicts.duplicates:  # a retry has an old time, and is not late as well
            times = np.where(np.isin(np.arange(count), [*verdicts.duplicates]), np.nan, times)
        signals = verdicts.signals
        kinds, codes = (signals.kinds, signals.codes) if signals else (np.zeros(count, int), np.zeros((0, count)))
        own = (self._null_types == kinds) | (self._null_types == ALL_TYPES)
        nulls = (verdicts.buckets[self._null_places] == NULL_BUCKET) & own & sound
        names = np.array(segments or (), object)
        return Records(
            origins.partitions, origins.offsets, origins.produced, times, flagged, sound, nulls, kinds, codes, names
        )

    def _count_deletes(self, places: list[int], origins: Origins) -> None:
        if places and self._profile.deletes:
            if self._deletes is None:
                self._deletes = ErrorPattern(((WHOLE_RECORD, DELETES),), 0, origins.address(places[0]))
            self._deletes.count += len(places)

    def _count(self, verdicts: Verdicts, records: Records, errors: list[int], start: int, end: int) -> None:
        if start == end:
            return
        shift = self._rows - start
        for position in errors:
            cells = _cells(verdicts, position)
            cells = cells if cells in self._wrong or len(self._wrong) < _MOST_PATTERNS else cells[:1]
            self._wrong.setdefault(cells, []).append(position + shift)
        for (kind, name), positions in verdicts.batch.changes.items():
            cells = ((name, kind),)
            here = _between(positions, start, end)
            if here and (cells in self._changes or len(self._changes) < _MOST_CHANGES):
                self._changes.setdefault(cells, ErrorPattern(cells, 0, _address(records, here[0]))).count += len(here)
        part = records.part(start, end)
        self._count_buckets(verdicts.buckets[:, start:end].compress(part.sound, axis=1))
        first, last = (bisect_left(verdicts.episodes, bound, key=itemgetter(0)) for bound in (start, end))
        self._episodes += [episode for _, episode in verdicts.episodes[first:last]]
        self._parts.append(part)
        self._rows += end - start

    def _count_buckets(self, buckets: np.ndarray) -> None:
        """Where types have their own fields, most cells belong to other types, and are not worth counting."""
        if self._model.types:
            cells = np.flatnonzero(buckets != UNCOUNTED)
            slots = buckets.ravel()[cells] + self._first_bucket.ravel()[cells // max(buckets.shape[1], 1)]
        else:
            slots = (buckets + self._first_bucket).ravel()
        self._histograms += np.bincount(slots, minlength=len(self._histograms))

    @property
    def must_not_be_lost(self) -> bool:
        """Whether a crash that lost the open window would leave an incident open, or look like a fall in volume.

        It is so with the end of a key's episode, and in a backlog, where one window may hold hours of event time.
        """
        if not (self._parts and self._model.stream):
            return False
        first, last = (
            np.fmin.reduce(part.times[at]) for part, at in ((self._parts[0], _FIRST), (self._parts[-1], _LAST))
        )
        return bool(abs(last - first) > MINUTE) or any(episode.over for episode in self._episodes)

    def expire(self, now: float) -> list[Window]:
        """Close the open window if its time is up. An empty one is closed too, where volume is followed."""
        self._opened_at = self._opened_at or now
        if now - self._opened_at < self._settings.window_seconds:
            return []
        return self.close(now, even_empty=self._model.stream is not None)

    def close(self, now: float, even_empty: bool = False) -> list[Window]:
        """Close the open window, however few records it has. The list holds that window, or nothing."""
        if not (self._rows or self._deletes or even_empty):
            return []
        records = Records.joined(self._parts) if self._parts else None
        clocks, progress = self.tally.advance(records, now)
        window = Window(self._rows, now, changes=[*self._changes.values()], model=self._model.id)
        if records:
            self._fill(window, records, clocks)
        if self._model.stream:
            window.remarks += [self._deletes] if self._deletes else []
            window.progress = progress
            window.partitions = self._memory.partitions
            window.episodes = self.tally.episodes(self._episodes, progress, now)
        if self.clocks is not None:
            self.clocks.append(clocks)
        self._reset(now)
        return [window] if window.rows or window.remarks or window.progress else []

    def _fill(self, window: Window, records: Records, clocks: np.ndarray) -> None:
        by_column = self._histograms.reshape(len(self._first_bucket), -1)[:, :BUCKETS]
        names = self._model.names
        window.histograms = {names[at]: by_column[at].tolist() for at in np.flatnonzero(by_column.any(1)).tolist()}
        window.segments = dict(Counter(records.segments.tolist()))
        # A record's own time may be what is wrong with it, so the clock stands for it once there is one.
        times = np.where(clocks > 0, np.minimum(records.times, clocks + HOUR), records.times)
        times = np.fmax(times, clocks)
        window.first_time, window.last_time = times.item(0), times.item(-1)
        typed = bool(self._model.types and self._model.stream)
        window.types = dict(Counter(records.kinds.tolist())) if typed else {}
        window.patterns = [_pattern(cells, rows, records, times, typed) for cells, rows in self._wrong.items()]
        if self._model.stream:
            window.ticks = self.tally.ticks(records, clocks)
            window.remarks = [*self._remarks(window, records, clocks, times)]

    def _remarks(
        self, window: Window, records: Records, clocks: np.ndarray, times: np.ndarray
    ) -> Iterator[ErrorPattern]:
        if lateness := self._profile.lateness:
            late = np.flatnonzero(lateness.late(records.times, records.produced, clocks)).tolist()
            yield from [_pattern(((WHOLE_RECORD, LATE),), late, records, times, False)] if late else []
        for usual, nulls, count in zip(self._profile.nulls, records.nulls, records.nulls.sum(axis=1).tolist()):
            expected = usual.share.usual.ratio * window.types.get(usual.record_type, self._rows)
            if count > expected:
                rows = np.flatnonzero(nulls)
                # They began to come thickly where their count was furthest below a steady rise to it.
                onset = rows.item(np.argmin(np.arange(count) - rows * (count + expected) / 2 / self._rows))
                last = rows.item(-1)
                cells = ((usual.column, MORE_NULLS),)
                pattern = ErrorPattern(cells, count, _address(records, last), onset + 1, last + 1)
                pattern.types = {usual.record_type: count}
                pattern.since, pattern.until = times.item(onset), times.item(last)
                yield pattern


def _pattern(cells: Cells, rows: list[int], records: Records, times: np.ndarray, typed: bool) -> ErrorPattern:
    onset = _onset(rows)
    pattern = ErrorPattern(cells, len(rows), _address(records, onset), rows[0] + 1, rows[-1] + 1)
    pattern.segments = dict(Counter(records.segments[rows].tolist())) if len(records.segments) else {}
    pattern.types = dict(Counter(records.kinds[rows].tolist())) if typed else {}
    pattern.since, pattern.until = times.item(onset), times.item(rows[-1])
    return pattern


def _onset(rows: list[int]) -> int:
    """The first of the rows, but for a few strays that came long before the others."""
    if len(rows) < 2 * _MOST_STRAYS:
        return rows[0]
    gaps = np.diff(rows)
    long = np.flatnonzero(gaps[:_MOST_STRAYS] > _STRAY_GAP * np.median(gaps))
    return rows[long[-1] + 1 if len(long) else 0]


def _address(records: Records, at: int) -> RecordAddress:
    return RecordAddress(records.partitions.item(at), records.offsets.item(at))


def _between(positions: list[int], start: int, end: int) -> list[int]:
    return positions[bisect_left(positions, start) : bisect_left(positions, end)]


def _cells(verdicts: Verdicts, position: int) -> Cells:
    if reason := verdicts.batch.unreadable.get(position):
        return ((WHOLE_RECORD, reason.value),)
    if position in verdicts.batch.foreign:
        return ((WHOLE_RECORD, OTHER_SCHEMA),)
    return _cells_of(*[(one.column, one.reason, one.rule) for one in verdicts.findings[position]])


@lru_cache(maxsize=_CACHED_PATTERNS)
def _cells_of(*findings: tuple[str, Reason, str | None]) -> Cells:
    """From the column, reason and rule of each of a record's findings."""
    distinct = dict.fromkeys((column, reason.value) for column, reason, _ in findings)
    rules = dict.fromkeys(
        (column, f"{RULE_PREFIX}{rule}") for column, reason, rule in findings if reason is Reason.BROKEN_RULE
    )
    cells = tuple(distinct)[:_CELLS_IN_PATTERN]
    return cells + tuple(cell for cell in rules if (cell[0], Reason.BROKEN_RULE) in cells)[:_CELLS_IN_PATTERN]
