"""Take blocks of rows through all the cascade's stages on a GPU, with one transfer each way."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dqwatch.models.constants import CascadeConstants
from dqwatch.models.data.backend import to_device, to_host, upload
from dqwatch.models.data.frame import Frame
from dqwatch.models.detection.stages import Scores, Stages
from dqwatch.models.features.encoding import Encoder
from dqwatch.models.nn.cdc import CDC
from dqwatch.models.nn.dquag import DQuaG
from dqwatch.models.nn.prefilter import Prefilter
from dqwatch.models.nn.replay import Replay
from dqwatch.models.nn.tiling import padded

# Set by hand. A larger block serves a backlog faster, costs a small batch more, and takes more memory.
_BLOCK_CELLS = 450_000
_LARGEST_BLOCK = 16_384  # rows
_SMALLEST_BLOCK = 64
_BLOCKS_AT_ONCE = 8
_MOST_ROWS_AT_ONCE = 65_536
# A block has a slot for one row in so many to get a closer look. The prefilter passes about one clean row in twenty.
_ROWS_PER_SLOT = 8


class GpuScorer:
    """Every block has one size, so that a row meets the same arithmetic in any batch, and the work can be replayed."""

    def __init__(
        self,
        encoder: Encoder,
        constants: CascadeConstants,
        dquag: DQuaG,
        cdc: CDC,
        device: torch.device,
        prefilter: Prefilter | None,
    ) -> None:
        """It puts copies of the networks on the device."""
        self._device = device
        self._columns = len(encoder.columns)
        fitting = _BLOCK_CELLS // max(len(encoder.columns), len(encoder.nodes))
        self._block = int(np.clip(2 ** fitting.bit_length() // 2, _SMALLEST_BLOCK, _LARGEST_BLOCK))
        self.rows_at_once = min(_BLOCKS_AT_ONCE * self._block, _MOST_ROWS_AT_ONCE)
        slots = self._block // _ROWS_PER_SLOT
        if not prefilter:
            self._block = slots
        margins = deepcopy(prefilter).to(device).margins if prefilter else None
        self._stages = Stages(
            encoder, constants, deepcopy(dquag).to(device), deepcopy(cdc).to(device).token_chances, margins
        )
        self._replays = {on: Replay(partial(score_block, self._stages, slots, on)) for on in (False, True)}

    def scores(self, frame: Frame, trained_on: bool, above: float, most: int) -> Iterator[Scores]:
        """The suspects that score `above` that, so many at the `most` in each part."""
        for offset in range(0, len(frame), self.rows_at_once):
            here = slice(offset, offset + self.rows_at_once)
            there = Frame(*upload([frame.values[:, here], frame.states[:, here]], self._device))
            blocks = [(start, min(start + self._block, len(there))) for start in range(0, len(there), self._block)]
            while blocks:
                reports, chances = self._run(there, blocks, trained_on)
                starts, ends = np.array(blocks).T[:, :, None]
                rows = starts + reports[0].astype(int)  # [block, slot]
                kept = np.flatnonzero((rows < ends) & (reports[1] > above))
                for part in (kept[start : start + most] for start in range(0, len(kept), most)):
                    report = reports.reshape(len(reports), -1).take(part, 1)
                    cells, statuses = np.split(report[2:], [self._columns])
                    own = to_host(torch.cat(chances, 1).index_select(1, to_device(part, self._device)))
                    suspects = offset + rows.take(part)
                    yield Scores(suspects, report[1], cells.astype(np.float32), statuses.astype(np.int8), own)
                # A block that had more rows in doubt than slots goes on from the last that got one.
                blocks = [(last + 1, end) for last, (_, end) in zip(rows[:, -1].tolist(), blocks) if last + 1 < end]

    @torch.inference_mode()
    def _run(
        self, frame: Frame, blocks: list[tuple[int, int]], trained_on: bool
    ) -> tuple[np.ndarray, tuple[Tensor, ...]]:
        """The reports of `score_block` as [line, block, slot] on the host, and each block's chances on the device."""
        replay = self._replays[trained_on]
        inputs = (
            (padded(own[:, slice(*ends)], self._block) for own in (frame.values, frame.states)) for ends in blocks
        )
        reports, chances = zip(*(replay(*block) for block in inputs))
        return to_host(torch.stack(reports, 1)), chances


@torch.inference_mode()
def score_block(stages: Stages, slots: int, trained_on: bool, values: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
    """Score the first so many rows that are in doubt. It gives a report [line, slot], and CDC's `token_chances`.

    The lines are the slot's row, its score or minus infinity if it is no suspect, its cells' scores and its relations'
    statuses. The row of an empty slot lies past the block's end.
    """
    unclear, encoded, by_rule = stages.first_look(Frame(values, states), trained_on)
    rows = torch.searchsorted(unclear.cumsum(0), torch.arange(1, slots + 1, device=values.device))
    at = rows.clip(max=len(unclear) - 1)
    encoded = encoded.take(at)
    by_rule = by_rule[:, at]
    suspected, *odds = stages.closer_look(encoded, by_rule)
    row_scores, cells, chances = stages.blend(encoded, states[:, at], by_rule, *odds)
    lines = rows[None], torch.where(suspected, row_scores, -torch.inf)[None], cells, encoded.statuses
    return torch.cat([line.double() for line in lines]), chances
