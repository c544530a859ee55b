"""Turn frames into the networks' inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dqwatch.models.constants import FeatureConstants
from dqwatch.models.data.backend import Array, DeviceArrays, as_type, library_of, take_rows
from dqwatch.models.data.columns import CellState, Column
from dqwatch.models.data.frame import Frame
from dqwatch.models.features.codebook import (
    Codebook,
    JoinedCodebooks,
    Nodes,
    category_codebook,
    number_codebook,
    slots_of,
)
from dqwatch.models.features.nodes import Node, NodeKind
from dqwatch.models.profiling.relations import Relation, membership, statuses
from dqwatch.models.recipe import Role

FEATURES = SCORE, SIZE, FAMILIARITY, BEYOND, OFF_GRID, BROKEN, HELD, *RESIDUALS = range(11)
_PARTS = ("knots", "counts", "tokens")
# These are set by hand.
_LONGEST_GRID = 50_000  # steps in a node's table of slots; a longer one costs more memory than a search costs time
_REGRESSION_ROWS = 30_000
_TRIMMING_ROUNDS = 3  # of fitting the regressions, each without the rows that the last one missed most
_TRUSTED_SHARE = 0.98
_RIDGE_PER_INPUT = 0.1  # over the number of rows, so that a wide and short table is not fitted by chance
_LEAST_VARIANCE = 0.05  # an input below this is nearly constant, and gets a ridge that mutes it
# These only keep the arithmetic sound.
_LEAST_RIDGE = 1e-4
_LEAST_SPREAD = 1e-4
_LEAST_WEIGHT = 1e-9
_GRID_NOISE = 1e-3  # of a step: a value further from its grid than this has more digits than its column
_FURTHEST_GRID = 2**50  # steps from zero, near where floats no longer count in ones


@dataclass
class Encoded:
    """Rows as the networks take them, with whether each relation holds (1), is broken (-1) or is silent (0)."""

    tokens: Array  # [node, row]
    features: Array  # [node, feature, row]
    statuses: Array  # [relation, row]

    def take(self, rows: Array) -> Encoded:
        """A copy of these rows."""
        return Encoded(*(take_rows(array, rows) for array in (self.tokens, self.features, self.statuses)))


class Encoder:
    """Gives each node of a row a token and the `FEATURES`, with NumPy on the CPU or PyTorch on a GPU."""

    def __init__(
        self,
        columns: Sequence[Column],
        nodes: Sequence[Node],
        codebooks: Sequence[Codebook],
        relations: Sequence[Relation],
        regressions: np.ndarray,
        constants: FeatureConstants,
    ) -> None:
        """`regressions` [2, node, node + 1] maps scores, and sizes, to each node's miss from its linear prediction."""
        self.columns = columns
        self.nodes = nodes
        self.codebooks = codebooks
        self.relations = relations
        self.regressions = regressions
        self.constants = constants
        self.sizes = [book.size for book in codebooks]
        self.ordered = np.array([_ordered(node, columns) for node in nodes], bool)
        self.steps = np.array([columns[node.column].step for node in nodes])
        self.rounded = np.array([not columns[node.column].unrounded for node in nodes])
        self.node_of = {node.column: at for at, node in enumerate(nodes) if node.judged}
        self.members = membership(relations, len(columns))
        self._derived = [at for at, node in enumerate(nodes) if node.kind is not NodeKind.VALUE]
        self.joined = JoinedCodebooks(codebooks)
        self._tables, self._searched = self._tabulate()

    def _tabulate(self) -> tuple[DeviceArrays, dict[int, DeviceArrays]]:
        """The nodes' codebooks end to end, so that one operation serves all nodes.

        A value finds its slot in a table of its node's grid. Only where that is too long are the knots searched.
        """
        books = self.codebooks
        per_unit = np.array([float(round(1 / step)) for step in self.steps])
        firsts = np.cumsum([0, *(len(book.counts) for book in books[:-1])])
        lowest = np.floor(np.array([book.knots[0] for book in books]) * per_unit) - 1
        spans = np.ceil(np.array([book.knots[-1] for book in books]) * per_unit) + 1 - lowest
        long = (spans > _LONGEST_GRID) | (np.abs(lowest) > _FURTHEST_GRID)
        spans[long] = 0
        grids = [
            (first + book.slots((low + np.arange(span + 1)) / unit)).astype(np.int32)
            for book, first, low, span, unit in zip(books, firsts, lowest, spans, per_unit)
        ]
        scales = [_log_scale(book, step, self.constants) for book, step in zip(books, self.steps)]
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
        members = [self.members[:, node.column] & node.judged for node in self.nodes]
        tables = DeviceArrays(
            **{name: array[:, None] for name, array in by_node.items()},
            columns=np.array([node.column for node in self.nodes]),
            grid=np.concatenate(grids),
            tokens=self.joined.tokens.astype(np.int64),
            scores=np.concatenate([book.scores for book in books]).astype(np.float32),
            familiarity=np.array([np.concatenate([_familiarity(book, own) for book in books]) for own in (0, 1)]),
            membership=np.array(members, np.float32).reshape(len(books), len(self.relations)),
            regressions=self.regressions,
        )
        searched = np.flatnonzero(long).tolist()
        return tables, {at: DeviceArrays(knots=books[at].knots, first=np.array([firsts[at]])) for at in searched}

    @classmethod
    def learn(
        cls,
        columns: Sequence[Column],
        nodes: Sequence[Node],
        relations: Sequence[Relation],
        known: Frame,
        fit: Frame,
        constants: FeatureConstants,
    ) -> Encoder:
        """Count each node's values on all `known` rows, and fit the regressions on the `fit` rows alone."""
        codebooks = [
            number_codebook(snapped(node.read(known)[0], columns[node.column].step)[0])
            if _ordered(node, columns)
            else category_codebook(columns[node.column].counts)
            for node in nodes
        ]
        encoder = cls(columns, nodes, codebooks, relations, np.zeros((2, len(nodes), len(nodes) + 1)), constants)
        features = encoder.encode(fit.sample(_REGRESSION_ROWS)).features
        regressions = np.array([_regression(features[:, at].astype(float)) for at in (SCORE, SIZE)])
        return cls(columns, nodes, codebooks, relations, regressions, constants)

    def nodes_of(self, columns: np.ndarray) -> np.ndarray:
        """The `node_of` each of these columns."""
        return np.array([self.node_of[column] for column in columns.tolist()], int)

    @cached_property
    def partial_correlations(self) -> np.ndarray:
        """[node, node]: how two nodes' ranks go together, given all the others; 0 on the diagonal."""
        weights = self.regressions[0, :, :-1]
        return np.eye(len(weights)) - weights / np.diag(weights)

    def arrays(self) -> dict[str, np.ndarray]:
        """The codebooks and regressions, as a model file holds them."""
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
        constants: FeatureConstants,
    ) -> Encoder:
        """The encoder whose `arrays` these are."""
        codebooks = [Codebook(*(arrays[f"codebook.{at}.{part}"] for part in _PARTS)) for at in range(len(nodes))]
        return cls(columns, nodes, codebooks, relations, arrays["regressions"], constants)

    def encode(self, frame: Frame, trained_on: bool = False) -> Encoded:
        """The networks' inputs. With `trained_on`, a value's own row does not count towards its familiarity."""
        xp = library_of(frame.values)
        own = self._tables.beside(frame.values)
        values = frame.values[own.columns]
        states = frame.states[own.columns]
        for at in self._derived:
            values[at], states[at] = self.nodes[at].read(frame)
        present = states == CellState.OK
        steps = xp.where(present, values, own.stand_in) * own.per_unit
        whole = steps.round()
        values = whole / own.per_unit
        slots = _on_grid(own.grid, whole - own.lowest, own.span, own.grid_start)
        for at, tables in self._searched.items():
            book = tables.beside(values)
            slots[at] = book.first + slots_of(book.knots, values[at])

        features = xp.empty((len(self.nodes), len(FEATURES), len(frame)), dtype=xp.float32, device=values.device)
        measured = as_type(present & own.ordered, "float32")
        sizes = as_type((xp.arcsinh(values / own.unit) - own.mean) / own.spread, "float32")
        beyond = xp.log1p(self.constants.beyond_gain * abs(sizes - xp.minimum(xp.maximum(sizes, own.low), own.high)))
        sizes = xp.minimum(xp.maximum(sizes, own.far_low), own.far_high) * measured
        features[:, SCORE] = scores = own.scores[slots] * measured
        features[:, SIZE] = xp.arcsinh(sizes)
        features[:, FAMILIARITY] = own.familiarity[int(trained_on)][slots] * present
        features[:, BEYOND] = beyond.clip(max=self.constants.beyond_limit) * measured
        features[:, OFF_GRID] = ((abs(steps - whole) > _GRID_NOISE) & own.rounded) * measured

        status = statuses(self.relations, frame.values)
        features[:, BROKEN] = xp.sqrt(own.membership @ as_type(status < 0, "float32"))
        features[:, HELD] = xp.sqrt(own.membership @ as_type(status > 0, "float32"))
        for at, source, regression in zip(RESIDUALS[::2], (scores, sizes), own.regressions):
            misses = as_type(regression[:, :-1] @ as_type(source, "float64") + regression[:, -1:], "float32") * present
            features[:, at + 1] = logs = xp.log1p(abs(misses))
            features[:, at] = xp.copysign(logs, misses)
        return Encoded(xp.where(present, own.tokens[slots], states), features, status)

    def slots(self, nodes: Nodes, values: np.ndarray) -> np.ndarray:
        """The slots of finite, `snapped` values in the `joined` codebooks."""
        own = self._tables.beside(values)
        places = np.rint(values * own.per_unit[nodes, 0]) - own.lowest[nodes, 0]
        slots = _on_grid(own.grid, places, own.span[nodes, 0], own.grid_start[nodes, 0])
        for at in self._searched.keys() & np.ravel(nodes).tolist() if self._searched else ():
            book = self._searched[at].beside(values)
            here = np.broadcast_to(nodes == at, slots.shape)
            slots[here] = book.first + slots_of(book.knots, values[here])
        return slots


def _on_grid(grid: Array, places: Array, span: Array, start: Array) -> Array:
    """The slots at these places of their nodes' grids, of which each end stands for all that lies beyond it."""
    return as_type(grid[as_type(library_of(places).minimum(places.clip(min=0), span), "int64") + start], "int64")


def snapped(values: np.ndarray, step: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values on their column's grid, which rids them of float noise, and which of them were truly off it."""
    per_unit = np.rint(1 / step)
    steps = values * per_unit
    whole = np.rint(steps)
    return whole / per_unit, np.abs(steps - whole) > _GRID_NOISE


def _ordered(node: Node, columns: Sequence[Column]) -> bool:
    return node.kind is not NodeKind.VALUE or columns[node.column].role is Role.NUMBER


def _familiarity(book: Codebook, own_rows: int) -> np.ndarray:
    repeats = np.maximum(book.counts - own_rows, 1) ** (np.arange(len(book.counts)) % 2)
    return np.log1p(np.log(repeats)).astype(np.float32)


def _log_scale(book: Codebook, step: float, constants: FeatureConstants) -> tuple[float, ...]:
    """A signed log scale, on which a wrong unit is a shift and products are sums.

    Its unit, mean and spread; then, as standard scores, the training range and the range that is told apart.
    """
    sizes = np.abs(book.middles[(book.counts > 0) & (book.middles != 0)])
    unit = max(np.quantile(sizes, constants.unit_quantile) / 2 if len(sizes) else 1, step / 2)
    logs = np.arcsinh(book.middles / unit)
    weights = book.counts + _LEAST_WEIGHT
    mean = np.average(logs, weights=weights)
    spread = max(np.sqrt(np.average((logs - mean) ** 2, weights=weights)), _LEAST_SPREAD)
    low, high = (logs[[0, -1]] - mean) / spread
    return unit, mean, spread, low, high, low - constants.size_margin, high + constants.size_margin


def _regression(inputs: np.ndarray) -> np.ndarray:
    """Each row of the result gives one input's miss from its best prediction by the others, in usual misses."""
    trusted = np.ones(inputs.shape[1], bool)
    for _ in range(_TRIMMING_ROUNDS):
        mean = inputs[:, trusted].mean(1, keepdims=True)
        centred = inputs - mean
        covariance = centred[:, trusted] @ centred[:, trusted].T / trusted.sum()
        ridge = _LEAST_RIDGE + np.where(
            np.diag(covariance) < _LEAST_VARIANCE, 1, len(inputs) / trusted.sum() * _RIDGE_PER_INPUT
        )
        precision = np.linalg.inv(covariance + np.diag(ridge))
        weights = precision / np.sqrt(np.diag(precision))[:, None]
        worst = np.abs(weights @ centred).max(0, initial=0)
        trusted = worst <= np.quantile(worst, _TRUSTED_SHARE)
    return np.hstack([weights, -weights @ mean])
