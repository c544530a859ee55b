"""Incidents of records that look right one by one, but have a new field or send their numbers as text."""

import msgspec

from dqwatch.models.profiling.histograms import STRETCH
from dqwatch.monitor.core.windows import ErrorPattern, Window
from dqwatch.monitor.incidents.events import MOST_EXAMPLES, Incident

_WORDING = {"new_field": "records have fields that training did not see", "quoted_number": "numbers arrive as text"}
# The records of a stretch that must show a change. Set by hand, above what a few strays reach.
_LEAST_SIGHTINGS = 20  # half as many name a further field in the same incident
_LEAST_SHARE = 0.02
_MOST_SIGHTED = 200  # patterns; set by hand, to bound the tracker's state


class SchemaSightings(msgspec.Struct):
    """Signs of a new schema in the current stretch."""

    rows: int = 0
    patterns: list[ErrorPattern] = []


def detect_schema_change(
    sightings: SchemaSightings, window: Window, known: list[Incident]
) -> tuple[SchemaSightings, Incident | None]:
    """Add a window to the sightings. Returns those to go on with, and the incident that opens, if one does.

    A field counts as a change once it keeps appearing, so that a stray or a value used as a key does not. The window
    also counts towards the end of the `known` changes.
    """
    for incident in known:
        going_on = any(pattern.cells[0][0] in incident.columns for pattern in window.changes)
        incident.count_calm(window, going_on)
    reported = {column for incident in known for column in incident.columns}
    merged = {pattern.cells: pattern for pattern in sightings.patterns}
    for pattern in (pattern for pattern in window.changes if pattern.cells[0][0] not in reported):
        merged.setdefault(pattern.cells, ErrorPattern(pattern.cells, 0, pattern.example)).count += pattern.count
    rows = sightings.rows + window.rows
    ranked = sorted(merged.values(), key=lambda pattern: -pattern.count)
    if not ranked or ranked[0].count < max(_LEAST_SIGHTINGS, _LEAST_SHARE * rows):
        return SchemaSightings(rows, ranked[:_MOST_SIGHTED]) if rows < STRETCH else SchemaSightings(), None
    lasting = [pattern for pattern in ranked if pattern.count >= max(_LEAST_SIGHTINGS / 2, _LEAST_SHARE * rows)]
    columns = [pattern.cells[0][0] for pattern in lasting]
    reasons = {p.cells[0][1]: p.count for p in lasting[::-1]}
    cause = f"{'; '.join(_WORDING[reason] for reason in reasons)}: {', '.join(columns)}"
    examples = [*dict.fromkeys(pattern.example for pattern in lasting)][:MOST_EXAMPLES]
    now = window.closed_at
    return SchemaSightings(), Incident("schema", columns, reasons, cause, window.error_ratio, examples, now, now)


def is_schema_change(incident: Incident) -> bool:
    """Whether it is about a new form of records that may well be right."""
    return incident.reasons.keys() <= _WORDING.keys()
