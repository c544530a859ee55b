"""Let the nodes of a wide table learn from each other's errors, as each meets too few of its own."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from torch import Tensor

from dqwatch.models.nn.layers import NodeLinear


@contextmanager
def pooled(layers: Iterable[NodeLinear]) -> Iterator[None]:
    """All nodes start with the first one's weights in these layers. Within it, each also follows the mean gradient."""
    with ExitStack() as hooks:
        for layer in layers:
            for weight in layer.parameters():
                weight.data[1:] = weight.data[0]
                hooks.enter_context(weight.register_hook(_with_mean))
        yield


def _with_mean(gradient: Tensor) -> Tensor:
    """The mean is weighted so that it is as noisy as a node's own."""
    return gradient.add(gradient.mean(0), alpha=len(gradient) ** 0.5)
