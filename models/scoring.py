"""Score each cell and row: plain rules and DQuaG see every row, and CDC those that they cannot clear."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dqwatch.models.cdc import CDC, INPUTS
from dqwatch.models.columns import State
from dqwatch.models.dquag import DQuaG
from dqwatch.models.encoding import BROKEN, Encoded, Encoder
from dqwatch.models.frame import Frame
from dqwatch.models.networks import run_tiled
from dqwatch.models.relations import DatePart, Lookup

# Scores are log odds that a cell or row is wrong, in a stream where one row in ten is.
CLEARED = -20.0
_TRAINING_ODDS = 2.2  # DQuaG learns on rows of which half are spoilt
_SUSPECT = -1.5
_DOUBTED = -0.5
_CDC_WEIGHT = 0.3
_RULE_SCORES = {State.INVALID: 60, State.NULL: 50, State.ODD: 40, State.NEAR: 35, State.NEW: 30}
BY_RULE = 25.0  # no network's score comes near this
NO_CLEAN_ROW = 32.0  # a new value may be clean, but a row that breaks any other rule is not
_NETWORK_LIMIT = 15.0
_TILE_CELLS = 5000  # keeps a tile's activations in a core's cache


@dataclass
class Scores:
    rows: np.ndarray  # [row]
    suspects: np.ndarray  # the rows that the rest is about
    cells: np.ndarray  # [column, suspect]
    statuses: np.ndarray  # [relation, suspect]
    chances: np.ndarray  # [node, token, suspect]: CDC's log chances, given the cells that are not in doubt


class Scorer:
    def __init__(self, encoder: Encoder, dquag: DQuaG, cdc: CDC, device: torch.device) -> None:
        self.encoder, self.device = encoder, device
        self.dquag, self.cdc = dquag.to(device).eval(), cdc.to(device).eval()
        self.tile = 4096 if device.type == "cuda" else int(np.clip(_TILE_CELLS // len(encoder.nodes) // 64, 1, 8)) * 64
        self._small_tile = 512 if device.type == "cuda" else 32
        self._judged = np.array([at for at, node in enumerate(encoder.nodes) if node.judged], int)
        self._judged_columns = np.array([encoder.nodes[at].column for at in self._judged], int)
        self._rules = np.full((len(encoder.columns), len(State)), CLEARED, np.float32)
        for at, column in enumerate(encoder.columns):
            allowed = {State.NEW} if column.open else set()
            for state in _RULE_SCORES.keys() - allowed - (set() if column.required else {State.NULL}):
                self._rules[at, state] = _RULE_SCORES[state]
        # How a wrong cell's token is distributed: like the column itself, or anyhow.
        self._wrong_chances = np.zeros((len(encoder.nodes), max(cdc.sizes)), np.float32)
        for at, book in enumerate(encoder.codebooks):
            shares = book.token_counts / max(book.token_counts.sum(), 1)
            self._wrong_chances[at, : book.size] = np.log(0.5 * shares + 0.5 / book.size)
        self._cell_prior = np.log(0.25 / max(len(self._judged), 1))

    @property
    def rows_at_once(self) -> int:
        """The batch size that keeps `Scores.chances` within about 200 MB when every row is a suspect."""
        return max(256, min(16_384, 50_000_000 // self._wrong_chances.size))

    def score(self, frame: Frame, trained_on: bool = False) -> Scores:
        encoded = self.encoder.encode(frame, trained_on)
        by_rule = self._apply_rules(frame, encoded)
        cells, rows = run_tiled(self.dquag, self.device, self.tile, encoded.tokens, encoded.features)
        suspects = np.flatnonzero((rows - _TRAINING_ODDS > _SUSPECT) | (by_rule.max(0) > CLEARED))
        cells, rows, by_rule = cells[:, suspects], rows[suspects] - _TRAINING_ODDS, by_rule[:, suspects]
        # Given that its row is wrong, a cell's odds do not depend on how many rows are.
        cells = cells - _TRAINING_ODDS * (1 - np.exp(-np.logaddexp(0, -rows)))

        tokens, inputs = encoded.tokens[:, suspects], encoded.features[:, :INPUTS, suspects]
        doubted = cells > _DOUBTED
        doubted[self._judged] |= by_rule[self._judged_columns] > CLEARED
        chances = self.predict(np.where(doubted, State.MASKED, tokens), inputs * ~doubted[:, None])
        surprise = np.take_along_axis(self._wrong_chances, tokens, 1) - np.take_along_axis(
            chances, tokens[:, None], 1
        ).squeeze(1)
        blended = (1 - _CDC_WEIGHT) * cells + _CDC_WEIGHT * (surprise + self._cell_prior)
        blended = np.where(tokens == State.NEW, CLEARED, np.where(tokens == State.MASKED, CLEARED, blended))
        # The networks never learned from rows with a value withheld, so there they need a broken relation as well.
        withheld = (frame.states[:, suspects][self._judged_columns] == State.MASKED).any(0)
        blended[withheld & (encoded.features[:, BROKEN, suspects] == 0)] = CLEARED

        scores = np.full_like(by_rule, CLEARED)
        scores[self._judged_columns] = _NETWORK_LIMIT * np.tanh(blended[self._judged] / _NETWORK_LIMIT)
        shift = blended[self._judged].max(0, initial=CLEARED) - cells[self._judged].max(0, initial=CLEARED)
        row_scores = np.full(len(frame), CLEARED, np.float32)
        row_scores[suspects] = np.maximum(_NETWORK_LIMIT * np.tanh((rows + shift) / _NETWORK_LIMIT), by_rule.max(0))
        return Scores(row_scores, suspects, np.maximum(scores, by_rule), encoded.statuses[:, suspects], chances)

    def second_look(self, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """For a few rows: cell scores [column, row] without CDC, and the relations' statuses."""
        encoded = self.encoder.encode(frame)
        scores = self._apply_rules(frame, encoded)
        cells, _ = run_tiled(self.dquag, self.device, self._small_tile, encoded.tokens, encoded.features)
        cells = np.where(encoded.tokens == State.NEW, CLEARED, cells - _TRAINING_ODDS)
        scores[self._judged_columns] = np.maximum(scores[self._judged_columns], cells[self._judged])
        return scores, encoded.statuses

    def restorations(self, frame: Frame) -> np.ndarray:
        """[node, token, row]: the repair decoder's log chances of what each cell held, were it spoilt."""
        encoded = self.encoder.encode(frame)

        def decode(tokens: Tensor, features: Tensor) -> tuple[Tensor]:
            return (self.dquag.repair(self.dquag.encode(tokens, features)).log_softmax(1),)

        return run_tiled(decode, self.device, self._small_tile, encoded.tokens, encoded.features)[0]

    def _apply_rules(self, frame: Frame, encoded: Encoded) -> np.ndarray:
        scores = np.empty(frame.states.shape, np.float32)
        for at, column in enumerate(self.encoder.columns):
            self._rules[at].take(frame.states[at], out=scores[at], mode="clip")
            if column.low is not None:
                scores[at, (frame.values[at] < column.low) | (frame.values[at] > column.high)] = 45
        for relation, status in zip(self.encoder.relations, encoded.statuses):
            if isinstance(relation, DatePart):
                broken = (status < 0) & (scores[relation.sources[0]] == CLEARED)
            elif isinstance(relation, Lookup):  # even an open column may not take a new value for a known key
                broken = (status < 0) & (frame.states[relation.target] == State.NEW)
            else:
                continue
            scores[relation.target, broken] = np.maximum(scores[relation.target, broken], BY_RULE + 1)
        return scores

    def predict(self, tokens: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """[node, token, row]: CDC's log chances."""
        return run_tiled(lambda *batch: (self.cdc(*batch),), self.device, self._small_tile, tokens, inputs)[0]
