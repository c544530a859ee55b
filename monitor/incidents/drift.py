"""Incidents of drift: records that look right one by one, while a column's distribution has changed.

A stretch has drifted only if it is unlike training, unlike the recent past, and unlike the same hour of earlier days.
"""

from collections.abc import Collection, Mapping, Sequence

import msgspec

from dqwatch.models.profiling.histograms import BUCKETS, NULL_BUCKET, STRETCH, Histogram
from dqwatch.models.stream.mixes import NEAR, Mix, distance, hour_bit, with_mix
from dqwatch.monitor.core.windows import Window
from dqwatch.monitor.incidents.events import Incident

# All are set by hand, to trade false alarms on a stream's own bursts against the delay until drift is reported.
DRIFTED_STRETCHES = 3  # in a row
_FULL_STRETCH = 0.9  # of `STRETCH`: only clean records are counted, so a full window falls a little short of one
_NEARLY_CONSTANT = 0.97  # a bucket's share in training, from which a long run in it is no surprise, and no loss
_CREPT_SHARE = 0.8  # the same in the recent past, where that has moved away from training
_STUCK_RUNS = 2  # times the longest run in training
_REPORTED_LIMIT = 0.7  # of the limit, while the column's incident is open: a shift near the limit must not flap
_RECENT_WEIGHT = 0.05  # of each usual stretch in the recent past
_DIGITS = 4  # of its shares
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
    since: float = 0.0  # the event time at which this stretch began, or the first of those that have drifted
    recent: list[float] = []  # the shares of the recent past
    outdated: bool = False  # it has moved far from training, too slowly for an incident
    passing: Mix | None = None  # of the stretches that have shifted
    mixes: list[Mix] = []  # shifts that have passed by themselves, and may come again at their hours


def detect_drift(
    column_drifts: dict[str, ColumnDrift],
    window: Window,
    histograms: Mapping[str, Histogram],
    mixes: Mapping[str, Sequence[Mix]],
    known: list[Incident],
    explained: Collection[str],
    fair: bool = True,
) -> Incident | None:
    """Add a window to `column_drifts`, and return an incident for the columns that have newly drifted, if any.

    It also counts the window towards the end of the `known` incidents of drift. `histograms` and `mixes` are those of
    training, and the `explained` columns have an incident of any kind. A stretch ends only where it is a `fair` sample.
    """
    drifted = {}
    for name in column_drifts.keys() - histograms.keys():
        del column_drifts[name]
    for name, counts in window.histograms.items():
        if name in histograms:
            column = column_drifts.setdefault(name, ColumnDrift())
            column.since = column.since if column.stretches or any(column.counts) else window.first_time
            column.counts = [old + new for old, new in zip(column.counts, counts)]
            if fair and sum(column.counts) >= _FULL_STRETCH * STRETCH:
                reported = any(name in incident.columns for incident in known)
                _end_stretch(column, histograms[name], mixes.get(name, ()), reported, window)
            if column.stretches >= DRIFTED_STRETCHES and name not in explained:
                drifted[name] = column.reason
    for incident in known:
        incident.count_calm(
            window, any(column_drifts[name].stretches for name in incident.columns if name in column_drifts)
        )
    if not drifted:
        return None
    cause = "; ".join(f"{name} is {_WORDING[reason]}" for name, reason in drifted.items())
    reasons = dict.fromkeys(drifted.values(), window.rows)
    start = min(column_drifts[name].since for name in drifted) or window.closed_at
    return Incident("drift", [*drifted], reasons, cause, window.error_ratio, [], start, window.closed_at)


def _end_stretch(
    column: ColumnDrift, histogram: Histogram, mixes: Sequence[Mix], reported: bool, window: Window
) -> None:
    rows = sum(column.counts)
    shares = [count / rows for count in column.counts]
    column.counts = [0] * BUCKETS
    column.shift = distance(shares, histogram.shares)
    limit = histogram.shift_limit * (_REPORTED_LIMIT if reported else 1)
    usual = (mix for mix in (*mixes, *column.mixes) if mix.is_usual_at(window.last_time))
    from_hour = min((distance(shares, mix.shares) for mix in usual), default=1)
    bucket = shares.index(max(shares))
    stuck = shares[bucket] == 1 and histogram.shares[bucket] < _NEARLY_CONSTANT and from_hour > 1 - _NEARLY_CONSTANT
    recent = column.recent or histogram.shares
    # A number that has slowly left training's range has all its values in the outermost bucket.
    stuck &= recent[bucket] < max(_CREPT_SHARE, histogram.shares[bucket] + NEAR) or column.stuck_rows > 0
    column.stuck_rows = column.stuck_rows + rows if stuck else 0
    far = min(column.shift, from_hour) > limit
    if column.stuck_rows > _STUCK_RUNS * histogram.longest_run or (far and distance(shares, recent) > limit):
        column.reason = "shifted" if not stuck else "all_null" if bucket == NULL_BUCKET else "stuck"
        column.stretches += max(round(rows / STRETCH), 1)
        _note_passing(column, shares, window)
        return
    if column.passing and column.stretches >= DRIFTED_STRETCHES:
        column.mixes = with_mix(column.mixes, column.passing)
    column.passing = None
    column.stretches = 0
    column.outdated = far
    column.recent = [round(old + _RECENT_WEIGHT * (new - old), _DIGITS) for old, new in zip(recent, shares)]


def _note_passing(column: ColumnDrift, shares: list[float], window: Window) -> None:
    if column.reason != "shifted" or not window.last_time:
        return
    hours = hour_bit(window.first_time or window.last_time) | hour_bit(window.last_time)
    if column.passing is None or (
        column.stretches <= DRIFTED_STRETCHES and distance(shares, column.passing.shares) > NEAR
    ):
        column.passing = Mix(shares, hours | (column.passing.hours if column.passing else 0))
    column.passing.hours |= hours
