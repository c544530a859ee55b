"""Where the marks of the report's two drawings go, in the units of an SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from dqwatch.monitor.offline.summary import ChartPoint

WIDTH, HEIGHT = 840, 200
RADIUS = 190
_MOST_NODES = 60


@dataclass
class Chart:
    bars: list[tuple[float, float, float, ChartPoint]]  # left, width and height
    levels: list[tuple[float, str]]  # each with its height
    marks: list[tuple[float, int]]  # rows, each with its place
    threshold: float


def chart_of(points: Sequence[ChartPoint], threshold: float) -> Chart:
    rows = max(sum(point.rows for point in points), 1)
    highest = max([1.2 * threshold, *(point.flagged / point.rows for point in points)])
    step = _round_step(min(highest, 1) / 4)
    top = step * math.ceil(min(highest, 1) / step - 1e-9)
    bars = [(WIDTH * p.first_row / rows, WIDTH * p.rows / rows, HEIGHT * p.flagged / p.rows / top, p) for p in points]
    levels = [(HEIGHT * at * step / top, f"{100 * at * step:g}%") for at in range(round(top / step) + 1)]
    marks = [(WIDTH * row / rows, row) for row in range(0, rows + 1, max(int(_round_step(rows / 7)), 1))]
    return Chart(bars, levels, marks, HEIGHT * threshold / top)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(max(least, 1e-6)))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


@dataclass
class GraphDrawing:
    nodes: dict[str, tuple[float, float, float]]  # x, y and the angle in degrees
    edges: list[tuple[str, str]]
    left_out: int


def graph_of(edges: Sequence[tuple[str, str]], first: Sequence[str]) -> GraphDrawing:
    """A ring in which each column follows one that it is linked to. The `first` are sure of a place."""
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
