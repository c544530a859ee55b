"""Score each cell and row, in stages: rules and the screen see every row, then DQuaG and CDC ever fewer."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dqwatch.models.data.backend import Array, DeviceArrays, as_type, library_of, to_device, to_host
from dqwatch.models.data.columns import CellState
from dqwatch.models.data.frame import Frame
from dqwatch.models.features.encoding import BROKEN, Encoded, Encoder
from dqwatch.models.nn.cdc import CDC, CDC_INPUTS
from dqwatch.models.nn.dquag import DQuaG
from dqwatch.models.nn.prefilter import Prefilter
from dqwatch.models.nn.tiling import run_tiled, tiled
from dqwatch.models.profiling.relations import DatePart, FunctionalDependency

# Scores are log odds that a cell or row is wrong, in a stream where one row in ten is.
CLEARED = -20.0
# Even where the false-flag rate leaves room, a row is flagged only if it is likelier wrong than right.
LEAST_THRESHOLD = 0.5
_TRAINING_ODDS = 2.2  # DQuaG learns on rows of which half are spoilt
_SUSPECT = -1.5
_DOUBTED = -0.5
_CDC_WEIGHT = 0.3
_RULE_SCORES = {CellState.INVALID: 60, CellState.NULL: 50, CellState.ODD: 40, CellState.NEAR: 35, CellState.NEW: 30}
_OUT_OF_RANGE = 45.0
BY_RULE = 25.0  # no network's score comes near this
NO_CLEAN_ROW = 37.0  # a new value may be clean, even one like an old one, but a row that breaks any other rule is not
_NETWORK_LIMIT = 15.0
_TILE_CELLS = 5000
_CELLS_AT_ONCE = 1_200_000
_CHANCES_AT_ONCE = 3_000_000

Chances = list[np.ndarray]  # for each node [token, row]: CDC's log chances


@dataclass
class Scores:
    suspects: np.ndarray  # the rows that this is about
    rows: np.ndarray  # [suspect]
    cells: np.ndarray  # [column, suspect]
    statuses: np.ndarray  # [relation, suspect]
    chances: Chances  # given the cells that are not in doubt


class Cascade:
    def __init__(
        self, encoder: Encoder, dquag: DQuaG, cdc: CDC, device: torch.device, prefilter: Prefilter | None = None
    ) -> None:
        self.encoder, self.device = encoder, device
        self.dquag, self.cdc = dquag.to(device).eval(), cdc.to(device).eval()
        self.prefilter = prefilter and prefilter.to(device).eval()
        self.on_device = device.type != "cpu"  # whether rows are encoded there too
        # On the CPU, a tile's activations stay in cache, and a batch with few suspects pays for little padding.
        fitting = int(np.clip(_TILE_CELLS // len(encoder.nodes) // 64, 1, 4)) * 64
        self._tile, self._prefilter_tile = (2048, 16_384) if self.on_device else (min(fitting, 128), 2 * fitting)
        self._block = 65_536 if self.on_device else 2048
        self.rows_at_once = 65_536 if self.on_device else min(_CELLS_AT_ONCE // len(encoder.columns), 16_384)
        self.suspects_at_once = max(_CHANCES_AT_ONCE // sum(cdc.sizes), 256)
        self._judged = np.array([at for at, node in enumerate(encoder.nodes) if node.judged], int)
        self._judged_columns = np.array([encoder.nodes[at].column for at in self._judged], int)
        rules = np.full((len(encoder.columns), CellState.COUNT), CLEARED, np.float32)
        for at, column in enumerate(encoder.columns):
            allowed = {CellState.NEW} if column.open else set()
            for state in _RULE_SCORES.keys() - allowed - (set() if column.required else {CellState.NULL}):
                rules[at, state] = _RULE_SCORES[state]
        self._rules = DeviceArrays(scores=rules.ravel(), starts=np.arange(len(rules))[:, None] * CellState.COUNT)
        # How a wrong cell's token is distributed: like the column itself, or anyhow.
        self._wrong_chances = np.zeros((len(encoder.nodes), max(cdc.sizes)), np.float32)
        for at, book in enumerate(encoder.codebooks):
            shares = book.token_counts / max(book.token_counts.sum(), 1)
            self._wrong_chances[at, : book.size] = np.log(0.5 * shares + 0.5 / book.size)
        self._cell_prior = np.log(0.25 / max(len(self._judged), 1))

    def row_scores(self, frame: Frame, trained_on: bool = False) -> np.ndarray:
        found = np.full(len(frame), CLEARED, np.float32)
        for scores in self.scores(frame, trained_on):
            found[scores.suspects] = scores.rows
        return found

    def scores(self, frame: Frame, trained_on: bool = False) -> Iterator[Scores]:
        """Of the rows that DQuaG cannot clear, in parts of bounded size."""
        passed, encoded, by_rule, _ = self._prefiltered(frame, trained_on)
        cells, rows = self.dquag_odds(encoded)
        suspected = np.flatnonzero((rows > _SUSPECT) | (by_rule.max(0) > CLEARED))
        for start in range(0, len(suspected), self.suspects_at_once):
            at = suspected[start : start + self.suspects_at_once]
            yield self._blend(frame, passed[at], encoded.take(at), by_rule[:, at], cells[:, at], rows[at])

    def _blend(
        self, frame: Frame, suspects: Array, encoded: Encoded, by_rule: Array, cells: Array, rows: Array
    ) -> Scores:
        # Given that its row is wrong, a cell's odds do not depend on how many rows are.
        cells = cells - _TRAINING_ODDS * (1 - np.exp(-np.logaddexp(0, -rows)))

        tokens, inputs = encoded.tokens, encoded.features[:, :CDC_INPUTS]
        doubted = cells > _DOUBTED
        doubted[self._judged] |= by_rule[self._judged_columns] > CLEARED
        chances = self.predict(np.where(doubted, CellState.MASKED, tokens), inputs * ~doubted[:, None])
        surprise = np.take_along_axis(self._wrong_chances, tokens, 1) - chances_of(chances, tokens)
        blended = (1 - _CDC_WEIGHT) * cells + _CDC_WEIGHT * (surprise + self._cell_prior)
        blended[(tokens == CellState.NEW) | (tokens == CellState.MASKED)] = CLEARED
        # The networks never learned from rows with a value withheld, so there they need a broken relation as well.
        withheld = (frame.states[:, suspects][self._judged_columns] == CellState.MASKED).any(0)
        blended[withheld & (encoded.features[:, BROKEN] == 0)] = CLEARED

        scores = np.full_like(by_rule, CLEARED)
        scores[self._judged_columns] = _NETWORK_LIMIT * np.tanh(blended[self._judged] / _NETWORK_LIMIT)
        shift = blended[self._judged].max(0, initial=CLEARED) - cells[self._judged].max(0, initial=CLEARED)
        row_scores = np.maximum(_NETWORK_LIMIT * np.tanh((rows + shift) / _NETWORK_LIMIT), by_rule.max(0))
        return Scores(suspects, row_scores, np.maximum(scores, by_rule), encoded.statuses, chances)

    def second_look(self, frame: Frame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows that the screen does not clear; and of all, cell scores without CDC and the relations' statuses."""
        passed, encoded, by_rule, statuses = self._prefiltered(frame)
        cells = np.where(encoded.tokens == CellState.NEW, CLEARED, self.dquag_odds(encoded)[0] - _TRAINING_ODDS)
        by_rule[self._judged_columns] = np.maximum(by_rule[self._judged_columns], cells[self._judged])
        scores = np.full(frame.states.shape, CLEARED, np.float32)
        scores[:, passed] = by_rule
        return passed, scores, statuses

    def _prefiltered(self, frame: Frame, trained_on: bool = False) -> tuple[np.ndarray, Encoded, Array, Array]:
        """The rows that need a closer look, with their encoding and scores by rule; and all rows' statuses."""
        parts = []
        for index, block in enumerate(frame.batches(self._block) if len(frame) else [frame]):
            if self.on_device:
                block = Frame(to_device(block.values, self.device), to_device(block.states, self.device))
            unclear, encoded, by_rule = self.first_look(block, trained_on)
            rows = np.flatnonzero(to_host(unclear))
            kept = (array[..., rows] for array in (encoded.tokens, encoded.features, by_rule))
            parts.append([rows + index * self._block, *map(to_host, (*kept, encoded.statuses))])
        passed, tokens, features, by_rule, statuses = (np.concatenate(own, -1) for own in zip(*parts))
        return passed, Encoded(tokens, features, statuses[:, passed]), by_rule, statuses

    def first_look(self, frame: Frame, trained_on: bool = False) -> tuple[Array, Encoded, Array]:
        """All the work that every row costs. On a GPU it never waits for a result."""
        encoded = self.encoder.encode(frame, trained_on)
        by_rule = self._apply_rules(frame, encoded)
        unclear = library_of(by_rule).amax(by_rule, 0) > (CLEARED if self.prefilter else -np.inf)
        if self.prefilter:
            (scores,) = tiled(self.prefilter, self.device, self._prefilter_tile, encoded.tokens, encoded.features)
            unclear = torch.as_tensor(unclear) | (scores > self.prefilter.bar)
        return unclear, encoded, by_rule

    def _apply_rules(self, frame: Frame, encoded: Encoded) -> Array:
        xp, rules = library_of(frame.values), self._rules.beside(frame.values)
        scores = rules.scores[as_type(frame.states, "int64") + rules.starts]
        for at, column in enumerate(self.encoder.columns):
            if column.low is not None:
                outside = (frame.values[at] < column.low) | (frame.values[at] > column.high)
                scores[at] = xp.where(outside, _OUT_OF_RANGE, scores[at])
        for relation, status in zip(self.encoder.relations, encoded.statuses):
            if isinstance(relation, DatePart):
                broken = (status < 0) & (scores[relation.sources[0]] == CLEARED)
            elif isinstance(
                relation, FunctionalDependency
            ):  # even an open column may not take a new value for a known key
                broken = (status < 0) & (frame.states[relation.target] == CellState.NEW)
            else:
                continue
            own = scores[relation.target]
            scores[relation.target] = xp.where(broken, own.clip(min=BY_RULE + 1), own)
        return scores

    def dquag_odds(self, encoded: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """Of cells [node, row] as in training, and of rows as in a stream."""
        if not encoded.tokens.size:
            return np.empty(encoded.tokens.shape, np.float32), np.empty(0, np.float32)
        cells, rows = run_tiled(self.dquag, self.device, self._tile, encoded.tokens, encoded.features)
        return cells, rows - _TRAINING_ODDS

    def predict(self, tokens: np.ndarray, inputs: np.ndarray) -> Chances:
        def heads(*batch: Tensor) -> tuple[Tensor, ...]:
            return tuple(chances for _, chances in self.cdc.predictions(self.cdc.contexts(*batch)))

        groups = zip(self.cdc.groups, run_tiled(heads, self.device, max(self._tile // 2, 64), tokens, inputs))
        by_node = {node: chances for nodes, own in groups for node, chances in zip(nodes, own)}
        return [by_node[node][:size] for node, size in enumerate(self.cdc.sizes)]

    def restorations(self, frame: Frame) -> np.ndarray:
        """[node, token, row]: the repair decoder's log chances of what each cell held, were it spoilt."""
        encoded = self.encoder.encode(frame)

        def decode(tokens: Tensor, features: Tensor) -> tuple[Tensor]:
            return (self.dquag.repair(self.dquag.encode(tokens, features)).log_softmax(1),)

        return run_tiled(decode, self.device, max(self._tile // 4, 32), encoded.tokens, encoded.features)[0]


def chances_of(chances: Chances, tokens: np.ndarray) -> np.ndarray:
    """[node, row]: the log chances of these very tokens."""
    rows = np.arange(tokens.shape[1])
    return np.array([own[held, rows] for own, held in zip(chances, tokens)])
