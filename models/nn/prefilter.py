"""A small network that has learned from DQuaG which rows need no closer look."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dqwatch.models.features.encoding import FEATURES
from dqwatch.models.nn.layers import NodeLinear, TokenEmbedding

# These are set by hand, small as every row pays for them. The sizes shape the stored weights.
_WIDTH = 8
_SUMMARY = 48  # the width of a row's summary, and the most nodes that share one
_NEIGHBOURS = 4  # that a cell hears in a wider row
_INFORM_DEVIATION = 0.05  # of the first weights


class _FromRow(nn.Module):
    """Each cell hears a summary of its row."""

    def __init__(self, nodes: int) -> None:
        super().__init__()
        self.summarise = nn.Parameter(torch.randn(_SUMMARY, nodes * _WIDTH) / (nodes * _WIDTH) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(_SUMMARY, 1))
        self.inform = nn.Parameter(torch.randn(nodes * _WIDTH, _SUMMARY) * _INFORM_DEVIATION)

    def forward(self, cells: Tensor) -> Tensor:
        flat = cells.flatten(0, 1)
        summary = torch.addmm(self.bias, self.summarise, flat.relu()).relu_()
        return torch.addmm(flat, self.inform, summary).view_as(cells)


class _FromNeighbours(nn.Module):
    """Each cell hears its nearest neighbours, as no summary can hold a wide row."""

    heard: Tensor

    def __init__(self, neighbours: Tensor) -> None:
        super().__init__()
        heard = torch.cat([torch.arange(len(neighbours))[:, None], neighbours[:, :_NEIGHBOURS]], 1)
        self.register_buffer("heard", heard.flatten(), persistent=False)
        self.mix = NodeLinear(len(heard), heard.shape[1] * _WIDTH, _WIDTH)

    def forward(self, cells: Tensor) -> Tensor:
        return self.mix(cells.relu().index_select(0, self.heard).view(len(cells), -1, cells.shape[2]))


class Prefilter(nn.Module):
    """Scores every row at a fraction of DQuaG's cost, and takes the same arguments."""

    bar: Tensor  # a row that scores no higher is clean

    def __init__(self, sizes: Sequence[int], neighbours: Tensor, logit_offset: float) -> None:
        super().__init__()
        self.logit_offset = logit_offset
        self.embed = TokenEmbedding(sizes, _WIDTH)
        self.measure = NodeLinear(len(sizes), len(FEATURES), _WIDTH)
        self.context = _FromRow(len(sizes)) if len(sizes) <= _SUMMARY else _FromNeighbours(neighbours)
        self.vote = NodeLinear(len(sizes), _WIDTH, 1)
        self.register_buffer("bar", torch.tensor([-torch.inf]))

    def cell_odds(self, tokens: Tensor, features: Tensor) -> Tensor:
        """[node, row]: the log odds that DQuaG would give each cell."""
        cells = self.measure(features).add_(self.embed(tokens))
        return self.vote(self.context(cells).relu_())[:, 0] + self.logit_offset

    def forward(self, tokens: Tensor, features: Tensor) -> tuple[Tensor]:
        """Each row's score."""
        return (self.cell_odds(tokens, features).logsumexp(0),)

    def margins(self, tokens: Tensor, features: Tensor) -> tuple[Tensor]:
        """By how much each row's score is above the bar. Odds that overflow are far from it, so this takes no care."""
        return (self.cell_odds(tokens, features).exp_().sum(0).log_() - self.bar,)
