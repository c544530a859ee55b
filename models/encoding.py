"""Turn frames into the networks' inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dqwatch.models.codebook import Codebook, category_codebook, number_codebook
from dqwatch.models.columns import Column, Role, State
from dqwatch.models.frame import Frame
from dqwatch.models.nodes import Kind, Node
from dqwatch.models.relations import Relation, statuses

FEATURES = SCORE, SIZE, FAMILIARITY, BEYOND, OFF_GRID, BROKEN, HELD, *RESIDUALS = range(11)
_PARTS = ("knots", "counts", "tokens")


@dataclass
class Encoded:
    tokens: np.ndarray  # [node, row]
    features: np.ndarray  # [node, feature, row]
    statuses: np.ndarray  # [relation, row]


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
        self._membership = np.array(
            [[node.judged and node.column in relation.members for relation in relations] for node in nodes], np.float32
        ).reshape(len(nodes), len(relations))
        self._scales = [_LogScale(book, step) for book, step in zip(codebooks, self.steps)]
        self._scores = [book.scores.astype(np.float32) for book in codebooks]
        self._familiarity = [[_familiarity(book, own) for book in codebooks] for own in (0, 1)]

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
        encoder.regressions = np.array([_regression(features[:, at].astype(float)) for at in (SCORE, SIZE)])
        return encoder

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
        tokens = np.empty((len(self.nodes), len(frame)), np.int64)
        features = np.zeros((len(self.nodes), len(FEATURES), len(frame)), np.float32)
        for at, (node, book) in enumerate(zip(self.nodes, self.codebooks)):
            values, states = node.read(frame)
            present, own = states == State.OK, features[at]
            if self.ordered[at]:
                values, off_grid = snapped(np.where(present, values, book.knots[0]), self.steps[at])
                slots = book.slots(values)
                own[SCORE], own[OFF_GRID] = self._scores[at][slots], off_grid & self.rounded[at]
                own[SIZE], own[BEYOND] = self._scales[at](values)
            else:
                slots = 2 * np.where(present, values, 0).astype(np.int64) + 1
            own[FAMILIARITY] = self._familiarity[trained_on][at][slots]
            own[:BROKEN] *= present
            tokens[at] = np.where(present, book.tokens[slots], states)

        status = statuses(self.relations, frame.values)
        features[:, BROKEN] = np.sqrt(self._membership @ (status < 0).astype(np.float32))
        features[:, HELD] = np.sqrt(self._membership @ (status > 0).astype(np.float32))
        present = tokens >= len(State)
        for at, source, regression in zip(RESIDUALS[::2], (SCORE, SIZE), self.regressions):
            misses = (regression[:, :-1] @ features[:, source] + regression[:, -1:]).astype(np.float32) * present
            features[:, at + 1] = np.log1p(np.abs(misses))
            features[:, at] = np.copysign(features[:, at + 1], misses)
        features[:, SIZE] = np.arcsinh(features[:, SIZE])
        return Encoded(tokens, features, status)


def snapped(values: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Values on their column's grid, which rids them of float noise, and which of them were truly off it."""
    per_unit = round(1 / step)
    steps = values * float(per_unit)
    whole = np.rint(steps)
    return whole / float(per_unit), np.abs(steps - whole) > 1e-3


def _ordered(node: Node, columns: Sequence[Column]) -> bool:
    return node.kind is not Kind.VALUE or columns[node.column].role is Role.NUMBER


def _familiarity(book: Codebook, own_rows: int) -> np.ndarray:
    repeats = np.maximum(book.counts - own_rows, 1) ** (np.arange(len(book.counts)) % 2)
    return np.log1p(np.log(repeats)).astype(np.float32)


class _LogScale:
    """Values on a signed log scale, in which a wrong unit is a shift and products are sums."""

    def __init__(self, book: Codebook, step: float) -> None:
        sizes = np.abs(book.middles[(book.counts > 0) & (book.middles != 0)])
        self.unit = max(np.quantile(sizes, 0.02) / 2 if len(sizes) else 1, step / 2)
        logs, weights = np.arcsinh(book.middles / self.unit), book.counts + 1e-9
        self.mean = np.average(logs, weights=weights)
        self.spread = max(np.sqrt(np.average((logs - self.mean) ** 2, weights=weights)), 1e-4)
        self.low, self.high = (logs[[0, -1]] - self.mean) / self.spread

    def __call__(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Standard scores, and how far outside the training range each is."""
        sizes = ((np.arcsinh(values / self.unit) - self.mean) / self.spread).astype(np.float32)
        inside = sizes.clip(np.float32(self.low), np.float32(self.high))
        beyond = np.log1p(8 * np.abs(sizes - inside))
        return sizes.clip(np.float32(self.low - 6), np.float32(self.high + 6)), np.minimum(beyond, 5)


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
