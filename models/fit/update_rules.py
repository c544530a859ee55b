"""The rules by which the networks' weights follow their gradients. No step waits for the device.

They are not built on `torch.optim.Optimizer`, whose first use imports PyTorch's compiler for over a second.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

# Set by hand: averages that are short, as training is.
_MOMENTUM = 0.9
_SQUARES_MOMENTUM = 0.99
_TINY = 1e-8  # keeps quotients finite
# Muon's polynomial, which draws singular values towards 1. It usually has five rounds; here more teach no more.
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ROUNDS = 3

Rate = float | Tensor  # a replayed step reads its rate from the device


class AdamW:
    """Each weight takes a step of about the rate."""

    def __init__(self, weights: Sequence[Tensor], decay: float) -> None:
        self.weights = [*weights]
        self._decay = decay
        self._means = [torch.zeros_like(weight) for weight in weights]
        self._squares = [torch.zeros_like(weight) for weight in weights]
        self._steps = [weight.new_zeros(()) for weight in weights]

    def step(self, gradients: list[Tensor], rate: Rate) -> None:
        """Change the weights in place."""
        adamw(
            self.weights,
            gradients,
            self._means,
            self._squares,
            [],
            self._steps,
            fused=True,
            amsgrad=False,
            beta1=_MOMENTUM,
            beta2=_SQUARES_MOMENTUM,
            lr=rate,
            weight_decay=self._decay,
            eps=_TINY,
            maximize=False,
        )


class Muon:
    """Each matrix takes a step of one size in all its directions, and so learns the rare ones as soon as the common.

    The weights have one shape, with the matrices on their last two axes. Each takes a step of `gain` times the rate.
    """

    def __init__(self, weights: Sequence[Tensor], decay: float, gain: float) -> None:
        self.weights = [*weights]
        self._decay = decay
        self._shape = weights[0].shape
        self._gain = gain * max(self._shape[-2:]) ** 0.5
        self._means = weights[0].new_zeros(len(weights), *self._shape)

    def step(self, gradients: list[Tensor], rate: Rate) -> None:
        """Change the weights in place."""
        stacked = torch.stack(gradients)
        self._means.lerp_(stacked, 1 - _MOMENTUM)
        ahead = stacked.lerp_(self._means, _MOMENTUM).flatten(0, -3)
        moves = _orthogonal(ahead).mul_(-self._gain * rate).unflatten(0, stacked.shape[:-2])
        kept = 1 - self._decay * torch.as_tensor(rate)
        for weight, move in zip(self.weights, moves):
            torch.addcmul(move, weight, kept, out=weight)


def _orthogonal(matrices: Tensor) -> Tensor:
    """For each of [matrix, row, column], about the nearest one whose singular values are all 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonal(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + _TINY)
    for _ in range(_ROUNDS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear)
    return matrices


class Optimiser:
    """Several rules, each for its own weights, as one optimiser with the interface of PyTorch's."""

    def __init__(self, *rules: AdamW | Muon) -> None:
        self._rules = rules
        self._weights = [weight for rule in rules for weight in rule.weights]
        self.param_groups: list[dict[str, Any]] = [{"params": self._weights}]

    def zero_grad(self) -> None:
        """Drop the gradients."""
        for weight in self._weights:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        """Follow the gradients, at the rate that the one group has as `lr`."""
        for rule in self._rules:
            rule.step([_gradient_of(weight) for weight in rule.weights], self.param_groups[0]["lr"])


def _gradient_of(weight: Tensor) -> Tensor:
    assert weight.grad is not None
    return weight.grad
