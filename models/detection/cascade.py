"""Score each cell and row, in stages: rules and the prefilter see every row, then DQuaG and CDC ever fewer."""

from collections.abc import Iterator

import numpy as np
import torch

from dqwatch.models.constants import CascadeConstants
from dqwatch.models.data.frame import Frame
from dqwatch.models.detection.gpu_scoring import GpuScorer
from dqwatch.models.detection.stages import Scores, Stages
from dqwatch.models.features.encoding import FEATURES, Encoded, Encoder
from dqwatch.models.nn.cdc import CDC, CDC_INPUTS
from dqwatch.models.nn.dquag import DQuaG
from dqwatch.models.nn.prefilter import Prefilter
from dqwatch.models.nn.tiling import CpuTiles

# How many rows the CPU works on at once, set by hand. A larger tile spreads the cost of each call, until its
# activations no longer stay in cache.
_TILE_CELLS = 5000
_TILE_STEP = 64
_MOST_TILE_STEPS = 8
_PREFILTER_TILES = 4  # its tile is so many of DQuaG's, as its activations are small
_BLOCK_TILES = 4  # of the prefilter, which are encoded at once
_LARGEST_CDC_TILE = 128
_REPAIR_TILE = 32  # the repair decoder's output is as wide as the largest codebook
# These bound the memory of a batch, and are set by hand too.
_CELLS_AT_ONCE = 1_200_000
_MOST_ROWS_AT_ONCE = 16_384
_CHANCES_AT_ONCE = 3_000_000
_LEAST_SUSPECTS_AT_ONCE = 256


class Cascade:
    """The default method's rules and networks. Without a prefilter, DQuaG sees every row.

    A GPU computes the `scores`. What diagnosis asks of its few rows stays on the CPU, where it costs no transfer.
    """

    def __init__(
        self,
        encoder: Encoder,
        constants: CascadeConstants,
        dquag: DQuaG,
        cdc: CDC,
        device: torch.device,
        prefilter: Prefilter | None = None,
    ) -> None:
        """The networks are moved to the CPU."""
        self.encoder = encoder
        self.constants = constants
        self.device = device
        self.dquag = dquag.cpu().eval()
        self.cdc = cdc.cpu().eval()
        self.prefilter = prefilter and prefilter.cpu().eval()
        sizes = encoder.sizes
        fitting = int(np.clip(_TILE_CELLS // len(sizes) // _TILE_STEP, 1, _MOST_TILE_STEPS)) * _TILE_STEP
        prefilter_tile = _PREFILTER_TILES * fitting
        self._block = _BLOCK_TILES * prefilter_tile
        self._token_chances = CpuTiles(cdc.token_chances, min(fitting, _LARGEST_CDC_TILE), sizes, CDC_INPUTS)
        self._restorations = CpuTiles(dquag.restorations, _REPAIR_TILE, sizes, len(FEATURES))
        self._verdicts = CpuTiles(dquag, fitting, sizes, len(FEATURES))
        self._margins = CpuTiles(prefilter.margins, prefilter_tile, sizes, len(FEATURES)) if prefilter else None
        self.stages = Stages(encoder, constants, self._verdicts, self._token_chances, self._margins)
        self.gpu = None if device.type == "cpu" else GpuScorer(encoder, constants, dquag, cdc, device, prefilter)
        on_cpu = min(_CELLS_AT_ONCE // len(encoder.columns), _MOST_ROWS_AT_ONCE)
        self.rows_at_once = self.gpu.rows_at_once if self.gpu else on_cpu
        self.suspects_at_once = max(_CHANCES_AT_ONCE // sum(sizes), _LEAST_SUSPECTS_AT_ONCE)

    def warm_up(self) -> None:
        """Do now what the first small batches would wait for."""
        for tiles in filter(None, (self._margins, self._verdicts, self._token_chances)):
            tiles.warm_up()

    def row_scores(self, frame: Frame, trained_on: bool = False) -> np.ndarray:
        """The score of every row. With `trained_on`, a value is not familiar from its own row."""
        found = np.full(len(frame), self.constants.cleared, np.float32)
        for scores in self.scores(frame, trained_on):
            found[scores.suspects] = scores.rows
        return found

    def scores(self, frame: Frame, trained_on: bool = False, above: float = -np.inf) -> Iterator[Scores]:
        """The rows that DQuaG cannot clear and that score `above` that, in parts of bounded size and in any order."""
        if self.gpu:
            yield from self.gpu.scores(frame, trained_on, above, self.suspects_at_once)
            return
        passed, encoded, by_rule, _ = self._prefiltered(frame, trained_on)
        if not len(passed):
            return
        suspected, cells, rows = self.stages.closer_look(encoded, by_rule)
        suspects = np.flatnonzero(suspected)
        for start in range(0, len(suspects), self.suspects_at_once):
            at = suspects[start : start + self.suspects_at_once]
            row_scores, cell_scores, chances = self.stages.blend(
                encoded.take(at), frame.states[:, passed[at]], by_rule[:, at], cells[:, at], rows[at]
            )
            if len(kept := np.flatnonzero(row_scores > above)):
                at = at[kept]
                chances = chances if len(kept) == len(row_scores) else chances.take(kept, 1)
                yield Scores(passed[at], row_scores[kept], cell_scores[:, kept], encoded.statuses[:, at], chances)

    def second_look(self, frame: Frame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A quick check of repaired rows, without CDC.

        It gives the rows that are still in doubt, and of all rows the cells' scores and relations' statuses.
        """
        passed, encoded, by_rule, statuses = self._prefiltered(frame)
        scores = np.full(frame.states.shape, self.constants.cleared, np.float32)
        if not len(passed):
            return passed, scores, statuses
        suspected, cells, _ = self.stages.closer_look(encoded, by_rule)
        scores[:, passed] = self.stages.without_cdc(encoded.tokens, by_rule, cells)
        return passed[suspected | (encoded.statuses < 0).any(0)], scores, statuses

    def _prefiltered(
        self, frame: Frame, trained_on: bool = False
    ) -> tuple[np.ndarray, Encoded, np.ndarray, np.ndarray]:
        """The rows that need a closer look, with their encoding and scores by rule; and all rows' statuses."""
        parts = []
        for index, block in enumerate(frame.batches(self._block) if len(frame) else [frame]):
            unclear, encoded, by_rule = self.stages.first_look(block, trained_on)
            rows = np.flatnonzero(unclear)
            kept = (array.take(rows, -1) for array in (encoded.tokens, encoded.features, by_rule))
            parts.append([rows + index * self._block, *kept, encoded.statuses])
        passed, tokens, features, by_rule, statuses = (np.concatenate(own, -1) for own in zip(*parts))
        return passed, Encoded(tokens, features, statuses[:, passed]), by_rule, statuses

    def predict(self, encoded: Encoded) -> np.ndarray:
        """CDC's `token_chances`, given the whole of each row."""
        return self._token_chances(encoded.tokens, encoded.features[:, :CDC_INPUTS])[0]

    def restorations(self, frame: Frame) -> np.ndarray:
        """[node, token, row]: the repair decoder's log chances of what each cell held, were it spoilt."""
        encoded = self.encoder.encode(frame)
        return self._restorations(encoded.tokens, encoded.features)[0]
