"""Run a network on tiles of a fixed number of rows."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dqwatch.models.data.backend import Array, to_device, to_host


@torch.inference_mode()
def tiled(network: Callable[..., tuple[Tensor, ...]], device: torch.device, tile: int, *arrays: Array) -> list[Tensor]:
    """A network's outputs for these arrays, left on the device. Rows are the last axis.

    Every tile has one size, so that a row meets the same arithmetic in any batch.
    """
    rows = arrays[0].shape[-1]
    tensors = [to_device(array, device) for array in arrays]
    results: list[Tensor] = []
    for start in range(0, max(rows, 1), tile):
        count = min(tile, rows - start)
        parts = network(*(torch.constant_pad_nd(t[..., start : start + tile], (0, tile - count)) for t in tensors))
        results = results or [part.new_empty(*part.shape[:-1], rows) for part in parts]
        for result, part in zip(results, parts):
            result[..., start : start + count] = part[..., :count]
    return results


def run_tiled(
    network: Callable[..., tuple[Tensor, ...]], device: torch.device, tile: int, *arrays: Array
) -> list[np.ndarray]:
    """The outputs of `tiled`, as NumPy arrays."""
    return [to_host(result) for result in tiled(network, device, tile, *arrays)]
