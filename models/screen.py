"""A small network that has learned from DQuaG which rows need no closer look."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dqwatch.models.encoding import FEATURES
from dqwatch.models.layers import NodeLinear, TokenEmbedding

_WIDTH, _SUMMARY = 8, 48


class Screen(nn.Module):
    bar: Tensor  # a row that scores no higher is clean

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        flat = len(sizes) * _WIDTH
        self.embed = TokenEmbedding(sizes, _WIDTH)
        self.measure = NodeLinear(len(sizes), len(FEATURES), _WIDTH)
        self.summarise = nn.Parameter(torch.randn(_SUMMARY, flat) / flat**0.5)
        self.summary_bias = nn.Parameter(torch.zeros(_SUMMARY, 1))
        self.inform = nn.Parameter(torch.randn(flat, _SUMMARY) * 0.05)
        self.vote = NodeLinear(len(sizes), _WIDTH, 1)
        self.register_buffer("bar", torch.tensor([-torch.inf]))

    def forward(self, tokens: Tensor, features: Tensor) -> tuple[Tensor]:
        """Each row's score."""
        cells = self.measure(features).add_(self.embed(tokens))
        flat = cells.flatten(0, 1)
        summary = torch.addmm(self.summary_bias, self.summarise, flat.relu()).relu_()
        informed = torch.addmm(flat, self.inform, summary).relu_().view_as(cells)
        return (self.vote(informed)[:, 0].logsumexp(0) - 3,)
