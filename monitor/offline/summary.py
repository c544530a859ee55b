"""Follow the batches of a file or table: its windows, incidents and commonest findings."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import pyarrow as pa

from dqwatch.models.data.cells import as_texts, plain
from dqwatch.models.data.findings import Finding, Reason, ReportedFinding, report
from dqwatch.models.data.paths import FieldPath
from dqwatch.models.model import TrainedModel
from dqwatch.monitor.core.verdicts import Status, Verdicts
from dqwatch.monitor.core.windows import RecordAddress, Windower
from dqwatch.monitor.formats.batch import UNREADABLE_TEXTS
from dqwatch.monitor.incidents.events import AlertEvent
from dqwatch.monitor.incidents.schema_changes import is_schema_change
from dqwatch.monitor.incidents.tracker import Observation, Tracker

ColumnReason = tuple[str, str]  # a column and a reason
# Both set by hand, so that a long file takes no more memory than a short one.
_MOST_EXAMPLES = 200  # pairs of column and reason with an example row: many more than the report shows
_MOST_POINTS = 600  # bars of the chart: fewer than it has units of width


class WindowLine(msgspec.Struct):
    """One line of the file that `check --windows` writes. docs/commands.md describes the fields."""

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
    """The first record that had some pair of column and reason, with all its findings, for the report."""

    row: int
    record: pa.Table | None  # of one row, unless it is unreadable
    findings: list[ReportedFinding]

    @property
    def cells(self) -> dict[str, str | None]:
        """The record's values as text, by column; empty if it is unreadable."""
        columns = zip(self.record.column_names, self.record.columns) if self.record is not None else ()
        return {name: as_texts(plain(cells))[0].as_py() for name, cells in columns}


class Summary:
    """What has been found in a file or table so far: counts, examples, incidents and the points of the chart.

    A new schema is only noted, and is not among the `incidents`: a file with an extra column is not bad data.
    """

    def __init__(
        self,
        model: TrainedModel,
        window_size: int,
        log: Callable[[WindowLine], object] = id,
        announce: Callable[[AlertEvent, int], object] = lambda event, row: None,
    ) -> None:
        """`announce` gets each event with the row that was being read when it came about."""
        self.model = model
        self.window_size = window_size
        self._log = log
        self._announce = announce
        self.statuses: Counter[Status] = Counter()
        self.found: Counter[ColumnReason] = Counter()
        self.repaired: Counter[ColumnReason] = Counter()
        self.examples: dict[ColumnReason, Example] = {}
        self.points: list[ChartPoint] = []
        self.incidents: list[str] = []
        self.notes: list[str] = []
        self.tracker = Tracker.of(model, "file")
        self._windower = Windower(model, window_size)
        self._windowed = 0  # records in closed windows, which deletes are not
        self._next_row = 0
        self._point_rows = window_size

    @property
    def error_ratio(self) -> float:
        """The share of flagged, repaired and unreadable records among all but tombstones; 0 while there are none."""
        judged = self.statuses.total() - self.statuses[Status.TOMBSTONE]
        return (judged - self.statuses[Status.CLEAN]) / max(judged, 1)

    def add(self, verdicts: Verdicts) -> list[ReportedFinding]:
        """Count the next batch, and give its findings with their rows among all batches."""
        first_row = self.statuses.total()
        judged_before = first_row - self.statuses[Status.TOMBSTONE]
        places = verdicts.batch.places()
        self.statuses.update(verdicts.counts())
        windows = self._windower.add(verdicts, lambda position: RecordAddress(0, first_row + places[position]), 0)
        for observation in self.tracker.feed(windows).observations:
            last_position = self._windowed + observation.window.rows - 1 - judged_before
            self._follow(observation, first_row + places[last_position])
        return [
            finding
            for position in verdicts.errors()
            for finding in self._count_findings(verdicts, position, first_row + places[position])
        ]

    def _count_findings(self, verdicts: Verdicts, position: int, row: int) -> list[ReportedFinding]:
        unreadable = verdicts.batch.unreadable.get(position)
        if unreadable:
            findings = report(
                row, [Finding("", FieldPath(""), Reason.UNREADABLE, UNREADABLE_TEXTS[unreadable], None, None, 0.0)], ()
            )
        else:
            findings = report(row, verdicts.findings[position], verdicts.repairs.get(position, ()))
        for finding in findings:
            kind = finding.column, finding.reason.value
            self.found[kind] += 1
            self.repaired[kind] += finding.applied
            if kind not in self.examples and len(self.examples) < _MOST_EXAMPLES:
                self.examples[kind] = Example(row, None if unreadable else _record(verdicts, position), findings)
        return findings

    def finish(self) -> None:
        """Close the last window, which may be short."""
        for observation in self.tracker.feed(self._windower.close(0)).observations:
            self._follow(observation, self.statuses.total() - 1)

    def _follow(self, observation: Observation, last_row: int) -> None:
        window = observation.window
        first_row = self._next_row
        self._next_row = last_row + 1
        self._windowed += window.rows
        faults = [incident.id for incident in observation.active if not is_schema_change(incident)]
        alert = self.tracker.test.alerts(window.flagged, window.rows)
        for event in observation.events:
            self._announce(event, last_row)
            if event.status == "firing" and event.incident in faults:
                self.incidents.append(f"by row {last_row:,}, {event.cause}")
            elif event.status == "firing":
                self.notes.append(event.cause)
        # An incident that a window resolves lasted into it only if the window itself alerts.
        ended = () if alert else {event.incident for event in observation.events if event.status == "resolved"}
        incident = next((fault for fault in faults if fault not in ended), None)
        counts = window.rows, window.flagged, window.error_ratio
        self._log(WindowLine(first_row, *counts, [*window.columns()], alert, incident, self.model.id))
        self._plot(ChartPoint(first_row, window.rows, window.flagged, incident is not None))
        if len(self.points) > _MOST_POINTS:
            self._halve_points()

    def _halve_points(self) -> None:
        points = self.points
        self.points = []
        self._point_rows *= 2
        for point in points:
            self._plot(point)

    def _plot(self, new: ChartPoint) -> None:
        if not self.points or self.points[-1].rows >= self._point_rows:
            self.points.append(ChartPoint(new.first_row))
        last = self.points[-1]
        last.rows += new.rows
        last.flagged += new.flagged
        last.incident = last.incident or new.incident


def _record(verdicts: Verdicts, position: int) -> pa.Table:
    return verdicts.batch.table.take([position - sum(at < position for at in verdicts.batch.unreadable)])
