"""The tests of rates: of the whole stream, and of each field, type and segment against its own usual rate.

Each sees a window as if the stream had only its own records and findings, and all share the budget of false alarms.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from dqwatch.models.profiling.histograms import STRETCH
from dqwatch.models.stream.profile import ALL_TYPES, StreamProfile
from dqwatch.models.stream.rates import UsualRatio, UsualShare
from dqwatch.monitor.core.segments import MOST_SEGMENTS, NONE, OTHER
from dqwatch.monitor.core.windows import DELETES, LATE, MORE_NULLS, ErrorPattern, Window
from dqwatch.monitor.incidents.cusum import UNUSUAL, Bar, total_of, touching
from dqwatch.monitor.incidents.events import Incident, Scope
from dqwatch.monitor.incidents.ratio_test import RatioTest
from dqwatch.monitor.settings import Settings

STREAM = Scope()
REMARKS = (MORE_NULLS, LATE, DELETES)
# All of these are set by hand, to trade false alarms against missing a small fault.
# The least excess over the usual share, where the user sets no least effect:
_UNUSUAL_EXCESS = 0.028
_UNUSUAL_EXCESS_IN_PART = 0.1  # in a type or segment, where one odd customer or device weighs more
_EVIDENT_EXCESS = 0.01
_REMARK_EXCESS = {MORE_NULLS: 0.05, LATE: 0.05, DELETES: 0.2}  # over training's higher stretches
_REMARK_ODDS = 3  # and times their odds
_SHORTEST_STRETCH = 250
_SHORTEST_IN_PART = 100
_PART_CONCENTRATION = 150.0  # a part of a stream is less steady than the whole
_LEAST_USUAL = 0.001
_CALM_EXCESS = 0.25  # of an incident's own ratio, in a part: a rare type cannot wait for hundreds of calm records
_ABSENT_WEIGHT = 0.2  # of the records that a part would have had count as calm, so that one that is gone resolves
_SEGMENT_MEMORY = 50_000  # records
_CACHED_TESTS = 4096
_DIGITS = 2  # of a segment's usual ratio, so that its test is seldom made anew

_test = lru_cache(maxsize=_CACHED_TESTS)(RatioTest)


class SegmentHistory(msgspec.Struct, array_like=True):
    """A segment's recent records, and those of them that were merely unusual."""

    rows: float = 0
    unusual: float = 0


class Scopes:
    """One model's tests. Training knows no segments, so their usual rates are learned from the stream."""

    def __init__(self, usual: UsualRatio, profile: StreamProfile | None, columns: int, settings: Settings) -> None:
        self._usual = usual
        self._profile = profile or StreamProfile()
        self._has_parts = profile is not None
        self._effect = settings.least_effect
        self._shares: dict[Scope, UsualShare] = {
            Scope("more_nulls", one.column, one.record_type): one.share for one in self._profile.nulls
        }
        if self._profile.lateness:
            self._shares[Scope("late")] = self._profile.lateness.share
        if self._profile.deletes:
            self._shares[Scope("deletes")] = self._profile.deletes
        self.least_evidence = -math.log(settings.false_incident_rate)
        tests = (
            columns + len(self._profile.flagged_by_type) + len(self._shares) + MOST_SEGMENTS * bool(settings.segment)
        )
        self._least_in_part = self.least_evidence + math.log(max(tests, 1))
        self._bars: dict[Scope, Bar] = {}

    def knows(self, scope: Scope) -> bool:
        """Whether this model has such a test. One that a stored incident names may be gone after a refresh."""
        if scope.kind == "type":
            return isinstance(scope.value, int) and 0 <= scope.value < len(self._profile.flagged_by_type)
        return scope.kind not in REMARKS or scope in self._shares

    def shown_by(self, window: Window) -> Iterator[Scope]:
        """The scopes in which the window has something to count, but for the whole stream's."""
        for pattern in window.patterns if self._has_parts else ():
            yield from (Scope("field", column) for column, _ in pattern.cells if column)
            yield from (Scope("type", value=kind) for kind in pattern.types)
            yield from (Scope("segment", value=name) for name in pattern.segments if name not in (NONE, OTHER))
        yield from map(_scope_of, window.remarks)

    def view(self, scope: Scope, window: Window) -> Window:
        """The window as the scope's test sees it."""
        if scope.kind == "stream":
            return window
        if scope.kind == "field":
            own = touching(window.patterns, {scope.column})
            return replace(window, patterns=own)
        if scope.kind in REMARKS:
            own = [pattern for pattern in window.remarks if _scope_of(pattern) == scope]
            rows = window.rows + total_of(own) * (scope.kind == DELETES)
            rows = rows if scope.value in ("", ALL_TYPES) else window.types.get(int(scope.value), 0)
            return replace(window, rows=rows, patterns=[_within(one, one.count, rows, window) for one in own], types={})
        if isinstance(scope.value, int):
            rows = window.types.get(scope.value, 0)
            counts = [pattern.types.get(scope.value, 0) for pattern in window.patterns]
        else:
            rows = window.segments.get(scope.value, 0)
            counts = [pattern.segments.get(scope.value, 0) for pattern in window.patterns]
        own = [_within(pattern, count, rows, window) for pattern, count in zip(window.patterns, counts) if count]
        return replace(window, rows=rows, patterns=own, types={}, segments={})

    def bar(self, scope: Scope, segments: dict[str, SegmentHistory]) -> Bar:
        """What it takes to open an incident in the scope."""
        if scope.kind == "segment":
            history = segments.get(str(scope.value), SegmentHistory())
            ratio = float(f"{max(history.unusual / max(history.rows, 1), self._usual.ratio):.{_DIGITS}g}")
            unusual = self._effect or _UNUSUAL_EXCESS_IN_PART
            return self._bar_in_part(ratio, unusual if history.rows >= STRETCH else 1.0, _SHORTEST_IN_PART)
        if scope not in self._bars:
            self._bars[scope] = self._new_bar(scope)
        return self._bars[scope]

    def _new_bar(self, scope: Scope) -> Bar:
        effect = self._effect
        if scope.kind == "stream":
            test = _test(self._usual, effect / 2) if effect else _test(self._usual)
            return Bar(
                test, self.least_evidence, effect or _UNUSUAL_EXCESS, effect or _EVIDENT_EXCESS, _SHORTEST_STRETCH
            )
        if scope.kind == "field":
            ratio = self._profile.flagged_by_column.get(scope.column, 0)
            return self._bar_in_part(ratio, effect or _UNUSUAL_EXCESS, _SHORTEST_STRETCH)
        if scope.kind == "type":
            ratio = self._profile.flagged_by_type[int(scope.value)][1]
            return self._bar_in_part(ratio, effect or _UNUSUAL_EXCESS_IN_PART, _SHORTEST_IN_PART)
        share = self._shares[scope]
        odds = _REMARK_ODDS * share.high / (1 + (_REMARK_ODDS - 1) * share.high)
        least = share.high + effect if effect else max(share.high + _REMARK_EXCESS[scope.kind], odds)
        usual = UsualRatio(share.usual.ratio, min(share.usual.concentration, _PART_CONCENTRATION))
        excess = least - usual.ratio
        return Bar(_test(usual, excess), self._least_in_part, excess, excess, _SHORTEST_IN_PART)

    def _bar_in_part(self, ratio: float, unusual_excess: float, shortest: int) -> Bar:
        evident = self._effect or _EVIDENT_EXCESS
        usual = UsualRatio(min(max(ratio, _LEAST_USUAL), 1 - _LEAST_USUAL), _PART_CONCENTRATION)
        return Bar(_test(usual, evident), self._least_in_part, unusual_excess, evident, shortest)

    def calm_test(self, incident: Incident, segments: dict[str, SegmentHistory]) -> RatioTest:
        """The test by which an incident ends."""
        test = self.bar(incident.scope if self.knows(incident.scope) else STREAM, segments).test
        if incident.scope.kind not in ("type", "segment"):
            return test
        return _test(
            test.usual, max(test.least_ratio - test.usual.ratio, round(_CALM_EXCESS * incident.error_ratio, 2))
        )

    def calm_view(self, incident: Incident, window: Window, segments: dict[str, SegmentHistory]) -> Window:
        """The incident's view of the window. Where its type or segment is absent, some of the other records count."""
        scope = incident.scope if self.knows(incident.scope) else STREAM
        view = self.view(scope, window)
        if view.rows:
            return view
        if isinstance(scope.value, int) and scope.value >= 0:
            share = self._profile.flagged_by_type[scope.value][0]
        else:
            share = segments.get(str(scope.value), SegmentHistory()).rows / max(
                sum(s.rows for s in segments.values()), 1
            )
        incident.calm_rows += _ABSENT_WEIGHT * share * window.rows
        return view


def learn_segments(segments: dict[str, SegmentHistory], window: Window) -> None:
    """Add a window to the segments' histories."""
    unusual = [one for one in window.patterns if all(reason in UNUSUAL for _, reason in one.cells)]
    for name, rows in window.segments.items():
        if name in segments or len(segments) < 2 * MOST_SEGMENTS:
            history = segments.setdefault(name, SegmentHistory())
            kept = max(1 - rows / _SEGMENT_MEMORY, 0)
            history.rows = kept * history.rows + rows
            history.unusual = kept * history.unusual + sum(one.segments.get(name, 0) for one in unusual)


def _scope_of(remark: ErrorPattern) -> Scope:
    ((column, reason),) = remark.cells
    return Scope(reason, column, next(iter(remark.types), ""))  # type: ignore[arg-type]


def _within(pattern: ErrorPattern, count: int, rows: int, window: Window) -> ErrorPattern:
    """The places of its first and last records are scaled to a part that has so many rows."""
    first, last = (math.ceil(place * rows / window.rows) if place else rows for place in (pattern.first, pattern.last))
    return replace(pattern, count=count, first=first, last=last, types={})
