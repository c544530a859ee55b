"""Layers on tensors laid out as [node, width, row], with separate weights for each node.

Rows innermost makes every step a long contiguous vector operation or one batched matrix product.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_NEGATIVE_SLOPE = 0.2  # of the attention's LeakyReLU, as in torch-geometric's GATConv
# How the first weights are drawn, set by hand. What is added to a cell's state starts small.
_EMBEDDING_DEVIATION = 0.05
_OUTPUT_GAIN = 0.5
_ATTENTION_GAIN = 0.3
_EDGE_WEIGHT = 0.3  # beside 1 for a node's own state


class NodeLinear(nn.Module):
    """A linear layer for each node. `gain` scales its first weights."""

    def __init__(self, nodes: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(nodes, outputs, inputs) * gain / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(nodes, outputs, 1))

    def forward(self, hidden: Tensor) -> Tensor:
        """From [node, input, row] to [node, output, row]."""
        return torch.baddbmm(self.bias, self.weight, hidden)


class TokenEmbedding(nn.Module):
    """A learned vector for each token of each node, all in one table."""

    starts: Tensor

    def __init__(self, sizes: Sequence[int], width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(sum(sizes), width) * _EMBEDDING_DEVIATION)
        self.register_buffer("starts", torch.tensor([0, *sizes[:-1]]).cumsum(0)[:, None], persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """From tokens [node, row] to their vectors [node, width, row]."""
        rows = self.weight.index_select(0, (tokens + self.starts).flatten())
        return rows.view(*tokens.shape, -1).transpose(1, 2)


class GraphAttention(nn.Module):
    """GAT over each node's fixed number of neighbours and itself."""

    heard: Tensor

    def __init__(self, neighbours: Tensor, width: int) -> None:
        super().__init__()
        nodes = len(neighbours)
        self.register_buffer("heard", torch.cat([torch.arange(nodes)[None], neighbours.T]), persistent=False)
        self.project = NodeLinear(nodes, width, width, gain=_OUTPUT_GAIN)
        self.attend = NodeLinear(nodes, width, 2, gain=_ATTENTION_GAIN)  # a node's scores as speaker and as listener
        self.edge_bias = nn.Parameter(torch.zeros(*self.heard.shape, 1))

    def forward(self, hidden: Tensor) -> Tensor:
        """For each node, the mean of its own and its neighbours' messages, weighted by attention."""
        messages = self.project(hidden)
        speaker, listener = self.attend(messages).unbind(1)
        speakers = speaker.index_select(0, self.heard.flatten()).view(*self.heard.shape, -1)
        weights = (
            (functional.leaky_relu(speakers + listener, _NEGATIVE_SLOPE) + self.edge_bias)
            .softmax(0)
            .unsqueeze(2)
            .unbind()
        )
        result = messages * weights[0]
        for heard, weight in zip(self.heard[1:], weights[1:]):
            result.addcmul_(messages.index_select(0, heard), weight)
        return result


class GraphIsomorphism(nn.Module):
    """GIN with a learned weight on each edge; a node's own weight is 1 + epsilon."""

    heard: Tensor

    def __init__(self, neighbours: Tensor, width: int) -> None:
        super().__init__()
        nodes, degree = neighbours.shape
        self.register_buffer("heard", torch.cat([torch.arange(nodes)[:, None], neighbours], 1), persistent=False)
        self.edge_weight = nn.Parameter(torch.tensor([1.0] + [_EDGE_WEIGHT] * degree).repeat(nodes, 1))
        self.first = NodeLinear(nodes, width, width)
        self.second = NodeLinear(nodes, width, width, gain=_OUTPUT_GAIN)

    def forward(self, hidden: Tensor) -> Tensor:
        """For each node, a perceptron of the weighted sum of its own and its neighbours' states."""
        adjacency = hidden.new_zeros(len(hidden), len(hidden)).scatter_add(1, self.heard, self.edge_weight)
        summed = (adjacency @ hidden.flatten(1)).view_as(hidden)
        return self.second(self.first(summed).relu_())
