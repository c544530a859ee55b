"""Incidents of records that look right one by one: a new schema, or a column that has drifted."""

from collections.abc import Mapping

import msgspec

from dqwatch.models.profiling.histograms import BUCKETS, NULL_BUCKET, STRETCH, Histogram
from dqwatch.monitor.core.windows import ErrorPattern, Window
from dqwatch.monitor.incidents.events import MOST_EXAMPLES, Incident

CALM_ROWS = 2 * STRETCH
_LEAST_SIGHTINGS = 20
_LEAST_SHARE = 0.02
_MOST_SIGHTED = 200
DRIFTED_STRETCHES = 3
_WORDING = {
    "new_field": "records have fields that training did not see",
    "quoted_number": "numbers arrive as text",
    "stuck": "stuck on one value or narrow range",
    "all_null": "always null",
    "shifted": "distributed unlike in training",
}


class SchemaSightings(msgspec.Struct):
    """Signs of a new schema in the current stretch."""

    rows: int = 0
    patterns: list[ErrorPattern] = []


class ColumnDrift(msgspec.Struct):
    """One column's current stretch, and how the last ones went."""

    counts: list[int] = msgspec.field(default_factory=lambda: [0] * BUCKETS)
    reason: str = ""
    stretches: int = 0  # in a row that have drifted
    stuck_rows: int = 0
    shift: float = 0.0


def detect_schema_change(
    sightings: SchemaSightings, window: Window, known: list[Incident]
) -> tuple[SchemaSightings, Incident | None]:
    """A field counts as a change once it keeps appearing, so that a stray or a value used as a key does not."""
    for incident in known:
        going_on = any(pattern.cells[0][0] in incident.columns for pattern in window.changes)
        _follow(incident, window, going_on)
    reported = {column for incident in known for column in incident.columns}
    merged = {pattern.cells: pattern for pattern in sightings.patterns}
    for pattern in (pattern for pattern in window.changes if pattern.cells[0][0] not in reported):
        merged.setdefault(pattern.cells, ErrorPattern(pattern.cells, 0, pattern.example)).count += pattern.count
    rows, ranked = sightings.rows + window.rows, sorted(merged.values(), key=lambda pattern: -pattern.count)
    if not ranked or ranked[0].count < max(_LEAST_SIGHTINGS, _LEAST_SHARE * rows):
        return SchemaSightings(rows, ranked[:_MOST_SIGHTED]) if rows < STRETCH else SchemaSightings(), None
    lasting = [pattern for pattern in ranked if pattern.count >= max(_LEAST_SIGHTINGS / 2, _LEAST_SHARE * rows)]
    columns, reasons = [pattern.cells[0][0] for pattern in lasting], {p.cells[0][1]: p.count for p in lasting[::-1]}
    cause = f"{'; '.join(_WORDING[reason] for reason in reasons)}: {', '.join(columns)}"
    examples, now = [*dict.fromkeys(pattern.example for pattern in lasting)][:MOST_EXAMPLES], window.closed_at
    return SchemaSightings(), Incident("schema", columns, reasons, cause, window.error_ratio, examples, now, now)


def detect_drift(
    column_drifts: dict[str, ColumnDrift], window: Window, histograms: Mapping[str, Histogram], known: list[Incident]
) -> Incident | None:
    drifted = {}
    for name in column_drifts.keys() - histograms.keys():
        del column_drifts[name]
    for name, counts in window.histograms.items():
        if name in histograms:
            column = column_drifts.setdefault(name, ColumnDrift())
            column.counts = [old + new for old, new in zip(column.counts, counts)]
            if sum(column.counts) >= 0.9 * STRETCH:
                _end_stretch(column, histograms[name], any(name in incident.columns for incident in known))
            if column.stretches >= DRIFTED_STRETCHES:
                drifted[name] = column.reason
    for incident in known:
        _follow(
            incident, window, any(column_drifts[name].stretches for name in incident.columns if name in column_drifts)
        )
        drifted = {name: reason for name, reason in drifted.items() if name not in incident.columns}
    if not drifted:
        return None
    cause = "; ".join(f"{name} is {_WORDING[reason]}" for name, reason in drifted.items())
    reasons, now = dict.fromkeys(drifted.values(), window.rows), window.closed_at
    return Incident("drift", [*drifted], reasons, cause, window.error_ratio, [], now, now)


def _end_stretch(column: ColumnDrift, histogram: Histogram, reported: bool) -> None:
    rows = sum(column.counts)
    bucket = column.counts.index(max(column.counts))
    # With a usual share near 1, a long run is no surprise, and no loss.
    stuck = column.counts[bucket] == rows and histogram.shares[bucket] < 0.97
    column.stuck_rows = column.stuck_rows + rows if stuck else 0
    limit = histogram.shift_limit * (0.7 if reported else 1)  # a shift near the limit must not flap
    column.shift = histogram.shift(column.counts)
    if column.stuck_rows > 2 * histogram.longest_run or column.shift > limit:
        column.reason = "shifted" if not stuck else "all_null" if bucket == NULL_BUCKET else "stuck"
        column.stretches += max(round(rows / STRETCH), 1)
    else:
        column.stretches = 0
    column.counts = [0] * BUCKETS


def _follow(incident: Incident, window: Window, going_on: bool) -> None:
    incident.calm_rows = 0 if going_on else incident.calm_rows + window.rows
    incident.last_seen_at = window.closed_at if going_on else incident.last_seen_at
