"""Follow the batches of a file or table: its windows, incidents and commonest findings."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter

import msgspec
import numpy as np
import pyarrow as pa

from dqwatch.models.data.cells import as_texts, plain
from dqwatch.models.data.findings import Finding, Reason, ReportedFinding, report
from dqwatch.models.data.paths import FieldPath
from dqwatch.models.model import TrainedModel
from dqwatch.models.stream.profile import ranked
from dqwatch.monitor.core.memory.stream_memory import StreamMemory
from dqwatch.monitor.core.origins import Origins, RecordAddress
from dqwatch.monitor.core.verdicts import Status, Verdicts
from dqwatch.monitor.core.windower import Windower
from dqwatch.monitor.core.windows import Progress, Window
from dqwatch.monitor.formats.batch import UNREADABLE_TEXTS, listed
from dqwatch.monitor.incidents.events import AlertEvent, timestamp
from dqwatch.monitor.incidents.flow.event_windows import EventWindow, merged
from dqwatch.monitor.incidents.schema_changes import is_schema_change
from dqwatch.monitor.incidents.tracker import Observation, Tracker
from dqwatch.monitor.settings import FOR_FILES, Settings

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
    address: RecordAddress | None = None  # where it is a topic's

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
        settings: Settings = FOR_FILES,
        log: Callable[[WindowLine], object] = id,
        announce: Callable[[AlertEvent, int], object] = lambda event, row: None,
        log_event_window: Callable[[EventWindow], object] = id,
        memory: StreamMemory | None = None,
    ) -> None:
        """`announce` gets each event with the row that was being read when it came about.

        With a `memory`, the verdicts have been through it already, and `recall` is not for them.
        """
        self.model = model
        self.window_size = window_size = settings.window_size
        self._log_event_window = log_event_window
        self._log = log
        self._announce = announce
        self.statuses: Counter[Status] = Counter()
        self.found: Counter[ColumnReason] = Counter()
        self.repaired: Counter[ColumnReason] = Counter()
        self.examples: dict[ColumnReason, Example] = {}
        self.points: list[ChartPoint] = []
        self.incidents: list[str] = []
        self.firings: list[AlertEvent] = []  # the event of each of the `incidents`
        self.notes: list[str] = []
        self.tracker = Tracker.of(model, "file", settings)
        self.volume: list[EventWindow] = []  # each one window, or several in a row once there are too many to draw
        self._windows_a_point = 1
        self._in_last_point = 0
        self.read_out: set[int] = set()  # of a topic, the partitions from which no more is to come
        self._memory = memory or StreamMemory(model, settings.key_memory)
        self._windower = Windower(model, settings, self._memory)
        self._windower.clocks = self._clocks = list[np.ndarray]()
        self._windowed = 0  # records in closed windows, which deletes are not
        self._next_row = 0
        self._point_rows = window_size

    @property
    def error_ratio(self) -> float:
        """The share of flagged, repaired and unreadable records among all but tombstones; 0 while there are none."""
        judged = self.statuses.total() - self.statuses[Status.TOMBSTONE]
        return (judged - self.statuses[Status.CLEAN]) / max(judged, 1)

    def recall(self, verdicts: Verdicts) -> Verdicts:
        """The next batch's verdicts with what the earlier records add, such as duplicates. It goes before `add`."""
        origins = self._origins(verdicts).take(verdicts.batch.places())
        return self._memory.keep(self._memory.recall(verdicts, origins))

    def _origins(self, verdicts: Verdicts) -> Origins:
        return Origins.counted(self.statuses.total(), len(verdicts.batch) + len(verdicts.batch.passed))

    def add(self, verdicts: Verdicts, origins: Origins | None = None) -> list[ReportedFinding]:
        """Count the next batch, and give its findings with their rows among all batches. A topic's has `origins`."""
        first_row = self.statuses.total()
        judged_before = first_row - self.statuses[Status.TOMBSTONE]
        places = verdicts.batch.places()
        windows = self._windower.add(verdicts, origins or self._origins(verdicts), 0)
        self.statuses.update(verdicts.counts())
        for observation in self._observe(windows):
            last_position = self._windowed + observation.window.rows - 1 - judged_before
            self._follow(observation, first_row + places[last_position])
        return [
            finding
            for position in verdicts.errors()
            for finding in self._count_findings(
                verdicts, position, first_row + places[position], origins.address(places[position]) if origins else None
            )
        ]

    def _observe(self, windows: list[Window]) -> list[Observation]:
        """A partition that has no more records keeps up with the others, so that it holds up no count of volume."""
        for window in (window for window in windows if window.progress):
            furthest = max(window.progress.values(), key=lambda progress: progress.last)
            for partition in self.read_out:
                first = window.progress.get(partition, furthest).first
                window.progress[partition] = Progress(first, furthest.last, False)
        return self.tracker.feed(windows).observations

    def _count_findings(
        self, verdicts: Verdicts, position: int, row: int, address: RecordAddress | None
    ) -> list[ReportedFinding]:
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
                self.examples[kind] = Example(
                    row, None if unreadable else _record(verdicts, position), findings, address
                )
        return findings

    def finish(self) -> None:
        """Close the last window, which may be short."""
        for observation in self._observe(self._windower.close(0)):
            self._follow(observation, self.statuses.total() - 1)
        if outdated := [name for name, own in self.tracker.state.column_drifts.items() if own.outdated]:
            self.notes.append(
                f"{listed(outdated)} moved slowly away from training, which is a reason to refresh the model"
            )

    def _follow(self, observation: Observation, last_row: int) -> None:
        window = observation.window
        first_row = self._next_row
        self._next_row = last_row + 1
        self._windowed += window.rows
        faults = [incident.id for incident in observation.active if not is_schema_change(incident)]
        alert = self.tracker.test.alerts(window.flagged, window.rows)
        clocks = self._clocks.pop(0)
        for row, event in sorted(
            (self._placed(one, observation, clocks, last_row) for one in observation.events), key=itemgetter(0)
        ):
            self._announce(event, row)
            if event.status == "firing" and event.incident in faults:
                self.incidents.append(f"by row {row:,}, {self._with_values(event.cause)}")
                self.firings.append(event)
            elif event.status == "firing":
                self.notes.append(event.cause)
        for event_window in observation.event_windows:
            self._log_event_window(event_window)
            self._plot_volume(event_window)
        if not window.rows:
            return
        # An incident that a window resolves lasted into it only if the window itself alerts.
        ended = () if alert else {event.incident for event in observation.events if event.status == "resolved"}
        incident = next((fault for fault in faults if fault not in ended), None)
        counts = window.rows, window.flagged, window.error_ratio
        self._log(WindowLine(first_row, *counts, [*window.columns()], alert, incident, self.model.id))
        self._plot(ChartPoint(first_row, window.rows, window.flagged, incident is not None))
        if len(self.points) > _MOST_POINTS:
            self._halve_points()

    def _placed(
        self, event: AlertEvent, seen: Observation, clocks: np.ndarray, last_row: int
    ) -> tuple[int, AlertEvent]:
        """The row that was being read when the event came about, and the event with that row's time, if it has one."""
        moment = seen.moments.get((event.incident, event.status))
        at = min(int(np.searchsorted(clocks, moment)), len(clocks) - 1) if moment else len(clocks) - 1
        time = timestamp(clocks.item(at)) if len(clocks) and clocks[at] else event.time
        return last_row - (len(clocks) - 1 - at), msgspec.structs.replace(event, time=time)

    def _with_values(self, cause: str) -> str:
        """An event calls a type or a value by its rank. One who has the file may as well be told which it is."""
        types = enumerate(self.model.types.names if self.model.types else ())
        values = {ranked(code, "type"): name for code, name in types}
        values |= {group.label: group.value for group in (self.model.stream.groups if self.model.stream else ())}
        label = max((label for label in values if label in cause), key=len, default=None)
        return cause.replace(label, f'{label} ("{values[label]}")') if label else cause

    def _plot_volume(self, window: EventWindow) -> None:
        """Of sliding windows, those that do not overlap."""
        if self.volume and self.volume[-1].start <= window.start < self.volume[-1].end:
            return
        if self._in_last_point % self._windows_a_point and self.volume[-1].end == window.start:
            self.volume[-1] = merged([self.volume[-1], window])
        else:
            self.volume.append(window)
            self._in_last_point = 0
        self._in_last_point += 1
        if len(self.volume) > _MOST_POINTS:
            self.volume = [merged(self.volume[at : at + 2]) for at in range(0, len(self.volume), 2)]
            self._windows_a_point *= 2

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
