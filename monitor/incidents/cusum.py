"""Incidents of flagged and unreadable records, by a cumulative sum (CUSUM) of evidence.

Evidence is a log likelihood ratio, from `RatioTest.evidence`. It is weighed by the stretch of `STRETCH` records and not
by the window, so that it grows alike on slow and fast topics.
"""

from collections import Counter

import msgspec
from msgspec.structs import replace

from dqwatch.models.data.findings import Reason
from dqwatch.models.profiling.histograms import STRETCH
from dqwatch.monitor.core.segments import NONE, OTHER
from dqwatch.monitor.core.windows import WHOLE_RECORD, ErrorPattern, Window
from dqwatch.monitor.formats.batch import OTHER_SCHEMA, UNREADABLE_TEXTS
from dqwatch.monitor.incidents.events import MOST_EXAMPLES, Incident, IncidentType
from dqwatch.monitor.incidents.ratio_test import RatioTest

# When an incident opens and resolves. All are set by hand, to trade false alarms and flapping against delay;
# tests/stream/test_incidents.py simulates both sides.
_TO_OPEN = 14.0  # a clean stream gathers this much less than once in a million stretches, as e^14 is 1.2 million
_TO_CLOSE = -12.0  # some 300 to 500 records without the fault
_RELAPSE = 7.0  # in one window, whatever calm came before it
_LEAST_FLAGGED = 10  # records
_LEAST_EXCESS = 0.028  # of the error ratio over the usual one
_LEAST_EVIDENT_EXCESS = 0.01  # the same for evident errors, which are those with a reason outside `_UNUSUAL`
_SHORTEST_STRETCH = 250  # a burst is weighed as part of this many records, as it would be on a fast topic
_LATE_SECONDS = 300.0  # that a lagging partition gets to catch up, before its records count like any others
# What an incident names. Set by hand, to leave out what is only noise beside the fault.
_NAMED_SHARE = 0.25  # of the worst column's count, for a column
_NAMED_REASON_SHARE = 0.1  # of the commonest reason's count, for a reason
_CONCENTRATED = 0.7  # of the wrong records, for a segment
_TIMES_ELSEWHERE = 3.0  # a segment's error ratio over that of the others
# An open incident excuses findings in other columns: more than it brought at its start, by a base and a factor.
# Set by hand: with less, one fault opens a second incident, and with more it hides a second fault.
_BASE_SPILLOVER = 0.1
_SPILLOVER_FACTOR = 1.5
_MOST_PATTERNS = 400  # set by hand, to bound the tracker's state

_UNUSUAL = {Reason.UNLIKELY, Reason.NEW_VALUE, Reason.OUT_OF_RANGE, Reason.BROKEN_RELATION}
_WHOLE_RECORD_TEXTS: dict[str, str] = {
    **{reason.value: text for reason, text in UNREADABLE_TEXTS.items()},
    OTHER_SCHEMA: "most of the model's fields are absent",
}


class Cusum(msgspec.Struct):
    """The evidence for a new incident, since it last fell to nothing."""

    banked: float = 0.0  # from whole stretches
    stretch_rows: int = 0
    stretch_flagged: float = 0.0
    stretch_evident: float = 0.0
    rows: int = 0
    patterns: list[ErrorPattern] = []
    segments: dict[str, int] = {}  # how the `rows` divide


def _own(incident: Incident) -> set[str]:
    return set(incident.columns) or {WHOLE_RECORD}


def _touching(patterns: list[ErrorPattern], columns: set[str]) -> list[ErrorPattern]:
    return [pattern for pattern in patterns if any(column in columns for column, _ in pattern.cells)]


def _beyond(patterns: list[ErrorPattern], columns: set[str]) -> list[ErrorPattern]:
    rest = (replace(p, cells=tuple(cell for cell in p.cells if cell[0] not in columns)) for p in patterns)
    return [pattern for pattern in rest if pattern.cells]


def _total(patterns: list[ErrorPattern]) -> int:
    return sum(pattern.count for pattern in patterns)


def _add(total: dict[str, int], counts: dict[str, int]) -> None:
    for name, count in counts.items():
        total[name] = total.get(name, 0) + count


def _is_late(window: Window, produced_at: float, incident: Incident, slack: float) -> bool:
    """Whether the window is from a partition that lags behind what is known of the incident, as after a crash."""
    return 0 < produced_at < incident.until + slack and window.closed_at - incident.last_seen_at < _LATE_SECONDS


def replayed(past: list[Incident], window: Window, slack: float) -> list[Incident]:
    """The resolved incidents that these records were part of."""
    return [
        incident for incident in past if _is_late(window, min(window.first_time, window.last_time), incident, slack)
    ]


def follow(incident: Incident, window: Window, test: RatioTest) -> None:
    """Count a window towards the end of an open incident, or start that count again if the fault goes on."""
    patterns = _touching(window.patterns, _own(incident))
    relapsed = test.evidence(_total(patterns), window.rows) > _RELAPSE
    if not relapsed and _is_late(window, window.last_time, incident, 0):
        return
    incident.calm_rows += window.rows
    incident.calm_flagged += _total(patterns)
    if relapsed or test.evidence(incident.calm_flagged, incident.calm_rows) > 0:
        _restart_calm(incident, window)


def _restart_calm(incident: Incident, window: Window) -> None:
    """The calm begins within the window, after the last record that is wrong in the incident's own way."""
    own = {(column, reason) for column in _own(incident) for reason in incident.reasons}
    ends = (pattern.last for pattern in window.patterns if not own.isdisjoint(pattern.cells))
    incident.until = max(incident.until, window.first_time, window.last_time)
    lagging = _is_late(window, window.last_time, incident, 0)
    incident.calm_rows = 0 if lagging else window.rows - max(ends, default=window.rows)
    incident.calm_flagged = 0
    incident.last_seen_at = window.closed_at


def is_over(incident: Incident, test: RatioTest) -> bool:
    """Whether the records since the fault was last seen are evidence enough that it has ended."""
    return test.evidence(incident.calm_flagged, incident.calm_rows) <= _TO_CLOSE


def accumulate(
    cusum: Cusum, window: Window, known: list[Incident], rows_seen: int, test: RatioTest
) -> tuple[Cusum, Incident | None]:
    """Add a window to the sum. Returns the sum to go on with, and the incident that opens, if one does.

    It adds only what the `known` incidents do not explain, so that one fault cannot hide the next. `rows_seen` counts
    all of the stream's records so far.
    """
    fresh = _beyond(window.patterns, {column for incident in known for column in _own(incident)})
    expected = sum(incident.spillover * _total(_touching(window.patterns, _own(incident))) for incident in known)
    cusum.stretch_flagged += max(_total(fresh) - expected, 0)
    evident = [pattern for pattern in fresh if any(reason not in _UNUSUAL for _, reason in pattern.cells)]
    cusum.stretch_evident += max(_total(evident) - expected, 0)
    cusum.stretch_rows += window.rows
    cusum.rows += window.rows
    _add(cusum.segments, window.segments)
    flagged = cusum.stretch_flagged
    rows = cusum.stretch_rows
    # However many records prove it, a small excess is no incident. A living stream has more of the merely unusual.
    excess = max(flagged - _LEAST_EXCESS * rows, cusum.stretch_evident - _LEAST_EVIDENT_EXCESS * rows)
    matters = excess > test.usual.ratio * rows
    if cusum.banked + test.evidence(flagged, rows) <= 0 or (rows >= STRETCH and not matters):
        return Cusum(), None

    merged = {pattern.cells: pattern for pattern in cusum.patterns}
    for pattern in fresh:
        total = merged.setdefault(pattern.cells, ErrorPattern(pattern.cells, 0, pattern.example))
        total.count += pattern.count
        _add(total.segments, pattern.segments)
    cusum.patterns = sorted(merged.values(), key=lambda pattern: -pattern.count)[:_MOST_PATTERNS]
    evidence = cusum.banked + test.evidence(flagged, max(rows, min(_SHORTEST_STRETCH, rows_seen)))
    if matters and evidence >= _TO_OPEN and _total(cusum.patterns) >= _LEAST_FLAGGED:
        incident = _incident(_without_other_faults(cusum, window), window.closed_at)
        _restart_calm(incident, window)
        return Cusum(), incident
    if rows >= STRETCH:
        return replace(cusum, banked=evidence, stretch_rows=0, stretch_flagged=0.0, stretch_evident=0.0), None
    return cusum, None


def _without_other_faults(cusum: Cusum, window: Window) -> Cusum:
    """The sum without faults that ended before the worst one began, or began after it: those are other incidents."""
    runs = [pattern for pattern in window.patterns if pattern.count >= 2 * _LEAST_FLAGGED]
    worst = next((pattern for pattern in runs if pattern.cells == cusum.patterns[0].cells), None)
    if worst is None:
        return cusum
    apart = {column for p in runs if p.last < worst.first or p.first > worst.last for column, _ in p.cells}
    apart -= {column for column, _ in worst.cells}
    return replace(cusum, patterns=_beyond(cusum.patterns, apart))


def _incident(cusum: Cusum, now: float) -> Incident:
    counts: Counter[str] = Counter()
    for pattern in cusum.patterns:
        counts.update({column: pattern.count for column, _ in pattern.cells})
    (worst, most), *_ = counts.most_common()
    named = [column for column, count in counts.most_common() if count >= _NAMED_SHARE * most and column]
    columns = [] if worst == WHOLE_RECORD else named
    own = set(columns) or {WHOLE_RECORD}
    patterns = _touching(cusum.patterns, own)
    reasons: Counter[str] = Counter()
    for pattern in patterns:
        reasons.update({reason: pattern.count for column, reason in pattern.cells if column in own})
    top = reasons.most_common(1)[0][1]
    main = {reason: count for reason, count in reasons.most_common() if count >= _NAMED_REASON_SHARE * top}
    ratio = _total(patterns) / cusum.rows
    if columns:
        cause = f"{ratio:.1%} of records are wrong in {', '.join(columns)}: {', '.join(main)}"
    else:
        cause = f"{ratio:.1%} of records cannot be judged: {'; '.join(_WHOLE_RECORD_TEXTS.get(r, r) for r in main)}"
    examples = [pattern.example for pattern in patterns[:MOST_EXAMPLES]]
    spillover = _BASE_SPILLOVER + _SPILLOVER_FACTOR * _total(_beyond(cusum.patterns, own)) / _total(patterns)
    kind: IncidentType = "errors" if columns else "schema"
    incident = Incident(kind, columns, main, cause, ratio, examples, now, now, spillover=min(spillover, 1.0))
    incident.segment = _culprit(patterns, cusum)
    return incident


def _culprit(patterns: list[ErrorPattern], cusum: Cusum) -> str | None:
    """The segment that has most of the wrong records, and not just by being the largest."""
    wrong: dict[str, int] = {}
    for pattern in patterns:
        _add(wrong, pattern.segments)
    worst = max(wrong, key=wrong.__getitem__, default=NONE)
    if worst in (NONE, OTHER) or wrong[worst] < _CONCENTRATED * _total(patterns):
        return None
    elsewhere = (_total(patterns) - wrong[worst] + 1) / (cusum.rows - cusum.segments[worst] + 1)
    return worst if wrong[worst] / cusum.segments[worst] >= _TIMES_ELSEWHERE * elsewhere else None
