"""Run a network on tiles of a fixed number of rows, so that a row meets the same arithmetic in any batch."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from dqwatch.models.data.backend import Array, library_of, to_device, to_host

Network = Callable[..., tuple[Tensor, ...]]

# Both are set by hand. Where two tiles differ in their arithmetic, they do so in one row of twenty or more.
_SHORT_TILES = (16, 32, 64, 128, 256, 512)
_LEAST_TRIAL_ROWS = 256
_CPU = torch.device("cpu")


@torch.inference_mode()
def run_tiled(
    network: Network, device: torch.device, tile: int, *arrays: Array, last_tile: int | None = None
) -> list[np.ndarray]:
    """A network's outputs for these arrays, whose last axis is the row. Rows that fill no tile get the `last_tile`."""
    rows = arrays[0].shape[-1]
    pieces = []
    for start in range(0, max(rows, 1), tile):
        size = last_tile if last_tile and rows - start < tile else tile
        inputs = (to_device(padded(array[..., start : start + tile], size), device) for array in arrays)
        pieces.append([to_host(output)[..., : rows - start] for output in network(*inputs)])
    return pieces[0] if len(pieces) == 1 else [np.concatenate(own, -1) for own in zip(*pieces)]


def padded(array: Array, rows: int) -> Array:
    """A contiguous copy, filled up with zeros to so many rows."""
    given = array.shape[-1]
    copy = library_of(array).empty((*array.shape[:-1], rows), dtype=array.dtype, device=array.device)
    copy[..., :given] = array
    copy[..., given:] = 0
    return copy


class CpuTiles:
    """Runs a network of tokens and features on the CPU, and spares a small batch most of its padding.

    Whether a shorter tile gives the very same bits depends on the processor, so each is tried before its first use.
    """

    def __init__(self, network: Network, tile: int, sizes: Sequence[int], features: int) -> None:
        """`sizes` has each node's number of tokens."""
        self._network = network
        self._tile = tile
        self._sizes = sizes
        self._features = features
        # One that saves less than half would seldom repay its trial.
        self._shorts = [short for short in _SHORT_TILES if short < tile / 2]
        self._agrees: dict[int, bool] = {}

    def warm_up(self) -> None:
        """Try all the shorter tiles now, so that no batch waits for that."""
        for short in self._shorts:
            self._is_exact(short)

    def __call__(self, tokens: np.ndarray, features: np.ndarray) -> list[np.ndarray]:
        """The network's outputs."""
        rest = tokens.shape[1] % self._tile
        fitting = (short for short in self._shorts if 0 < rest <= short)
        last_tile = next(filter(self._is_exact, fitting), None)
        return run_tiled(self._network, _CPU, self._tile, tokens, features, last_tile=last_tile)

    def _is_exact(self, short: int) -> bool:
        if short not in self._agrees:
            rng = np.random.default_rng(0)
            rows = max(short, _LEAST_TRIAL_ROWS)
            tokens = rng.integers(np.array(self._sizes)[:, None], size=(len(self._sizes), rows))
            features = rng.standard_normal((len(tokens), self._features, rows), np.float32)
            outputs = (run_tiled(self._network, _CPU, tile, tokens, features) for tile in (short, self._tile))
            self._agrees[short] = all(map(np.array_equal, *outputs))
        return self._agrees[short]
