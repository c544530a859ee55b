"""Turn frames into the networks' inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dqwatch.models.data.backend import Array, DeviceArrays, as_type, library_of
from dqwatch.models.data.columns import CellState, Column, Role
from dqwatch.models.data.frame import Frame
from dqwatch.models.features.codebook import Codebook, category_codebook, number_codebook, slots_of
from dqwatch.models.features.nodes import Node, NodeKind
from dqwatch.models.profiling.relations import Relation, statuses

FEATURES = SCORE, SIZE, FAMILIARITY, BEYOND, OFF_GRID, BROKEN, HELD, *RESIDUALS = range(11)
_PARTS = ("knots", "counts", "tokens")
_LONGEST_GRID = 50_000


@dataclass
class Encoded:
    tokens: Array  # [node, row]
    features: Array  # [node, feature, row]
    statuses: Array  # [relation, row]

    def take(self, rows: np.ndarray) -> "Encoded":
        return Encoded(self.tokens[:, rows], self.features[:, :, rows], self.statuses[:, rows])


class Encoder:
    def __init__(
        self,
        columns: Sequence[Column],
        nodes: Sequence[Node],
        codebooks: Sequence[Codebook],
        relations: Sequence[Relation],
        regressions: np.ndarray,
    ) -> None:
        """`regressions` [2, node, node + 1] maps scores, and sizes, to each node's miss from its linear prediction."""
        self.columns, self.nodes, self.codebooks = columns, nodes, codebooks
        self.relations, self.regressions = relations, regressions
        self.sizes = [book.size for book in codebooks]
        self.ordered = np.array([_ordered(node, columns) for node in nodes], bool)
        self.steps = np.array([columns[node.column].step for node in nodes])
        self.rounded = np.array([not columns[node.column].unrounded for node in nodes])
        self.node_of = {node.column: at for at, node in enumerate(nodes) if node.judged}
        self._derived = [at for at, node in enumerate(nodes) if node.kind is not NodeKind.VALUE]
        self._constants, self._searched = self._tabulate()

    def _tabulate(self) -> tuple[DeviceArrays, dict[int, DeviceArrays]]:
        """The nodes' codebooks end to end, so that one operation serves all nodes.

        A value finds its slot in a table of its node's grid. Only where that is too long are the knots searched.
        """
        books, per_unit = self.codebooks, np.array([float(round(1 / step)) for step in self.steps])
        firsts = np.cumsum([0, *(len(book.counts) for book in books[:-1])])
        lowest = np.floor(np.array([book.knots[0] for book in books]) * per_unit) - 1
        spans = np.ceil(np.array([book.knots[-1] for book in books]) * per_unit) + 1 - lowest
        long = (spans > _LONGEST_GRID) | (np.abs(lowest) > 2**50)
        spans[long] = 0
        grids = [
            (first + book.slots((low + np.arange(span + 1)) / unit)).astype(np.int32)
            for book, first, low, span, unit in zip(books, firsts, lowest, spans, per_unit)
        ]
        scales = [_log_scale(book, step) for book, step in zip(books, self.steps)]
        by_node = {
            "per_unit": per_unit,
            "stand_in": np.array([book.knots[0] for book in books]),
            "lowest": lowest,
            "span": spans,
            "grid_start": np.cumsum([0, *map(len, grids[:-1])]),
            "ordered": self.ordered,
            "rounded": self.rounded,
            **dict(zip(("unit", "mean", "spread"), np.array(scales).T)),
            **dict(zip(("low", "high", "far_low", "far_high"), np.array(scales, np.float32).T[3:])),
        }
        members = [[n.judged and n.column in relation.members for relation in self.relations] for n in self.nodes]
        constants = DeviceArrays(
            **{name: array[:, None] for name, array in by_node.items()},
            columns=np.array([node.column for node in self.nodes]),
            grid=np.concatenate(grids),
            tokens=np.concatenate([book.tokens for book in books]).astype(np.int64),
            scores=np.concatenate([book.scores for book in books]).astype(np.float32),
            familiarity=np.array([np.concatenate([_familiarity(book, own) for book in books]) for own in (0, 1)]),
            membership=np.array(members, np.float32).reshape(len(books), len(self.relations)),
            regressions=self.regressions,
        )
        searched = np.flatnonzero(long).tolist()
        return constants, {at: DeviceArrays(knots=books[at].knots, first=np.array([firsts[at]])) for at in searched}

    @classmethod
    def learn(
        cls, columns: Sequence[Column], nodes: Sequence[Node], relations: Sequence[Relation], known: Frame, fit: Frame
    ) -> "Encoder":
        """Values are counted on all `known` rows; the regressions see the `fit` rows alone."""
        codebooks = [
            number_codebook(snapped(node.read(known)[0], columns[node.column].step)[0])
            if _ordered(node, columns)
            else category_codebook(columns[node.column].counts)
            for node in nodes
        ]
        encoder = cls(columns, nodes, codebooks, relations, np.zeros((2, len(nodes), len(nodes) + 1)))
        features = encoder.encode(fit.sample(30_000)).features
        regressions = np.array([_regression(features[:, at].astype(float)) for at in (SCORE, SIZE)])
        return cls(columns, nodes, codebooks, relations, regressions)

    @cached_property
    def partial_correlations(self) -> np.ndarray:
        """[node, node]: how two nodes' ranks go together, given all the others; 0 on the diagonal."""
        weights = self.regressions[0, :, :-1]
        return np.eye(len(weights)) - weights / np.diag(weights)

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {
            f"codebook.{at}.{part}": getattr(book, part) for at, book in enumerate(self.codebooks) for part in _PARTS
        }
        return parts | {"regressions": self.regressions}

    @classmethod
    def restore(
        cls,
        columns: Sequence[Column],
        nodes: Sequence[Node],
        relations: Sequence[Relation],
        arrays: dict[str, np.ndarray],
    ) -> "Encoder":
        codebooks = [Codebook(*(arrays[f"codebook.{at}.{part}"] for part in _PARTS)) for at in range(len(nodes))]
        return cls(columns, nodes, codebooks, relations, arrays["regressions"])

    def encode(self, frame: Frame, trained_on: bool = False) -> Encoded:
        """With `trained_on`, a value's own row does not count towards its familiarity."""
        xp, own = library_of(frame.values), self._constants.beside(frame.values)
        values, states = frame.values[own.columns], frame.states[own.columns]
        for at in self._derived:
            values[at], states[at] = self.nodes[at].read(frame)
        present = states == CellState.OK
        steps = xp.where(present, values, own.stand_in) * own.per_unit
        whole = steps.round()
        values = whole / own.per_unit
        places = as_type(xp.minimum((whole - own.lowest).clip(min=0), own.span), "int64") + own.grid_start
        slots = as_type(own.grid[places], "int64")
        for at, constants in self._searched.items():
            book = constants.beside(values)
            slots[at] = book.first + slots_of(book.knots, values[at])

        features = xp.empty((len(self.nodes), len(FEATURES), len(frame)), dtype=xp.float32, device=values.device)
        measured = as_type(present & own.ordered, "float32")
        sizes = as_type((xp.arcsinh(values / own.unit) - own.mean) / own.spread, "float32")
        beyond = xp.log1p(8 * abs(sizes - xp.minimum(xp.maximum(sizes, own.low), own.high)))
        sizes = xp.minimum(xp.maximum(sizes, own.far_low), own.far_high) * measured
        features[:, SCORE] = scores = own.scores[slots] * measured
        features[:, SIZE] = xp.arcsinh(sizes)
        features[:, FAMILIARITY] = own.familiarity[int(trained_on)][slots] * present
        features[:, BEYOND] = beyond.clip(max=5) * measured
        features[:, OFF_GRID] = ((abs(steps - whole) > 1e-3) & own.rounded) * measured

        status = statuses(self.relations, frame.values)
        features[:, BROKEN] = xp.sqrt(own.membership @ as_type(status < 0, "float32"))
        features[:, HELD] = xp.sqrt(own.membership @ as_type(status > 0, "float32"))
        for at, source, regression in zip(RESIDUALS[::2], (scores, sizes), own.regressions):
            misses = as_type(regression[:, :-1] @ as_type(source, "float64") + regression[:, -1:], "float32") * present
            features[:, at + 1] = logs = xp.log1p(abs(misses))
            features[:, at] = xp.copysign(logs, misses)
        return Encoded(xp.where(present, own.tokens[slots], states), features, status)


def snapped(values: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Values on their column's grid, which rids them of float noise, and which of them were truly off it."""
    per_unit = round(1 / step)
    steps = values * float(per_unit)
    whole = np.rint(steps)
    return whole / float(per_unit), np.abs(steps - whole) > 1e-3


def _ordered(node: Node, columns: Sequence[Column]) -> bool:
    return node.kind is not NodeKind.VALUE or columns[node.column].role is Role.NUMBER


def _familiarity(book: Codebook, own_rows: int) -> np.ndarray:
    repeats = np.maximum(book.counts - own_rows, 1) ** (np.arange(len(book.counts)) % 2)
    return np.log1p(np.log(repeats)).astype(np.float32)


def _log_scale(book: Codebook, step: float) -> tuple[float, ...]:
    """A signed log scale, on which a wrong unit is a shift and products are sums.

    Its unit, mean and spread; then, as standard scores, the training range and the range that is told apart.
    """
    sizes = np.abs(book.middles[(book.counts > 0) & (book.middles != 0)])
    unit = max(np.quantile(sizes, 0.02) / 2 if len(sizes) else 1, step / 2)
    logs, weights = np.arcsinh(book.middles / unit), book.counts + 1e-9
    mean = np.average(logs, weights=weights)
    spread = max(np.sqrt(np.average((logs - mean) ** 2, weights=weights)), 1e-4)
    low, high = (logs[[0, -1]] - mean) / spread
    return unit, mean, spread, low, high, low - 6, high + 6


def _regression(inputs: np.ndarray) -> np.ndarray:
    """Each row of the result gives one input's miss from its best prediction by the others, in usual misses."""
    trusted = np.ones(inputs.shape[1], bool)
    for _ in range(3):
        mean = inputs[:, trusted].mean(1, keepdims=True)
        centred = inputs - mean
        covariance = centred[:, trusted] @ centred[:, trusted].T / trusted.sum()
        ridge = 1e-4 + np.where(np.diag(covariance) < 0.05, 1, len(inputs) / trusted.sum() * 0.1)
        precision = np.linalg.inv(covariance + np.diag(ridge))
        weights = precision / np.sqrt(np.diag(precision))[:, None]
        worst = np.abs(weights @ centred).max(0, initial=0)
        trusted = worst <= np.quantile(worst, 0.98)
    return np.hstack([weights, -weights @ mean])
