"""Incidents of records that may well be right, but are of a new type, have a new field or send numbers as text."""

import msgspec
from msgspec.structs import replace

from dqwatch.models.profiling.histograms import STRETCH
from dqwatch.monitor.core.windows import ErrorPattern, Window
from dqwatch.monitor.incidents.events import MOST_EXAMPLES, Incident

_NEW_TYPE = "new_type"
_WORDING = {
    "new_field": "records have fields that training did not see",
    "quoted_number": "numbers arrive as text",
    _NEW_TYPE: "records are of a type that training did not see, and are not judged",
}
# The records of a stretch that must show a change. Set by hand, above what a few strays reach.
_LEAST_SIGHTINGS = 20  # half as many name a further field in the same incident
_LEAST_SHARE = 0.02
# Records of a new type go unjudged however rare it is, so this share of them is carried into the next stretch. Set by
# hand, so that one record in 500 opens an incident in the end.
_NEW_TYPE_CARRIED = 0.9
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
        going_on = any(_is_part_of(pattern, incident) for pattern in window.changes)
        incident.count_calm(window, going_on)
    merged = {pattern.cells: pattern for pattern in sightings.patterns}
    for pattern in (pattern for pattern in window.changes if not any(_is_part_of(pattern, one) for one in known)):
        merged.setdefault(pattern.cells, ErrorPattern(pattern.cells, 0, pattern.example)).count += pattern.count
    rows = sightings.rows + window.rows
    ranked = sorted(merged.values(), key=lambda pattern: -pattern.count)
    if not any(_lasts(pattern, _LEAST_SIGHTINGS, rows) for pattern in ranked):
        return SchemaSightings(rows, ranked[:_MOST_SIGHTED]) if rows < STRETCH else _carried(ranked), None
    lasting = [pattern for pattern in ranked if _lasts(pattern, _LEAST_SIGHTINGS / 2, rows)]
    columns = [pattern.cells[0][0] for pattern in lasting if pattern.cells[0][0]]
    reasons = {p.cells[0][1]: p.count for p in lasting[::-1]}
    cause = f"{'; '.join(_WORDING[reason] for reason in reasons)}: {', '.join(columns)}".removesuffix(": ")
    examples = [*dict.fromkeys(pattern.example for pattern in lasting)][:MOST_EXAMPLES]
    now = window.closed_at
    return SchemaSightings(), Incident(
        "schema", columns, reasons, cause, window.error_ratio, examples, window.first_time or now, now
    )


def _is_part_of(pattern: ErrorPattern, incident: Incident) -> bool:
    ((column, reason),) = pattern.cells
    return _NEW_TYPE in incident.reasons if reason == _NEW_TYPE else column in incident.columns


def _lasts(pattern: ErrorPattern, least: float, rows: int) -> bool:
    return pattern.count >= (least if pattern.cells[0][1] == _NEW_TYPE else max(least, _LEAST_SHARE * rows))


def _carried(patterns: list[ErrorPattern]) -> SchemaSightings:
    new_types = (pattern for pattern in patterns if pattern.cells[0][1] == _NEW_TYPE)
    return SchemaSightings(
        0, [replace(one, count=count) for one in new_types if (count := int(_NEW_TYPE_CARRIED * one.count))]
    )


def is_schema_change(incident: Incident) -> bool:
    """Whether it is about a new form of records that may well be right."""
    return incident.reasons.keys() <= _WORDING.keys()
