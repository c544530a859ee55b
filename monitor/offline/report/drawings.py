"""Where the marks of the report's two drawings go, in the units of an SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from dqwatch.monitor.offline.summary import ChartPoint

# All set by hand, for how the page looks.
WIDTH = 840  # of the chart
HEIGHT = 200
RADIUS = 190  # of the feature graph's ring
_MOST_NODES = 60  # more would crowd the labels on the ring
_HEADROOM = 1.2  # times the threshold, so that its line stays below the top of the chart
_MOST_LEVEL_STEPS = 4  # between the labels of the error ratio
_MOST_ROW_STEPS = 7  # between the labels of the rows

_ROUNDING_SLACK = 1e-9  # so that a rounding error adds no step
_LEAST_STEP = 1e-6  # keeps zero out of the logarithm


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
