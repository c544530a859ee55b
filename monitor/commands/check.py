"""`dqwatch check`."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO

import msgspec

from dqwatch.models.atomic import replacing
from dqwatch.models.errors import InputError
from dqwatch.models.findings import Finding, Reason, RepairPolicy
from dqwatch.models.model import Model
from dqwatch.monitor.commands.loading import load_model
from dqwatch.monitor.commands.terminal import console, say, table_of
from dqwatch.monitor.files.base import DataFile, TextOptions, is_compressed, listed, require_distinct
from dqwatch.monitor.files.findings_file import findings_writer
from dqwatch.monitor.files.opening import format_of, open_data
from dqwatch.monitor.formats.batch import CAUSES
from dqwatch.monitor.incidents.tracker import Tracker
from dqwatch.monitor.verdicts import Status, Verdicts, judge
from dqwatch.monitor.windows import Source, Window, Windows

_SHOWN = 10


@dataclass(frozen=True)
class Outputs:
    findings: Path | None = None
    repaired: Path | None = None
    windows: Path | None = None


@dataclass
class Summary:
    statuses: Counter[Status] = field(default_factory=Counter)
    found: Counter[tuple[str, str]] = field(default_factory=Counter)
    repaired: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[tuple[str, str], Finding] = field(default_factory=dict)
    incidents: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, verdicts: Verdicts, findings: list[Finding]) -> None:
        self.statuses.update(verdicts.counts())
        for finding in findings:
            kind = finding.column, finding.reason.value
            self.found[kind] += 1
            self.repaired[kind] += finding.applied
            self.examples.setdefault(kind, finding)


class WindowLog:
    """Follows a file's windows. A new schema is only noted: a file with an extra column is not bad data."""

    def __init__(self, name: str, model: Model, summary: Summary, file: IO[bytes] | None) -> None:
        self.tracker, self.summary, self.file = Tracker.of(model, name), summary, file
        self.rows = 0

    def add(self, window: Window) -> None:
        for event in self.tracker.fire(window):
            if any(incident.id == event.incident for incident in self.tracker.state.changes):
                self.summary.notes.append(event.cause)
            else:
                self.summary.incidents.append(f"by row {self.rows + window.rows - 1:,}, {event.cause}")
        if not self.tracker.test.alerts(window.flagged, window.rows):  # else the incident lasted into this window
            self.tracker.resolve(window.closed_at)
        incidents = self.tracker.state.errors + self.tracker.state.drifts
        line = {
            "first_row": self.rows,
            "rows": window.rows,
            "flagged": window.flagged,
            "error_ratio": window.error_ratio,
            "columns": [*window.columns()],
            "alert": self.tracker.test.alerts(window.flagged, window.rows),
            "incident": incidents[0].id if incidents else None,
        }
        self.tracker.resolve(window.closed_at)
        if self.file:
            self.file.write(msgspec.json.encode(line) + b"\n")
        self.rows += window.rows


def check(
    model_path: Path,
    data_path: Path,
    options: TextOptions,
    outputs: Outputs,
    window_size: int,
    repair: RepairPolicy,
    device: str,
) -> bool:
    """Whether the file holds an incident."""
    require_distinct([model_path, data_path], [outputs.findings, outputs.repaired, outputs.windows])
    model = load_model(model_path, device)
    data = open_data(data_path, model.columns, options)
    if outputs.repaired and format_of(outputs.repaired) is not type(data):
        raise InputError(f"--repaired keeps the input's format, so {outputs.repaired} needs the ending of {data_path}")
    summary = _check(model, data, outputs, window_size, repair)
    if data.extra_columns:
        summary.notes.append(f"columns that the model does not know were not checked: {listed(data.extra_columns)}")
    _show(summary, model, outputs)
    return bool(summary.incidents)


def _check(model: Model, data: DataFile, outputs: Outputs, window_size: int, repair: RepairPolicy) -> Summary:
    summary, windows, first_row = Summary(), Windows(model.names, window_size), 0
    with ExitStack() as stack:
        write_findings = outputs.findings and stack.enter_context(findings_writer(outputs.findings))
        rewrite = None
        if outputs.repaired:
            scratch = stack.enter_context(replacing(outputs.repaired))
            rewrite = stack.enter_context(data.rewriter(scratch, is_compressed(outputs.repaired)))
        file = None
        if outputs.windows:
            file = stack.enter_context(stack.enter_context(replacing(outputs.windows)).open("wb"))
        log = WindowLog(data.path.name, model, summary, file)
        for chunk in data.chunks():
            verdicts = judge(model, chunk.batch, repair)
            if rewrite:
                rewrite(chunk, verdicts)
            findings = _numbered_findings(verdicts, first_row)
            if write_findings:
                write_findings(findings)
            summary.add(verdicts, findings)
            for window in windows.add(verdicts, partial(_row, first_row), 0):
                log.add(window)
            first_row += len(chunk.batch)
        for window in windows.close(0):
            log.add(window)
    return summary


def _row(first_row: int, position: int) -> Source:
    return Source(0, first_row + position)


def _numbered_findings(verdicts: Verdicts, first_row: int) -> list[Finding]:
    findings = []
    for position in verdicts.errors():
        if cause := verdicts.batch.unreadable.get(position):
            findings.append(Finding(position, "", Reason.UNREADABLE, CAUSES[cause], None, None, 0.0, False))
        findings += verdicts.findings.get(position, [])
    for finding in findings:
        finding.row += first_row
    return findings


def _show(summary: Summary, model: Model, outputs: Outputs) -> None:
    total = summary.statuses.total()
    wrong = total - summary.statuses[Status.CLEAN]
    repaired = "repaired" if outputs.repaired else "repairable"
    names = {
        Status.CLEAN: "clean",
        Status.FLAGGED: "flagged",
        Status.REPAIRED: repaired,
        Status.UNREADABLE: "unreadable",
    }
    say(f"{total:,} records: {', '.join(f'{summary.statuses[status]:,} {name}' for status, name in names.items())}.")
    say(f"Error ratio {wrong / max(total, 1):.2%}; about {model.usual.ratio:.2%} is usual for clean data.")
    commonest = summary.found.most_common(_SHOWN)
    if commonest:
        rows = ((*kind, count, summary.repaired[kind]) for kind, count in commonest)
        console.print(table_of(("Column", "Reason", ">Findings", f">{repaired.capitalize()}"), rows))
        for example in (summary.examples[kind] for kind, _ in commonest[:5]):
            say(f"  row {example.row}: {example.explanation}")
        if rest := summary.found.total() - sum(count for _, count in commonest):
            say(f"  {rest:,} more findings are of other kinds{'' if outputs.findings else '; --findings writes all'}.")
        say()
    for note in summary.notes[:_SHOWN]:
        say(f"Note: {note}.")
    for incident in summary.incidents[:_SHOWN]:
        say(f"Incident: {incident}.", "bold red")
    if len(summary.incidents) > _SHOWN:
        say(f"{len(summary.incidents) - _SHOWN:,} more incidents followed.")
    if not summary.incidents:
        say("No incident.", "bold green")
