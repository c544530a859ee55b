"""The fast layers against torch-geometric's, with one set of weights for all nodes as those have."""

import pytest
import torch
from torch import nn
from torch_geometric.nn import GATConv, GINConv

from dqwatch.models.features.encoding import FEATURES
from dqwatch.models.nn.cdc import CDC, CDC_INPUTS
from dqwatch.models.nn.dquag import DQuaG
from dqwatch.models.nn.layers import GraphAttention, GraphIsomorphism
from dqwatch.models.nn.prefilter import Prefilter

NEIGHBOURS = torch.tensor([[1, 2], [0, 3], [4, 1], [0, 2], [3, 2]])
EDGES = torch.stack([NEIGHBOURS.flatten(), torch.arange(5).repeat_interleave(2)])
WIDTH = 8
SIZES = [9, 20, 70, 12, 9]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def assert_same(fast, oracle):
    hidden = torch.randn(5, WIDTH, 3)
    expected = torch.stack([oracle(hidden[:, :, row], EDGES) for row in range(3)], 2)
    torch.testing.assert_close(fast(hidden), expected)


def test_attention_is_gat():
    fast = GraphAttention(NEIGHBOURS, WIDTH)
    oracle = GATConv(WIDTH, WIDTH, bias=False)
    fast.project.weight.copy_(oracle.lin.weight)
    fast.attend.weight.copy_(torch.cat([oracle.att_src[0], oracle.att_dst[0]]))
    assert_same(fast, oracle)


def test_isomorphism_is_gin():
    fast = GraphIsomorphism(NEIGHBOURS, WIDTH)
    oracle = GINConv(nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH)), eps=0.25)
    fast.edge_weight.copy_(torch.tensor([1.25, 1, 1]))
    for own, theirs in ((fast.first, oracle.nn[0]), (fast.second, oracle.nn[2])):
        own.weight.copy_(theirs.weight)
        own.bias.copy_(theirs.bias[:, None])
    assert_same(fast, oracle)


def test_in_a_wide_table_a_screened_cell_hears_its_neighbours_and_no_others():
    ring = (torch.arange(60)[:, None] + torch.arange(1, 7)) % 60
    prefilter = Prefilter([9] * 60, ring, -3.0)
    tokens = torch.full((60, 8), 7)
    features = torch.randn(60, len(FEATURES), 8)
    before = prefilter.cell_odds(tokens, features)
    features[10] += 3
    assert (prefilter.cell_odds(tokens, features) != before).any(1).nonzero().flatten().tolist() == [6, 7, 8, 9, 10]


def test_a_predictor_does_not_see_its_own_cell():
    network = CDC(SIZES)
    tokens = torch.full((5, 1), 7)
    inputs = torch.zeros(5, CDC_INPUTS, 1)
    before = network(tokens, inputs)
    tokens[2] = 30
    inputs[2] = 2.0
    after = network(tokens, inputs)
    torch.testing.assert_close(after[2], before[2])
    assert not torch.allclose(after[1], before[1])


def test_the_networks_keep_all_their_tensors_on_their_device():
    """PyTorch's meta device refuses to mix with the CPU, as CUDA does."""
    tokens = torch.zeros(5, 4, dtype=torch.long, device="meta")
    features = torch.zeros(5, len(FEATURES), 4, device="meta")
    cells, rows = DQuaG(SIZES, NEIGHBOURS, -3.0).to("meta")(tokens, features)
    chances = CDC(SIZES).to("meta")(tokens, features[:, :CDC_INPUTS])
    assert [(t.device.type, *t.shape) for t in (cells, rows, chances)] == [
        ("meta", 5, 4),
        ("meta", 4),
        ("meta", 5, 70, 4),
    ]
