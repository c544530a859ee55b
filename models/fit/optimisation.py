"""Gradient descent with the one learning-rate schedule that all the networks use."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor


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
