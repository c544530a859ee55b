"""The feature graph: which nodes each node listens to."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from dqwatch.models.features.encoding import SCORE, Encoded, Encoder
from dqwatch.models.recipe import GivenGraph

NEIGHBOURS = 6  # set by hand: more would give each node more context, and make each layer slower
_LEVELS = 16  # that a node is cut into for mutual information; set by hand, as more would need a larger sample

# What adds to two nodes' normalised mutual information, which is from 0 to 1. Set by hand: the first two can lift a
# pair that shares little by itself, and the last outweighs all else.
_PARTIAL_WEIGHT = 0.3  # times one's weight in the other's regression
_RELATION_WEIGHT = 0.2  # divided by the number of the relation's members
_GIVEN_WEIGHT = 100

_TINY = 1e-9  # keeps quotients finite


def feature_graph(encoder: Encoder, sample: Encoded, given: GivenGraph | None, degree: int = NEIGHBOURS) -> np.ndarray:
    """[node, neighbour]: the `given` edges first, then partners in a relation and nodes that share most information."""
    count = len(encoder.nodes)
    levels = [
        _levels(sample.tokens[at], sample.features[at, SCORE] if encoder.ordered[at] else None) for at in range(count)
    ]
    closeness = np.zeros((count, count))
    for one, other in combinations(range(count), 2):
        closeness[one, other] = closeness[other, one] = _shared_information(levels[one], levels[other])
    # Columns that tell about each other only once the rest are known, such as the parts of a total.
    partial = np.abs(encoder.regressions[0, :, :-1])
    closeness += _PARTIAL_WEIGHT * partial / np.maximum(np.diag(partial), _TINY)[:, None]
    for relation in encoder.relations:
        members = [encoder.node_of[column] for column in relation.members if column in encoder.node_of]
        closeness[np.ix_(members, members)] += _RELATION_WEIGHT / len(relation.members)
    for one, other in node_pairs(encoder, given) if given else ():
        closeness[[one, other], [other, one]] += _GIVEN_WEIGHT
    np.fill_diagonal(closeness, -1)
    return np.argsort(-closeness, axis=1, kind="stable")[:, : min(degree, max(count - 1, 1))]


def node_pairs(encoder: Encoder, given: GivenGraph) -> list[tuple[int, int]]:
    """The given edges as pairs of node indices, less those with a column that the networks do not judge."""
    nodes = {encoder.columns[column].name: node for column, node in encoder.node_of.items()}
    return [(nodes[one], nodes[other]) for one, other in given.edges if one in nodes and other in nodes]


def named_pairs(names: Sequence[str], edges: Iterable[tuple[int, int]]) -> list[tuple[str, str]]:
    """Each pair of columns once, from the edges between their nodes."""
    pairs = ((names[min(edge)], names[max(edge)]) for edge in edges)
    return [*dict.fromkeys(pair for pair in pairs if pair[0] != pair[1])]


def _levels(tokens: np.ndarray, scores: np.ndarray | None) -> np.ndarray:
    _, codes, counts = np.unique(tokens, return_inverse=True, return_counts=True)
    if scores is None or len(counts) <= _LEVELS:
        return np.minimum(np.argsort(np.argsort(-counts, kind="stable"))[codes], _LEVELS - 1)
    return ((np.cumsum(counts) - counts / 2) / len(tokens) * _LEVELS).astype(int)[codes]


def _shared_information(one: np.ndarray, other: np.ndarray) -> float:
    joint = np.bincount(one * _LEVELS + other, minlength=_LEVELS**2).reshape(_LEVELS, _LEVELS) / len(one)
    apart = _entropy(joint.sum(0)) + _entropy(joint.sum(1))
    return 2 * (apart - _entropy(joint)) / max(apart, _TINY)


def _entropy(shares: np.ndarray) -> float:
    shares = shares[shares > 0]
    return float(-(shares * np.log(shares)).sum())
