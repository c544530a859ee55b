"""What the rest of a row says that one of its cells should hold."""

import numpy as np

from dqwatch.models.features.codebook import FIRST_VALUE_TOKEN, Nodes
from dqwatch.models.features.encoding import Encoder, snapped

TINY = 1e-300  # keeps logs and quotients finite
# These are set by hand, and checked on public tables. They weigh repairs, and have no part in any score.
_OFF_GRID = -12.0  # the log chance of more digits than the column has, in a clean cell
_WRONG_OFF_GRID = -5.0  # and in a wrong one
_NOISE_SPREAD = 3  # of the Cauchy distribution that stands for noise, in the column's deviations
_UNSEEN_ROWS = 0.02  # added to each token's count, so that no value is impossible
_LOG_HALF = -0.7  # a spoilt cell is as likely to hold another row's value as noise
_FAMILIAR_ROWS = 3
_STANDS_OUT = 0.2  # the chance from which the likeliest value is a better guess than the median


class Likelihood:
    """CDC's predictions for some rows, taken down from tokens to single values."""

    def __init__(self, encoder: Encoder, chances: np.ndarray) -> None:
        """`chances` [token, row] are CDC's `token_chances`."""
        self.encoder = encoder
        self._chances = chances

    def of_tokens(self, node: int) -> np.ndarray:
        """[token, row]: the log chances of one node's tokens."""
        first = self.encoder.joined.first_tokens[node]
        return self._chances[first : first + self.encoder.sizes[node]]

    def of_number(self, nodes: Nodes, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The log chance that a clean cell holds exactly these values."""
        books = self.encoder.joined
        steps = np.asarray(self.encoder.steps[nodes])
        known = np.isfinite(values)
        values, off_grid = snapped(np.where(known, values, 0), steps)
        slots = self.encoder.slots(nodes, values)
        of_token = self._chances[books.first_tokens[nodes] + books.tokens[slots], rows]
        chance = of_token + books.log_share(nodes, values, slots, steps)
        return np.where(known, chance + _OFF_GRID * self.encoder.rounded[nodes] * off_grid, -np.inf)

    def of_wrong_number(self, nodes: Nodes, values: np.ndarray) -> np.ndarray:
        """The log chance of these values in a cell spoilt anyhow: another row's value, or noise."""
        books = self.encoder.joined
        steps = np.asarray(self.encoder.steps[nodes])
        values, off_grid = snapped(np.where(np.isnan(values), 0, values), steps)
        off_grid &= self.encoder.rounded[nodes]
        slots = self.encoder.slots(nodes, values)
        spreads = _NOISE_SPREAD * books.spreads[nodes] + steps
        share = (books.token_counts[slots] + _UNSEEN_ROWS) / (books.rows[nodes] + 1)
        noise = np.log(steps / np.pi / spreads) - np.log1p(((values - books.centres[nodes]) / spreads) ** 2)
        another_rows = np.log(share) + books.log_share(nodes, values, slots, steps)
        return np.logaddexp(another_rows, noise) + _LOG_HALF + _WRONG_OFF_GRID * off_grid

    def is_familiar(self, node: int, value: float) -> bool:
        """Whether training held this very number several times."""
        book = self.encoder.codebooks[node]
        slot = book.slots(np.array(value))
        return bool(slot % 2 and book.counts[slot] >= _FAMILIAR_ROWS)

    def of_category(self, node: int, code: int, row: int) -> float:
        """The log chance that a clean cell of this row holds the category with this code."""
        book = self.encoder.codebooks[node]
        token = book.tokens[2 * code + 1]
        return float(self.of_tokens(node)[token, row] + np.log(book.counts[2 * code + 1] / book.token_counts[token]))

    def _over_values(self, node: int, rows: np.ndarray, hints: np.ndarray | None = None) -> np.ndarray:
        book = self.encoder.codebooks[node]
        logs = self.of_tokens(node)[:, rows].astype(float)
        logs = logs if hints is None else (logs + hints[: book.size]) / 2
        weights = np.exp(logs - logs.max(0)) * (book.token_counts[:, None] > 0) + TINY
        weights[:FIRST_VALUE_TOKEN] = 0
        return weights / weights.sum(0)

    def guess(self, node: int, rows: np.ndarray, hints: np.ndarray) -> np.ndarray:
        """The likeliest value where one stands out, else the median. `hints` come from the repair decoder."""
        book = self.encoder.codebooks[node]
        weights = self._over_values(node, rows, hints)
        likeliest = weights.argmax(0)
        if not self.encoder.ordered[node]:
            return book.typical[likeliest]
        order = np.argsort(book.typical, kind="stable")
        median = order[(weights[order].cumsum(0) < 0.5).sum(0)]
        chosen = np.where(weights.max(0) > _STANDS_OUT, likeliest, median)
        return snapped(book.typical[chosen], self.encoder.steps[node])[0]

    def magnitude(self, node: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and spread of the log of a number's size, zero aside."""
        book = self.encoder.codebooks[node]
        step = self.encoder.steps[node]
        sizes = np.maximum(np.abs(book.typical), step)[:, None]
        weights = self._over_values(node, rows) * (book.typical != 0)[:, None] + TINY
        weights /= weights.sum(0)
        mean = (weights * np.log(sizes)).sum(0)
        # A count of 1 is anything up to 2, for all that its digits say.
        return mean, np.sqrt((weights * ((np.log(sizes) - mean) ** 2 + (step / sizes) ** 2)).sum(0))
