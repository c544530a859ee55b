"""How one node's values become tokens, and what training showed of each value."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from dqwatch.models.data.backend import Array, library_of
from dqwatch.models.data.columns import CellState

FIRST_VALUE_TOKEN = CellState.COUNT  # a cell that is not OK has its state as its token
MAX_TOKENS = 256
_MAX_KNOTS = 2000
_OWN_TOKENS = 180
_LEAST_FOR_OWN_TOKEN = 6
_TAIL = np.array([0.0005, 0.002, 0.005, 0.012])
_BIN_EDGES = np.concatenate([_TAIL, np.linspace(0, 1, 41)[1:-1], 1 - _TAIL[::-1]])


@dataclass(frozen=True)
class Codebook:
    """Sorted knots cut the line into slots: slot 2i + 1 is knot i itself, slot 2i the stretch below it."""

    knots: np.ndarray  # values that repeat in training, and rounded quantiles between them
    counts: np.ndarray  # training rows in each slot
    tokens: np.ndarray  # each slot's token

    @cached_property
    def size(self) -> int:
        return int(self.tokens.max()) + 1

    def slots(self, values: np.ndarray) -> np.ndarray:
        return slots_of(self.knots, values)

    @cached_property
    def scores(self) -> np.ndarray:
        """Each slot's rank as a standard normal score."""
        return ndtri((np.cumsum(self.counts) - self.counts / 2 + 0.5) / (self.counts.sum() + 1))

    @cached_property
    def token_counts(self) -> np.ndarray:
        return np.bincount(self.tokens, self.counts, self.size)

    def token_means(self, of_slots: np.ndarray) -> np.ndarray:
        weights = self.counts + 1e-6
        return np.bincount(self.tokens, weights * of_slots) / np.maximum(np.bincount(self.tokens, weights), 1e-9)

    @cached_property
    def middles(self) -> np.ndarray:
        """A value that stands for each slot."""
        return np.interp(np.arange(len(self.counts)), 2 * np.arange(len(self.knots)) + 1, self.knots)

    @cached_property
    def typical(self) -> np.ndarray:
        """Each token's median value."""
        order = np.argsort(self.tokens, kind="stable")
        halfway = np.cumsum(self.token_counts) - self.token_counts / 2
        at = np.searchsorted(np.cumsum(self.counts[order]), halfway).clip(max=len(order) - 1)
        return self.middles[order[at]]

    @cached_property
    def bounds(self) -> np.ndarray:
        """[2, token]: the least and greatest value of each token, within the training range."""
        slots = np.arange(len(self.tokens))
        bounds = np.stack([np.full(self.size, np.inf), np.full(self.size, -np.inf)])
        np.minimum.at(bounds[0], self.tokens, self.knots.take((slots - 1) // 2, mode="clip"))
        np.maximum.at(bounds[1], self.tokens, self.knots.take(slots // 2, mode="clip"))
        return bounds

    @cached_property
    def centre(self) -> float:
        return float(np.average(self.middles, weights=self.counts + 1e-9))

    @cached_property
    def spread(self) -> float:
        return float(np.sqrt(np.average((self.middles - self.centre) ** 2, weights=self.counts + 1e-9)))

    def log_share(self, values: np.ndarray, slots: np.ndarray, step: float) -> np.ndarray:
        """The log chance of exactly these values, given their tokens."""
        above = self.knots[np.minimum(slots // 2, len(self.knots) - 1)]
        below = self.knots[np.maximum(slots // 2 - 1, 0)]
        beyond = np.abs(values - np.clip(values, self.knots[0], self.knots[-1]))
        span = max(self.knots[-1] - self.knots[0], step)
        tail = (span / 10 + beyond) * (1 + 10 * beyond / span) ** 2
        choices = np.where(slots % 2, 1, np.maximum(np.where(beyond > 0, tail, above - below) / step, 1))
        seen = self.counts[slots] + 0.02
        return np.log(seen / (self.token_counts[self.tokens[slots]] + 0.02) / choices)


def slots_of(knots: Array, values: Array) -> Array:
    at = library_of(values).searchsorted(knots, values)
    return 2 * at + (knots[at.clip(max=len(knots) - 1)] == values)


def category_codebook(counts: tuple[int, ...]) -> Codebook:
    """Codes come commonest first; the rarest share the last token."""
    own = min(sum(count >= _LEAST_FOR_OWN_TOKEN for count in counts), MAX_TOKENS - FIRST_VALUE_TOKEN - 1)
    in_slots = np.zeros(2 * max(len(counts), 1) + 1, np.int64)
    in_slots[1 : 2 * len(counts) : 2] = counts
    tokens = FIRST_VALUE_TOKEN + np.minimum(np.maximum(np.arange(len(in_slots)) - 1, 0) // 2, own)
    return Codebook(np.arange(max(len(counts), 1), dtype=float), in_slots, tokens)


def number_codebook(values: np.ndarray) -> Codebook:
    values = values[np.isfinite(values)]
    distinct, counts = np.unique(values if len(values) else np.zeros(1), return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MAX_KNOTS]
    repeated = distinct[commonest[counts[commonest] > 1]]
    knots = np.union1d(repeated, _rounded_quantiles(values, repeated) if len(values) else distinct)
    in_slots = np.bincount(slots_of(knots, values), minlength=2 * len(knots) + 1)

    # In a column of few values each may be a code, so it gets a token; elsewhere only the very common ones do.
    least = max(_LEAST_FOR_OWN_TOKEN, len(values) / 50 if len(distinct) > 400 else 0)
    at_knots = in_slots * (np.arange(len(in_slots)) % 2)
    own = np.argsort(-at_knots, kind="stable")[:_OWN_TOKENS]
    own = own[at_knots[own] >= least]
    ranks = (np.cumsum(in_slots) - in_slots / 2) / max(len(values), 1)
    groups = np.searchsorted(_BIN_EDGES, ranks) + 1.0
    groups[[0, -1]] = 0, len(_BIN_EDGES) + 2
    groups[own] += (own + 1) / (len(in_slots) + 1)
    return Codebook(knots, in_slots, FIRST_VALUE_TOKEN + np.unique(groups, return_inverse=True)[1])


def _rounded_quantiles(values: np.ndarray, repeated: np.ndarray) -> np.ndarray:
    """Rounded outwards, so that the model does not keep anyone's one-off value."""
    exact = np.quantile(values, np.union1d(np.linspace(0, 1, 201), _BIN_EDGES), method="nearest")
    exact = np.unique(exact)
    if len(exact) < 2:
        return np.where(np.isin(exact, repeated), exact, 0.0)
    grid = 10.0 ** np.floor(np.log10(np.gradient(exact)))
    rounded = np.where(exact < np.median(exact), np.ceil(exact / grid) - 1, np.floor(exact / grid) + 1) * grid
    return rounded[~np.isin(exact, repeated)]
