"""Follow the batches of a file or table: its windows, incidents and commonest findings."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import pyarrow as pa

from dqwatch.models.data.cells import as_texts, plain
from dqwatch.models.data.findings import Finding, Reason
from dqwatch.models.model import TrainedModel
from dqwatch.monitor.core.verdicts import Status, Verdicts
from dqwatch.monitor.core.windows import RecordAddress, Window, Windower
from dqwatch.monitor.formats.batch import UNREADABLE_TEXTS
from dqwatch.monitor.incidents.events import AlertEvent
from dqwatch.monitor.incidents.tracker import Tracker

ColumnReason = tuple[str, str]  # a column and a reason
_MOST_EXAMPLES = 200
_MOST_POINTS = 600


class WindowLine(msgspec.Struct):
    first_row: int
    rows: int
    flagged: int
    error_ratio: float
    columns: list[str]
    alert: bool
    incident: str | None
    model: str


@dataclass
class ChartPoint:
    """One window, or several in a row once there are too many to draw."""

    first_row: int
    rows: int = 0
    flagged: int = 0
    incident: bool = False


@dataclass
class Example:
    row: int
    record: pa.Table | None  # of one row, unless it is unreadable
    findings: list[Finding]

    @property
    def cells(self) -> dict[str, str | None]:
        columns = zip(self.record.column_names, self.record.columns) if self.record is not None else ()
        return {name: as_texts(plain(cells))[0].as_py() for name, cells in columns}


class Summary:
    """A new schema is only noted: a file with an extra column is not bad data."""

    def __init__(
        self,
        model: TrainedModel,
        window_size: int,
        log: Callable[[WindowLine], object] = id,
        announce: Callable[[AlertEvent, int], object] = lambda event, row: None,
    ) -> None:
        """`announce` gets each event with the row that was being read when it came about."""
        self.model, self.window_size, self._log = model, window_size, log
        self._announce = announce
        self.statuses: Counter[Status] = Counter()
        self.found: Counter[ColumnReason] = Counter()
        self.repaired: Counter[ColumnReason] = Counter()
        self.examples: dict[ColumnReason, Example] = {}
        self.points: list[ChartPoint] = []
        self.incidents: list[str] = []
        self.notes: list[str] = []
        self.tracker, self._windows = Tracker.of(model, "file"), Windower(model, window_size)
        self._windowed, self._point_rows = 0, window_size

    @property
    def error_ratio(self) -> float:
        judged = self.statuses.total() - self.statuses[Status.TOMBSTONE]
        return (judged - self.statuses[Status.CLEAN]) / max(judged, 1)

    def add(self, verdicts: Verdicts) -> list[Finding]:
        """The batch's findings, which it numbers by row among all batches."""
        first, places, findings = self.statuses.total(), verdicts.batch.places(), []
        judged = first - self.statuses[Status.TOMBSTONE]
        self.statuses.update(verdicts.counts())
        for window in self._windows.add(verdicts, lambda at: RecordAddress(0, first + places[at]), 0):
            self._follow(window, first + places[self._windowed + window.rows - 1 - judged])
        for position in verdicts.errors():
            cause = verdicts.batch.unreadable.get(position)
            unread = (
                [Finding(0, "", Reason.UNREADABLE, UNREADABLE_TEXTS[cause], None, None, 0.0, False)] if cause else []
            )
            own = unread or verdicts.findings[position]
            for finding in own:
                finding.row, kind = first + places[position], (finding.column, finding.reason.value)
                self.found[kind] += 1
                self.repaired[kind] += finding.applied
                if kind not in self.examples and len(self.examples) < _MOST_EXAMPLES:
                    self.examples[kind] = Example(finding.row, None if cause else _record(verdicts, position), own)
            findings += own
        return findings

    def finish(self) -> None:
        for window in self._windows.close(0):
            self._follow(window, self.statuses.total() - 1)

    def _follow(self, window: Window, last_row: int) -> None:
        tracker, first = self.tracker, self._windowed
        self._windowed += window.rows
        events = tracker.fire(window)
        for event in events:
            if any(incident.id == event.incident for incident in tracker.state.changes):
                self.notes.append(event.cause)
            else:
                self.incidents.append(f"by row {last_row:,}, {event.cause}")
        alert = tracker.test.alerts(window.flagged, window.rows)
        if not alert:  # else the incident lasted into this window
            events += tracker.resolve(window.closed_at)
        incident = next((incident.id for incident in tracker.state.errors + tracker.state.drifts), None)
        for event in events + tracker.resolve(window.closed_at):
            self._announce(event, last_row)
        counts = window.rows, window.flagged, window.error_ratio
        self._log(WindowLine(first, *counts, [*window.columns()], alert, incident, self.model.id))
        self._plot(ChartPoint(first, window.rows, window.flagged, incident is not None))
        if len(self.points) > _MOST_POINTS:
            points, self.points, self._point_rows = self.points, [], 2 * self._point_rows
            for point in points:
                self._plot(point)

    def _plot(self, new: ChartPoint) -> None:
        if not self.points or self.points[-1].rows >= self._point_rows:
            self.points.append(ChartPoint(new.first_row))
        last = self.points[-1]
        last.rows, last.flagged, last.incident = (
            last.rows + new.rows,
            last.flagged + new.flagged,
            last.incident or new.incident,
        )


def _record(verdicts: Verdicts, position: int) -> pa.Table:
    return verdicts.batch.table.take([position - sum(at < position for at in verdicts.batch.unreadable)])
