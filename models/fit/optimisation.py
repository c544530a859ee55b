"""Gradient descent with the one learning-rate schedule that all the networks use."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from dqwatch.models.nn.replay import Replay

_WARM_UP = 0.05  # of the steps; set by hand, to steady the first ones and leave most of them for learning


def descend(
    optimiser: torch.optim.Optimizer,
    loss_of: Callable[..., Tensor],
    batches: Iterator[Sequence[Tensor]],
    steps: int,
    rate: float,
    advance: Callable[[], None],
    replay: bool = True,
) -> None:
    """Take a step on each of the first `steps` batches, and call `advance` after each.

    The learning rate warms up to nearly `rate`, then falls linearly to nothing. A GPU will `replay` the first step,
    for which the optimiser must be fused, and `loss_of` must never wait for the device.
    """

    device = optimiser.param_groups[0]["params"][0].device
    replay &= device.type == "cuda"

    def learn(*batch: Tensor) -> tuple[()]:
        for group in optimiser.param_groups:  # PyTorch insists on this in a recorded step, and warns in any other
            group["capturable"] = replay and torch.cuda.is_current_stream_capturing()
        optimiser.zero_grad()
        loss_of(*batch).backward()
        optimiser.step()
        return ()

    take_step = Replay(learn) if replay else learn
    on_device = torch.zeros((), device=device)  # a replayed step reads its rate from there
    for step, batch in zip(range(steps), batches):
        now = rate * min((step + 1) / (_WARM_UP * steps), 1 - step / steps)
        for group in optimiser.param_groups:
            group["lr"] = on_device.fill_(now) if replay else now
        take_step(*batch)
        advance()
    optimiser.zero_grad()
