"""Run, optimise and store networks."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from dqwatch.models.anywhere import Array, to_device, to_host

Arrays = dict[str, np.ndarray]
Network = TypeVar("Network", bound=nn.Module)


@torch.inference_mode()
def tiled(network: Callable[..., tuple[Tensor, ...]], device: torch.device, tile: int, *arrays: Array) -> list[Tensor]:
    """Rows are the last axis. Every tile has one size, so that a row meets the same arithmetic in any batch."""
    rows, tensors = arrays[0].shape[-1], [to_device(array, device) for array in arrays]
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
    return [to_host(result) for result in tiled(network, device, tile, *arrays)]


def descend(
    optimiser: torch.optim.Optimizer, losses: Iterator[Tensor], steps: int, rate: float, advance: Callable[[], None]
) -> None:
    """The learning rate warms up to `rate`, then falls to nothing."""
    for step, loss in zip(range(steps), losses):
        for group in optimiser.param_groups:
            group["lr"] = rate * min((step + 1) / (0.05 * steps), 1 - step / steps)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        advance()


def weights_of(network: nn.Module, prefix: str) -> Arrays:
    return {f"{prefix}.{name}": tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


def load_weights(network: Network, prefix: str, arrays: Arrays) -> Network:
    network.load_state_dict({name: torch.tensor(arrays[f"{prefix}.{name}"]) for name in network.state_dict()})
    return network
