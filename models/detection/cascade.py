"""Score each cell and row, in stages: rules and the prefilter see every row, then DQuaG and CDC ever fewer."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dqwatch.models.constants import CascadeConstants
from dqwatch.models.data.backend import Array, library_of, to_device, to_host
from dqwatch.models.data.columns import CellState
from dqwatch.models.data.frame import Frame
from dqwatch.models.detection.rules import Rules
from dqwatch.models.features.encoding import BROKEN, Encoded, Encoder
from dqwatch.models.nn.cdc import CDC, CDC_INPUTS
from dqwatch.models.nn.dquag import DQuaG
from dqwatch.models.nn.prefilter import Prefilter
from dqwatch.models.nn.tiling import run_tiled, tiled

# How many rows are worked on at once, set by hand. On the CPU a tile's activations should stay in cache, and a batch
# with few suspects should pay for little padding. A GPU needs far more rows to be kept busy.
_TILE_CELLS = 5000
_TILE_STEP = 64
_LARGEST_TILE = 128
_MOST_TILE_STEPS = 4  # the prefilter's tile is twice these steps, as its activations are small
_BLOCK = 2048
_GPU_TILE = 2048
_GPU_PREFILTER_TILE = 16_384
_GPU_BLOCK = 65_536
# These bound the memory of a batch, and are set by hand too.
_CELLS_AT_ONCE = 1_200_000
_MOST_ROWS_AT_ONCE = 16_384
_CHANCES_AT_ONCE = 3_000_000
_LEAST_SUSPECTS_AT_ONCE = 256
_REPAIR_TILE_DIVISOR = 4  # the repair decoder's output is as wide as the largest codebook

Chances = list[np.ndarray]  # for each node [token, row]: CDC's log chances


@dataclass
class Scores:
    """The scores of the rows that both DQuaG and CDC have looked at."""

    suspects: np.ndarray  # the rows that this is about
    rows: np.ndarray  # [suspect]
    cells: np.ndarray  # [column, suspect]
    statuses: np.ndarray  # [relation, suspect]
    chances: Chances  # given the cells that are not in doubt


class Cascade:
    """The default method's rules and networks. Without a prefilter, DQuaG sees every row."""

    def __init__(
        self,
        encoder: Encoder,
        constants: CascadeConstants,
        dquag: DQuaG,
        cdc: CDC,
        device: torch.device,
        prefilter: Prefilter | None = None,
    ) -> None:
        self.encoder = encoder
        self.constants = constants
        self.device = device
        self.dquag = dquag.to(device).eval()
        self.cdc = cdc.to(device).eval()
        self.prefilter = prefilter and prefilter.to(device).eval()
        self.on_device = device.type != "cpu"  # whether rows are encoded there too
        fitting = int(np.clip(_TILE_CELLS // len(encoder.nodes) // _TILE_STEP, 1, _MOST_TILE_STEPS)) * _TILE_STEP
        self._tile = _GPU_TILE if self.on_device else min(fitting, _LARGEST_TILE)
        self._prefilter_tile = _GPU_PREFILTER_TILE if self.on_device else 2 * fitting
        self._block = _GPU_BLOCK if self.on_device else _BLOCK
        on_cpu = min(_CELLS_AT_ONCE // len(encoder.columns), _MOST_ROWS_AT_ONCE)
        self.rows_at_once = _GPU_BLOCK if self.on_device else on_cpu
        self.suspects_at_once = max(_CHANCES_AT_ONCE // sum(cdc.sizes), _LEAST_SUSPECTS_AT_ONCE)
        self._judged = np.array([at for at, node in enumerate(encoder.nodes) if node.judged], int)
        self._judged_columns = np.array([encoder.nodes[at].column for at in self._judged], int)
        self._rules = Rules(encoder.columns, encoder.relations, constants)
        # How a wrong cell's token is distributed: like the column itself, or anyhow.
        self._wrong_chances = np.zeros((len(encoder.nodes), max(cdc.sizes)), np.float32)
        noise = constants.noise_share
        for at, book in enumerate(encoder.codebooks):
            shares = book.token_counts / max(book.token_counts.sum(), 1)
            self._wrong_chances[at, : book.size] = np.log((1 - noise) * shares + noise / book.size)
        self._cell_prior = np.log(constants.wrong_cells / max(len(self._judged), 1))

    def row_scores(self, frame: Frame, trained_on: bool = False) -> np.ndarray:
        """The score of every row. With `trained_on`, a value is not familiar from its own row."""
        found = np.full(len(frame), self.constants.cleared, np.float32)
        for scores in self.scores(frame, trained_on):
            found[scores.suspects] = scores.rows
        return found

    def scores(self, frame: Frame, trained_on: bool = False) -> Iterator[Scores]:
        """The scores of the rows that DQuaG cannot clear, in parts of bounded size."""
        passed, encoded, by_rule, _ = self._prefiltered(frame, trained_on)
        cells, rows = self.dquag_odds(encoded)
        suspected = np.flatnonzero((rows > self.constants.suspect_row) | (by_rule.max(0) > self.constants.cleared))
        for start in range(0, len(suspected), self.suspects_at_once):
            at = suspected[start : start + self.suspects_at_once]
            yield self._blend(frame, passed[at], encoded.take(at), by_rule[:, at], cells[:, at], rows[at])

    def _blend(
        self, frame: Frame, suspects: Array, encoded: Encoded, by_rule: Array, cells: Array, rows: Array
    ) -> Scores:
        constants = self.constants
        cleared = constants.cleared
        # Given that its row is wrong, a cell's odds do not depend on how many rows are.
        cells = cells - constants.training_odds * (1 - np.exp(-np.logaddexp(0, -rows)))

        tokens = encoded.tokens
        inputs = encoded.features[:, :CDC_INPUTS]
        doubted = cells > constants.doubted_cell
        doubted[self._judged] |= by_rule[self._judged_columns] > cleared
        chances = self.predict(np.where(doubted, CellState.MASKED, tokens), inputs * ~doubted[:, None])
        surprise = np.take_along_axis(self._wrong_chances, tokens, 1) - chances_of(chances, tokens)
        blended = (1 - constants.cdc_weight) * cells + constants.cdc_weight * (surprise + self._cell_prior)
        blended[(tokens == CellState.NEW) | (tokens == CellState.MASKED)] = cleared
        # The networks never learned from rows with a value withheld, so there they need a broken relation as well.
        withheld = (frame.states[:, suspects][self._judged_columns] == CellState.MASKED).any(0)
        blended[withheld & (encoded.features[:, BROKEN] == 0)] = cleared

        scores = np.full_like(by_rule, cleared)
        scores[self._judged_columns] = self._squashed(blended[self._judged])
        shift = blended[self._judged].max(0, initial=cleared) - cells[self._judged].max(0, initial=cleared)
        row_scores = np.maximum(self._squashed(rows + shift), by_rule.max(0))
        return Scores(suspects, row_scores, np.maximum(scores, by_rule), encoded.statuses, chances)

    def _squashed(self, odds: np.ndarray) -> np.ndarray:
        return self.constants.network_limit * np.tanh(odds / self.constants.network_limit)

    def second_look(self, frame: Frame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A quick check of repaired rows, without CDC.

        It gives the rows that the prefilter does not clear, and of all rows the cells' scores and relations' statuses.
        """
        passed, encoded, by_rule, statuses = self._prefiltered(frame)
        odds = self.dquag_odds(encoded)[0] - self.constants.training_odds
        cells = np.where(encoded.tokens == CellState.NEW, self.constants.cleared, odds)
        by_rule[self._judged_columns] = np.maximum(by_rule[self._judged_columns], cells[self._judged])
        scores = np.full(frame.states.shape, self.constants.cleared, np.float32)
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
        """All the work that every row costs: a mask of those in doubt, their encoding, and the scores by rule.

        On a GPU it never waits for a result.
        """
        encoded = self.encoder.encode(frame, trained_on)
        by_rule = self._rules.scores(frame, encoded.statuses)
        unclear = library_of(by_rule).amax(by_rule, 0) > (self.constants.cleared if self.prefilter else -np.inf)
        if self.prefilter:
            (scores,) = tiled(self.prefilter, self.device, self._prefilter_tile, encoded.tokens, encoded.features)
            unclear = torch.as_tensor(unclear) | (scores > self.prefilter.bar)
        return unclear, encoded, by_rule

    def dquag_odds(self, encoded: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """DQuaG's log odds: of cells [node, row] as in training, and of rows as in a stream."""
        if not encoded.tokens.size:
            return np.empty(encoded.tokens.shape, np.float32), np.empty(0, np.float32)
        cells, rows = run_tiled(self.dquag, self.device, self._tile, encoded.tokens, encoded.features)
        return cells, rows - self.constants.training_odds

    def predict(self, tokens: np.ndarray, inputs: np.ndarray) -> Chances:
        """CDC's log chances of each cell's token, given the rest of its row."""

        def heads(*batch: Tensor) -> tuple[Tensor, ...]:
            return tuple(chances for _, chances in self.cdc.predictions(self.cdc.contexts(*batch)))

        groups = zip(self.cdc.groups, run_tiled(heads, self.device, max(self._tile // 2, _TILE_STEP), tokens, inputs))
        by_node = {node: chances for nodes, own in groups for node, chances in zip(nodes, own)}
        return [by_node[node][:size] for node, size in enumerate(self.cdc.sizes)]

    def restorations(self, frame: Frame) -> np.ndarray:
        """[node, token, row]: the repair decoder's log chances of what each cell held, were it spoilt."""
        encoded = self.encoder.encode(frame)

        def decode(tokens: Tensor, features: Tensor) -> tuple[Tensor]:
            return (self.dquag.repair(self.dquag.encode(tokens, features)).log_softmax(1),)

        tile = max(self._tile, _LARGEST_TILE) // _REPAIR_TILE_DIVISOR
        return run_tiled(decode, self.device, tile, encoded.tokens, encoded.features)[0]


def chances_of(chances: Chances, tokens: np.ndarray) -> np.ndarray:
    """[node, row]: the log chances of these very tokens."""
    rows = np.arange(tokens.shape[1])
    return np.array([own[held, rows] for own, held in zip(chances, tokens)])
