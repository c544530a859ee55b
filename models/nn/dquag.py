"""DQuaG (Dong and others, EDBT 2025): a GAT-GIN-GAT-GIN encoder over the feature graph, with two decoders."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dqwatch.models.features.encoding import FEATURES
from dqwatch.models.nn.layers import GraphAttention, GraphIsomorphism, NodeLinear, TokenEmbedding

_WIDTH = 24


class DQuaG(nn.Module):
    def __init__(self, sizes: Sequence[int], neighbours: Tensor) -> None:
        super().__init__()
        nodes = len(sizes)
        self.neighbours = neighbours
        self.embed = TokenEmbedding(sizes, _WIDTH)
        self.measure = NodeLinear(nodes, len(FEATURES), _WIDTH, gain=0.5)
        self.layers = nn.ModuleList(layer(neighbours, _WIDTH) for layer in (GraphAttention, GraphIsomorphism) * 2)
        self.summarise = nn.Parameter(torch.randn(_WIDTH, nodes * _WIDTH) * 0.5 / (nodes * _WIDTH) ** 0.5)
        self.inform = nn.Parameter(torch.randn(nodes * _WIDTH, _WIDTH) * 0.02)
        self.validate = nn.Sequential(
            NodeLinear(nodes, _WIDTH, _WIDTH), nn.ReLU(True), NodeLinear(nodes, _WIDTH, 2, 0.3)
        )
        self.repair = NodeLinear(nodes, _WIDTH, max(sizes), gain=0.1)

    def encode(self, tokens: Tensor, features: Tensor) -> Tensor:
        hidden = self.measure(features).add_(self.embed(tokens))
        for index, layer in enumerate(self.layers):
            hidden = hidden + layer(hidden).relu_() if index % 2 == 0 else layer(hidden).add_(hidden)
            if index == 1:  # a summary of the whole row reaches nodes that are far apart in the graph
                flat = hidden.flatten(0, 1)
                hidden = torch.addmm(flat, self.inform, (self.summarise @ flat).relu_()).view_as(hidden)
        return hidden

    def verdicts(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """The validation decoder: log odds that each cell [node, row] is spoilt, and that each row is."""
        cells, votes = self.validate(hidden).unbind(1)
        return cells - 3, (cells + votes - 3).logsumexp(0)

    def forward(self, tokens: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.verdicts(self.encode(tokens, features))
