"""What the rest of a row says that one of its cells should hold."""

import numpy as np

from dqwatch.models.features.codebook import FIRST_VALUE_TOKEN
from dqwatch.models.features.encoding import Encoder, snapped

TINY = 1e-300  # keeps logs and quotients finite
# The log chance of more digits than the column has, in a clean cell and in a wrong one.
_OFF_GRID, _WRONG_OFF_GRID = -12.0, -5.0


class Likelihood:
    """CDC's predictions for some rows, taken down from tokens to single values."""

    def __init__(self, encoder: Encoder, chances: list[np.ndarray], places: np.ndarray) -> None:
        """`places` says where in `chances` each row is."""
        self.encoder, self.chances, self.places = encoder, chances, places

    def of_number(self, node: int, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The log chance that a clean cell holds exactly these values."""
        book, step = self.encoder.codebooks[node], self.encoder.steps[node]
        known = np.isfinite(values)
        values, off_grid = snapped(np.where(known, values, 0), step)
        slots = book.slots(values)
        chance = self.chances[node][book.tokens[slots], self.places[rows]] + book.log_share(values, slots, step)
        return np.where(known, chance + _OFF_GRID * self.encoder.rounded[node] * off_grid, -np.inf)

    def of_wrong_number(self, node: int, values: np.ndarray) -> np.ndarray:
        """The log chance of these values in a cell spoilt anyhow: another row's value, or noise."""
        book, step = self.encoder.codebooks[node], self.encoder.steps[node]
        values, off_grid = snapped(np.nan_to_num(values), step)
        off_grid &= self.encoder.rounded[node]
        slots, centre, spread = book.slots(values), book.centre, 3 * book.spread + step
        share = (book.token_counts[book.tokens[slots]] + 0.02) / (book.counts.sum() + 1)
        noise = np.log(step / np.pi / spread) - np.log1p(((values - centre) / spread) ** 2)
        return (
            np.logaddexp(np.log(share) + book.log_share(values, slots, step), noise) - 0.7 + _WRONG_OFF_GRID * off_grid
        )

    def is_familiar(self, node: int, value: float) -> bool:
        book = self.encoder.codebooks[node]
        slot = book.slots(np.array(value))
        return bool(slot % 2 and book.counts[slot] >= 3)

    def of_category(self, node: int, code: int, row: int) -> float:
        book = self.encoder.codebooks[node]
        token = book.tokens[2 * code + 1]
        return float(
            self.chances[node][token, self.places[row]] + np.log(book.counts[2 * code + 1] / book.token_counts[token])
        )

    def _over_values(self, node: int, rows: np.ndarray, hints: np.ndarray | None = None) -> np.ndarray:
        book = self.encoder.codebooks[node]
        logs = self.chances[node][:, self.places[rows]].astype(float)
        logs = logs if hints is None else (logs + hints[: book.size]) / 2
        weights = np.exp(logs - logs.max(0)) * (book.token_counts[:, None] > 0) + TINY
        weights[:FIRST_VALUE_TOKEN] = 0
        return weights / weights.sum(0)

    def guess(self, node: int, rows: np.ndarray, hints: np.ndarray) -> np.ndarray:
        """The likeliest value where one stands out, else the median. `hints` come from the repair decoder."""
        book, weights = self.encoder.codebooks[node], self._over_values(node, rows, hints)
        likeliest = weights.argmax(0)
        if not self.encoder.ordered[node]:
            return book.typical[likeliest]
        order = np.argsort(book.typical, kind="stable")
        median = order[(weights[order].cumsum(0) < 0.5).sum(0)]
        chosen = np.where(weights.max(0) > 0.2, likeliest, median)
        return snapped(book.typical[chosen], self.encoder.steps[node])[0]

    def magnitude(self, node: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and spread of the log of a number's size, zero aside."""
        book, step = self.encoder.codebooks[node], self.encoder.steps[node]
        sizes = np.maximum(np.abs(book.typical), step)[:, None]
        weights = self._over_values(node, rows) * (book.typical != 0)[:, None] + TINY
        weights /= weights.sum(0)
        mean = (weights * np.log(sizes)).sum(0)
        # A count of 1 is anything up to 2, for all that its digits say.
        return mean, np.sqrt((weights * ((np.log(sizes) - mean) ** 2 + (step / sizes) ** 2)).sum(0))
