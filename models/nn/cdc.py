"""CDC (Jäger and Bießmann, AISTATS 2024): for each column, a predictor of its value from all the others."""

from collections.abc import Iterator, Sequence
from itertools import chain

import torch
from torch import Tensor, nn

from dqwatch.models.nn.layers import NodeLinear, TokenEmbedding

CDC_INPUTS = 2  # a cell's score and size
# These are set by hand. The first two shape the stored weights, so a change needs a new model format.
CDC_WIDTH = 64
_SIZE_CLASSES = (16, 64, 128, 256)  # nodes with up to so many tokens share a head
_IMPOSSIBLE = -60.0  # the log chance of a token that a node does not have
_INPUT_GAIN = 0.3  # of the first weights
_HEAD_GAIN = 0.05  # small, so that a head starts from its column's own frequencies


class TokenHead(nn.Module):
    """Predicts the tokens of nodes that have about as many, so that little work goes into padding."""

    nodes: Tensor
    padding: Tensor

    def __init__(self, nodes: Sequence[int], sizes: Sequence[int]) -> None:
        super().__init__()
        own = torch.tensor([sizes[node] for node in nodes])
        unused = torch.arange(int(own.max()))[None, :, None] >= own[:, None, None]
        self.register_buffer("nodes", torch.tensor(nodes), persistent=False)
        self.register_buffer("padding", unused * _IMPOSSIBLE, persistent=False)
        self.linear = NodeLinear(len(nodes), CDC_WIDTH, int(own.max()), gain=_HEAD_GAIN)

    def forward(self, hidden: Tensor) -> Tensor:
        """[own node, token, row]: log chances, from the contexts of its own nodes."""
        return torch.baddbmm(self.linear.bias + self.padding, self.linear.weight, hidden).log_softmax(1)


class CDC(nn.Module):
    """All the leave-one-out predictors as one network: each sees the sum of the row less its own cell."""

    by_head: Tensor
    unpadded: Tensor

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.sizes = sizes
        self.embed = TokenEmbedding(sizes, CDC_WIDTH)
        self.measure = NodeLinear(len(sizes), CDC_INPUTS, CDC_WIDTH, gain=_INPUT_GAIN)
        self.first = NodeLinear(len(sizes), CDC_WIDTH, CDC_WIDTH)
        self.second = NodeLinear(len(sizes), CDC_WIDTH, CDC_WIDTH)
        classes: dict[int, list[int]] = {}
        for node, size in enumerate(sizes):
            classes.setdefault(min(limit for limit in _SIZE_CLASSES if size <= limit), []).append(node)
        self.heads = nn.ModuleList(TokenHead(nodes, sizes) for nodes in classes.values())
        self.register_buffer("by_head", torch.tensor([*chain(*classes.values())]), persistent=False)
        self._head_lengths = [*map(len, classes.values())]
        starts: dict[int, int] = {}  # of each node, in the heads' outputs end to end
        start = 0
        for nodes in classes.values():
            width = max(sizes[node] for node in nodes)
            starts |= {node: start + at * width for at, node in enumerate(nodes)}
            start += len(nodes) * width
        unpadded = torch.cat([starts[node] + torch.arange(size) for node, size in enumerate(sizes)])
        self.register_buffer("unpadded", unpadded, persistent=False)

    def contexts(self, tokens: Tensor, inputs: Tensor) -> Tensor:
        """[node, width, row]: what the other cells of the row say of each."""
        cells = self.measure(inputs).add_(self.embed(tokens))
        hidden = self.first(cells.sum(0) - cells).relu_()
        return self.second(hidden).relu_() + hidden

    def predictions(self, hidden: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Groups of nodes, with the log chances [node, token, row] of their tokens."""
        # One selection for all heads, as the gradient of each is as large as all the contexts.
        for head, own in zip(self.heads, hidden.index_select(0, self.by_head).split(self._head_lengths)):
            assert isinstance(head, TokenHead)
            yield head.nodes, head(own)

    def token_chances(self, tokens: Tensor, inputs: Tensor) -> tuple[Tensor]:
        """[token, row]: the log chances of all the nodes' tokens, end to end."""
        heads = [chances.flatten(0, 1) for _, chances in self.predictions(self.contexts(tokens, inputs))]
        return (torch.cat(heads).index_select(0, self.unpadded),)

    def forward(self, tokens: Tensor, inputs: Tensor) -> Tensor:
        """[node, token, row]: the log chance of each token, given the rest of its row."""
        chances = inputs.new_full((len(self.sizes), max(self.sizes), tokens.shape[1]), _IMPOSSIBLE)
        for nodes, predicted in self.predictions(self.contexts(tokens, inputs)):
            chances[nodes, : predicted.shape[1]] = predicted
        return chances
