"""Run a network on tiles of a fixed number of rows, so that a row meets the same arithmetic in any batch."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from dqwatch.models.data.backend import Array, to_device, to_host

Network = Callable[..., tuple[Tensor, ...]]

# Both are set by hand. Where two tiles differ in their arithmetic, they do so in one row of twenty or more.
_SHORT_TILES = (16, 32, 64, 128, 192, 256)
_TRIAL_ROWS = 256


@torch.inference_mode()
def tiled(network: Network, device: torch.device, tile: int, *arrays: Array) -> list[Tensor]:
    """A network's outputs for these arrays, left on the device. Rows are the last axis."""
    rows = arrays[0].shape[-1]
    tensors = [to_device(array, device) for array in arrays]
    if rows <= tile:
        return [part[..., :rows] for part in network(*(padded(tensor, tile) for tensor in tensors))]
    results: list[Tensor] = []
    for start in range(0, rows, tile):
        parts = network(*(padded(tensor[..., start : start + tile], tile) for tensor in tensors))
        results = results or [part.new_empty(*part.shape[:-1], rows) for part in parts]
        for result, part in zip(results, parts):
            result[..., start : start + tile] = part[..., : rows - start]
    return results


def padded(tensor: Tensor, rows: int) -> Tensor:
    """Contiguous, and filled up with zeros to so many rows."""
    missing = rows - tensor.shape[-1]
    return (torch.constant_pad_nd(tensor, (0, missing)) if missing else tensor).contiguous()


def run_tiled(network: Network, device: torch.device, tile: int, *arrays: Array) -> list[np.ndarray]:
    """The outputs of `tiled`, as NumPy arrays."""
    return [to_host(result) for result in tiled(network, device, tile, *arrays)]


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
        self._agrees: dict[int, bool] = {}

    def __call__(self, tokens: np.ndarray, features: np.ndarray) -> list[np.ndarray]:
        """The network's outputs."""
        fitting = (short for short in _SHORT_TILES if tokens.shape[1] <= short < self._tile)
        return self._run(next(filter(self._is_exact, fitting), self._tile), tokens, features)

    def _run(self, tile: int, tokens: np.ndarray, features: np.ndarray) -> list[np.ndarray]:
        return run_tiled(self._network, torch.device("cpu"), tile, tokens, features)

    def _is_exact(self, short: int) -> bool:
        if short not in self._agrees:
            rng = np.random.default_rng(0)
            tokens = rng.integers(np.array(self._sizes)[:, None], size=(len(self._sizes), _TRIAL_ROWS))
            features = rng.standard_normal((len(tokens), self._features, _TRIAL_ROWS), np.float32)
            outputs = (self._run(tile, tokens, features) for tile in (short, self._tile))
            self._agrees[short] = all(map(np.array_equal, *outputs))
        return self._agrees[short]
