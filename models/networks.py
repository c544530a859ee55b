"""Run, optimise and store networks."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

Arrays = dict[str, np.ndarray]
Network = TypeVar("Network", bound=nn.Module)


@torch.inference_mode()
def run_tiled(
    network: Callable[..., tuple[Tensor, ...]], device: torch.device, tile: int, *arrays: np.ndarray
) -> list[np.ndarray]:
    """Rows are the last axis. Every tile has one size, so that a row meets the same arithmetic in any batch."""
    rows = arrays[0].shape[-1]
    tensors = [torch.from_numpy(array).to(device) for array in arrays]
    results = []
    for start in range(0, max(rows, 1), tile):
        padding = (0, max(start + tile - rows, 0))
        results.append(network(*(torch.constant_pad_nd(t[..., start : start + tile], padding) for t in tensors)))
    return [torch.cat(parts, -1)[..., :rows].cpu().numpy() for parts in zip(*results)]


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
