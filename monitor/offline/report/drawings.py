"""Where the marks of the report's drawings go, in the units of an SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from dqwatch.models.stream.clock import DAY, HOUR, MINUTE
from dqwatch.monitor.incidents.flow.event_windows import EventWindow
from dqwatch.monitor.offline.summary import ChartPoint

# All set by hand, for how the page looks.
WIDTH = 840  # of the chart
HEIGHT = 200
RADIUS = 190  # of the feature graph's ring
_MOST_NODES = 60  # more would crowd the labels on the ring
_HEADROOM = 1.2  # times the threshold, so that its line stays below the top of the chart
_MOST_LEVEL_STEPS = 4  # between the labels of the error ratio or the volume
_MOST_ROW_STEPS = 7  # between the labels of the rows
_MOST_TIME_STEPS = 8
_TIME_STEPS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY)
_LEAST_MARKED = 3  # the width of an incident's band, so that a short one shows in a long file

_ROUNDING_SLACK = 1e-9  # so that a rounding error adds no step
_LEAST_STEP = 1e-6  # keeps zero out of the logarithm

Outline = list[tuple[float, float]]  # places, each with its height


@dataclass
class Chart:
    """The bar chart of the error ratio by window. Heights, also the `threshold`, are measured up from its base."""

    bars: list[tuple[float, float, float, ChartPoint]]  # left, width and height
    levels: list[tuple[float, str]]  # each with its height
    marks: list[tuple[float, int]]  # rows, each with its place
    threshold: float


def chart_of(points: Sequence[ChartPoint], threshold: float) -> Chart:
    """Scale the points to `WIDTH` and `HEIGHT`. `threshold` is the error ratio above which a window alerts."""
    rows = max(sum(point.rows for point in points), 1)
    highest = max([_HEADROOM * threshold, *(point.flagged / point.rows for point in points)])
    step = _round_step(min(highest, 1) / _MOST_LEVEL_STEPS)
    top = step * math.ceil(min(highest, 1) / step - _ROUNDING_SLACK)
    bars = [(WIDTH * p.first_row / rows, WIDTH * p.rows / rows, HEIGHT * p.flagged / p.rows / top, p) for p in points]
    levels = [(HEIGHT * at * step / top, f"{100 * at * step:g}%") for at in range(round(top / step) + 1)]
    row_step = max(int(_round_step(rows / _MOST_ROW_STEPS)), 1)
    marks = [(WIDTH * row / rows, row) for row in range(0, rows + 1, row_step)]
    return Chart(bars, levels, marks, HEIGHT * threshold / top)


@dataclass
class VolumeChart:
    """The records a minute, or an hour, by event time. Heights are measured up from its base."""

    unit: str
    windows: list[tuple[float, float, EventWindow]]  # left and width
    came: list[Outline]  # broken where time was skipped
    expected: list[Outline]  # and also where nothing was expected
    incidents: list[tuple[float, float]]  # left and width
    levels: list[tuple[float, str]]  # each with its height
    marks: list[tuple[float, str]]  # times, each with its place


def volume_chart_of(windows: Sequence[EventWindow]) -> VolumeChart | None:
    """Scale the windows to `WIDTH` and `HEIGHT`, as rates, since their lengths may differ. None if there are none."""
    if not windows:
        return None
    windows = sorted(windows, key=lambda one: one.start)
    start = windows[0].start
    span = max(one.end for one in windows) - start
    highest = max(max(one.records, one.expected or 0, 1) / (one.end - one.start) for one in windows)
    unit, seconds = ("a minute", MINUTE) if highest * MINUTE >= _MOST_LEVEL_STEPS else ("an hour", HOUR)
    step = _round_step(highest * seconds / _MOST_LEVEL_STEPS)
    steps = math.ceil(highest * seconds / step - _ROUNDING_SLACK)

    def place(time: float) -> float:
        return WIDTH * (time - start) / span

    def outline(run: list[EventWindow], records: Callable[[EventWindow], float]) -> Outline:
        scale = HEIGHT * seconds / (steps * step)
        return [(place(time), scale * records(w) / (w.end - w.start)) for w in run for time in (w.start, w.end)]

    placed = [(place(one.start), place(one.end) - place(one.start), one) for one in windows]
    came = [outline(run, lambda one: one.records) for run in _runs(windows)]
    foreseen = [one for one in windows if one.expected is not None]
    expected = [outline(run, lambda one: one.expected or 0) for run in _runs(foreseen)]
    incidents = [
        (place(run[0].start), max(place(run[-1].end) - place(run[0].start), _LEAST_MARKED))
        for run in _runs([one for one in windows if one.incident])
    ]
    levels = [(HEIGHT * at / steps, f"{at * step:,.10g}") for at in range(steps + 1)]
    marks = [(place(time), label) for time, label in _time_marks(start, span)]
    return VolumeChart(unit, placed, came, expected, incidents, levels, marks)


def _runs(windows: Sequence[EventWindow]) -> list[list[EventWindow]]:
    """Those that follow each other with no gap."""
    runs: list[list[EventWindow]] = []
    for window in windows:
        if not runs or runs[-1][-1].end != window.start:
            runs.append([])
        runs[-1].append(window)
    return runs


def _time_marks(start: float, span: float) -> list[tuple[float, str]]:
    least = span / _MOST_TIME_STEPS
    step = next((step for step in _TIME_STEPS if step >= least), DAY * _round_step(least / DAY))
    form = "%a %H:%M" if step < DAY else "%a %d %b" if step in _TIME_STEPS else "%Y-%m-%d"
    times = (at * step for at in range(math.ceil(start / step), math.floor((start + span) / step) + 1))
    return [(time, in_utc(time, form)) for time in times]


def in_utc(seconds: float, form: str = "%Y-%m-%d %H:%M") -> str:
    """A Unix time as text."""
    return datetime.fromtimestamp(seconds, UTC).strftime(form)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(max(least, _LEAST_STEP)))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


@dataclass
class GraphDrawing:
    """The feature graph on a ring about the origin. `left_out` counts the linked columns that found no room."""

    nodes: dict[str, tuple[float, float, float]]  # x, y and the angle in degrees
    edges: list[tuple[str, str]]
    left_out: int


def graph_of(edges: Sequence[tuple[str, str]], first: Sequence[str]) -> GraphDrawing:
    """Lay out a ring in which each column follows one that it is linked to, where it can.

    If there is no room for all, the `first` take precedence. A column with no edge is not drawn.
    """
    neighbours: dict[str, list[str]] = {}
    for one, other in (pair for edge in edges for pair in (edge, edge[::-1])):
        neighbours.setdefault(one, []).append(other)
    left = [*dict.fromkeys([*(name for name in first if name in neighbours), *neighbours])][:_MOST_NODES]
    ring: list[str] = []
    while left:
        ring.append(next((name for name in (neighbours[ring[-1]] if ring else ()) if name in left), left[0]))
        left.remove(ring[-1])
    angles = {name: 2 * math.pi * at / len(ring) for at, name in enumerate(ring)}
    nodes = {name: (RADIUS * math.cos(a), RADIUS * math.sin(a), math.degrees(a)) for name, a in angles.items()}
    return GraphDrawing(nodes, [edge for edge in edges if nodes.keys() >= {*edge}], len(neighbours) - len(ring))
