"""The optimiser against PyTorch's, and as a GPU would run it."""

import torch
from torch import nn

from dqwatch.models.fit.update_rules import AdamW, Muon, Optimiser


def moved(weight, optimiser_of, gradients):
    weight = nn.Parameter(weight.clone())
    optimiser = optimiser_of(weight)
    optimiser.param_groups[0]["lr"] = 0.1
    for gradient in gradients:
        weight.grad = gradient.clone()
        optimiser.step()
    return weight.detach()


def drawn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def test_adamw_is_that_of_pytorch():
    weight, *gradients = drawn(4, 3, 5)
    ours = moved(weight, lambda own: Optimiser(AdamW([own], 0.3)), gradients)
    theirs = moved(weight, lambda own: torch.optim.AdamW([own], betas=(0.9, 0.99), weight_decay=0.3), gradients)
    torch.testing.assert_close(ours, theirs)


def test_muon_is_that_of_pytorch_for_each_matrix_of_a_stack():
    """PyTorch's takes one matrix, and computes in half precision."""
    weights, *gradients = drawn(4, 2, 9, 5)
    ours = moved(weights, lambda own: Optimiser(Muon([own], 0.3, gain=0.2)), gradients)
    settings = {"weight_decay": 0.3, "momentum": 0.9, "ns_steps": 3, "adjust_lr_fn": "match_rms_adamw"}
    for at, weight in enumerate(weights):
        theirs = moved(weight, lambda own: torch.optim.Muon([own], **settings), [one[at] for one in gradients])
        torch.testing.assert_close(ours[at], theirs, atol=0.01, rtol=0)


def test_muon_reads_its_rate_from_the_device_and_never_waits_for_it():
    """PyTorch's meta device holds no values, and so raises where a GPU would be waited for."""
    weights = [torch.zeros(2, 9, 5, device="meta") for _ in range(3)]
    Muon(weights, 0.3, gain=0.2).step(weights, torch.zeros((), device="meta"))
