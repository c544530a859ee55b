"""Gradient descent with the one learning-rate schedule that all the networks use."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

_WARM_UP = 0.05  # of the steps; set by hand, to steady the first ones and leave most of them for learning


def descend(
    optimiser: torch.optim.Optimizer, losses: Iterator[Tensor], steps: int, rate: float, advance: Callable[[], None]
) -> None:
    """Take a step for each of the first `steps` losses, and call `advance` after each.

    The learning rate warms up to nearly `rate`, then falls linearly to nothing.
    """
    for step, loss in zip(range(steps), losses):
        for group in optimiser.param_groups:
            group["lr"] = rate * min((step + 1) / (_WARM_UP * steps), 1 - step / steps)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        advance()
