"""The arithmetic of the cascade's stages, written once for NumPy on the CPU and for PyTorch on a GPU.

No stage looks at a value to decide what to do next, so on a GPU none waits for the device.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dqwatch.models.constants import CascadeConstants
from dqwatch.models.data.backend import Array, DeviceArrays, as_type, library_of
from dqwatch.models.data.columns import CellState
from dqwatch.models.data.frame import Frame
from dqwatch.models.detection.rules import Rules
from dqwatch.models.features.encoding import BROKEN, Encoded, Encoder
from dqwatch.models.nn.cdc import CDC_INPUTS

Run = Callable[[Array, Array], Sequence[Array]]  # a network, from tokens and features to its outputs


@dataclass
class Scores:
    """The scores of the rows that both DQuaG and CDC have looked at."""

    suspects: np.ndarray  # the rows that this is about
    rows: np.ndarray  # [suspect]
    cells: np.ndarray  # [column, suspect]
    statuses: np.ndarray  # [relation, suspect]
    chances: np.ndarray  # [token, suspect]: CDC's `token_chances`, given the cells that are not in doubt


class Stages:
    """The rules, and the three networks as one device runs them. Without a prefilter, every row is in doubt."""

    def __init__(
        self, encoder: Encoder, constants: CascadeConstants, dquag: Run, cdc: Run, prefilter: Run | None
    ) -> None:
        """`cdc` gives `CDC.token_chances`, and `prefilter` gives `Prefilter.margins`."""
        self._encoder = encoder
        self._constants = constants
        self._dquag = dquag
        self._cdc = cdc
        self._prefilter = prefilter
        self._rules = Rules(encoder.columns, encoder.relations, constants)
        judged = np.array([at for at, node in enumerate(encoder.nodes) if node.judged], int)
        # How a wrong cell's token is distributed: like the column itself, or anyhow.
        noise = constants.noise_share
        wrong_chances = [
            np.log((1 - noise) * (book.token_counts / max(book.token_counts.sum(), 1)) + noise / book.size)
            for book in encoder.codebooks
        ]
        self._tables = DeviceArrays(
            judged=judged,
            judged_columns=np.array([encoder.nodes[at].column for at in judged], int),
            is_judged=np.array([node.judged for node in encoder.nodes])[:, None],
            starts=encoder.joined.first_tokens[:, None],
            wrong_chances=np.concatenate(wrong_chances).astype(np.float32),
        )
        self._cell_prior = float(np.log(constants.wrong_cells / max(len(judged), 1)))

    def first_look(self, frame: Frame, trained_on: bool = False) -> tuple[Array, Encoded, Array]:
        """All the work that every row costs: a mask of those in doubt, their encoding, and the scores by rule."""
        encoded = self._encoder.encode(frame, trained_on)
        by_rule = self._rules.scores(frame, encoded.statuses)
        unclear = library_of(by_rule).amax(by_rule, 0) > (self._constants.cleared if self._prefilter else -np.inf)
        if self._prefilter:
            unclear |= self._prefilter(encoded.tokens, encoded.features)[0] > 0
        return unclear, encoded, by_rule

    def closer_look(self, encoded: Encoded, by_rule: Array) -> tuple[Array, Array, Array]:
        """A mask of the rows that DQuaG cannot clear, and its log odds of cells [node, row] and of rows.

        The odds of cells are as in training, and those of rows as in a stream.
        """
        constants = self._constants
        cells, rows = self._dquag(encoded.tokens, encoded.features)
        rows = rows - constants.training_odds
        return (rows > constants.suspect_row) | (library_of(rows).amax(by_rule, 0) > constants.cleared), cells, rows

    def blend(
        self, encoded: Encoded, states: Array, by_rule: Array, cells: Array, rows: Array
    ) -> tuple[Array, Array, Array]:
        """Weigh DQuaG's odds with CDC's. It gives the scores of rows and of cells, and CDC's `token_chances`."""
        xp = library_of(rows)
        own = self._tables.beside(rows)
        constants = self._constants
        cleared = constants.cleared
        # Given that its row is wrong, a cell's odds do not depend on how many rows are.
        cells = cells - constants.training_odds * (1 - xp.exp(-xp.logaddexp(xp.zeros_like(rows), -rows)))

        tokens = encoded.tokens
        doubted = cells > constants.doubted_cell
        doubted[own.judged] |= by_rule[own.judged_columns] > cleared
        inputs = encoded.features[:, :CDC_INPUTS] * ~doubted[:, None]
        (chances,) = self._cdc(xp.where(doubted, CellState.MASKED, tokens), inputs)
        surprise = as_type(own.wrong_chances[own.starts + tokens] - self.chances_of(chances, tokens), "float64")
        blended = (1 - constants.cdc_weight) * cells + constants.cdc_weight * (surprise + self._cell_prior)
        unjudged = ~own.is_judged | (tokens == CellState.NEW) | (tokens == CellState.MASKED)
        # The networks never learned from rows with a value withheld, so there they need a broken relation as well.
        withheld = (states[own.judged_columns] == CellState.MASKED).any(0)
        blended = xp.where(unjudged | (withheld & (encoded.features[:, BROKEN] == 0)), cleared, blended)

        scores = xp.full_like(by_rule, cleared)
        scores[own.judged_columns] = as_type(self._squashed(blended[own.judged]), "float32")
        before, after = (xp.amax(xp.where(own.is_judged, x, cleared), 0).clip(min=cleared) for x in (cells, blended))
        row_scores = xp.maximum(self._squashed(rows + (after - before)), xp.amax(by_rule, 0))
        return row_scores, xp.maximum(scores, by_rule), chances

    def _squashed(self, odds: Array) -> Array:
        return self._constants.network_limit * library_of(odds).tanh(odds / self._constants.network_limit)

    def without_cdc(self, tokens: np.ndarray, by_rule: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """[column, row]: the scores of cells by the rules and DQuaG alone."""
        own = self._tables.beside(cells)
        odds = np.where(tokens == CellState.NEW, self._constants.cleared, cells - self._constants.training_odds)
        scores = by_rule.copy()
        scores[own.judged_columns] = np.maximum(by_rule[own.judged_columns], odds[own.judged])
        return scores

    def chances_of(self, chances: Array, tokens: Array) -> Array:
        """[node, row]: the log chances of these very tokens, from CDC's `token_chances`."""
        rows = library_of(tokens).arange(tokens.shape[1], device=tokens.device)
        return chances[self._tables.beside(tokens).starts + tokens, rows]
