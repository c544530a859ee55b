"""Incidents of drift: records that look right one by one, while a column's distribution has changed."""

from collections.abc import Mapping

import msgspec

from dqwatch.models.profiling.histograms import BUCKETS, NULL_BUCKET, STRETCH, Histogram
from dqwatch.monitor.core.windows import Window
from dqwatch.monitor.incidents.events import Incident

# All are set by hand, to trade false alarms on a stream's own bursts against the delay until drift is reported.
DRIFTED_STRETCHES = 3  # in a row
_FULL_STRETCH = 0.9  # of `STRETCH`: only clean records are counted, so a full window falls a little short of one
_NEARLY_CONSTANT = 0.97  # a bucket's share in training, from which a long run in it is no surprise, and no loss
_STUCK_RUNS = 2  # times the longest run in training
_REPORTED_LIMIT = 0.7  # of the limit, while the column's incident is open: a shift near the limit must not flap
_WORDING = {
    "stuck": "stuck on one value or narrow range",
    "all_null": "always null",
    "shifted": "distributed unlike in training",
}


class ColumnDrift(msgspec.Struct):
    """One column's current stretch, and how the last ones went."""

    counts: list[int] = msgspec.field(default_factory=lambda: [0] * BUCKETS)
    reason: str = ""
    stretches: int = 0  # in a row that have drifted
    stuck_rows: int = 0
    shift: float = 0.0  # of the last stretch from training, in total variation


def detect_drift(
    column_drifts: dict[str, ColumnDrift], window: Window, histograms: Mapping[str, Histogram], known: list[Incident]
) -> Incident | None:
    """Add a window to `column_drifts`, and return an incident for the columns that have newly drifted, if any.

    It also counts the window towards the end of the `known` incidents of drift. `histograms` are those of training.
    """
    drifted = {}
    for name in column_drifts.keys() - histograms.keys():
        del column_drifts[name]
    for name, counts in window.histograms.items():
        if name in histograms:
            column = column_drifts.setdefault(name, ColumnDrift())
            column.counts = [old + new for old, new in zip(column.counts, counts)]
            if sum(column.counts) >= _FULL_STRETCH * STRETCH:
                _end_stretch(column, histograms[name], any(name in incident.columns for incident in known))
            if column.stretches >= DRIFTED_STRETCHES:
                drifted[name] = column.reason
    for incident in known:
        incident.count_calm(
            window, any(column_drifts[name].stretches for name in incident.columns if name in column_drifts)
        )
        drifted = {name: reason for name, reason in drifted.items() if name not in incident.columns}
    if not drifted:
        return None
    cause = "; ".join(f"{name} is {_WORDING[reason]}" for name, reason in drifted.items())
    reasons = dict.fromkeys(drifted.values(), window.rows)
    now = window.closed_at
    return Incident("drift", [*drifted], reasons, cause, window.error_ratio, [], now, now)


def _end_stretch(column: ColumnDrift, histogram: Histogram, reported: bool) -> None:
    rows = sum(column.counts)
    bucket = column.counts.index(max(column.counts))
    stuck = column.counts[bucket] == rows and histogram.shares[bucket] < _NEARLY_CONSTANT
    column.stuck_rows = column.stuck_rows + rows if stuck else 0
    limit = histogram.shift_limit * (_REPORTED_LIMIT if reported else 1)
    column.shift = histogram.shift(column.counts)
    if column.stuck_rows > _STUCK_RUNS * histogram.longest_run or column.shift > limit:
        column.reason = "shifted" if not stuck else "all_null" if bucket == NULL_BUCKET else "stuck"
        column.stretches += max(round(rows / STRETCH), 1)
    else:
        column.stretches = 0
    column.counts = [0] * BUCKETS
