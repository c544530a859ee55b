"""Fit the two networks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from dqwatch.models.data.backend import Array, to_device, upload
from dqwatch.models.data.columns import CellState
from dqwatch.models.data.frame import Frame
from dqwatch.models.features.codebook import FIRST_VALUE_TOKEN, MAX_TOKENS
from dqwatch.models.features.encoding import Encoded, Encoder
from dqwatch.models.fit.corruption import Corrupter
from dqwatch.models.fit.optimisation import descend
from dqwatch.models.fit.smoothing import Smoothing
from dqwatch.models.nn.cdc import CDC, CDC_INPUTS, TokenHead
from dqwatch.models.nn.dquag import DQuaG

# The numbers here are set by hand, unless a comment says otherwise.

# Larger batches spread the cost of each call, and take more memory.
MINIBATCH_ROWS = 256
_BATCHES_PLANTED_AT_ONCE = 32

# How long to train: passes over the rows, within the least and most steps. The least is for small tables, and the most
# bounds the time that a large one takes.
_DQUAG_PASSES = 110
_DQUAG_STEPS = (300, 3000)
_CDC_PASSES = 55
_CDC_STEPS = (150, 2000)

# AdamW. Higher rates learn more in so few steps, and less steadily.
_DQUAG_RATE = 0.01  # at its peak; the DQuaG paper has the same rate
_CDC_RATE = 0.006
_BETAS = (0.9, 0.99)

# Weight decay: more keeps a network from knowing rows by heart, and blurs what it learns.
_CDC_DECAY = 0.4
_DQUAG_DECAY = 0.2  # with `_DECAY_ROWS` training rows
_DECAY_ROWS = 20_000
_DECAY_POWER = 0.8  # how fast it grows with fewer rows
_DQUAG_DECAY_LIMITS = (0.1, 1.0)
_OWN_TOKEN_DECAY = 2.5  # times that of the other weights

# What DQuaG learns from: clean and spoilt rows in balance, and repair as a side task that must not cost detection.
SPOILT_SHARE = 0.5
_REPAIRS_PER_NODE = 12  # the most spoilt cells in a minibatch that the repair decoder learns from
_REPAIR_WEIGHT = 0.1  # of its loss beside the validation decoder's; the DQuaG paper has 1
_FORGETTING = 16  # a token with this many rows is hidden half of the time

# What CDC learns from: rows with enough cells hidden to do without a few, and enough left to predict from. Each row
# draws the share to hide, up to the lower of these.
_MOST_HIDDEN_SHARE = 0.2
_MOST_HIDDEN_CELLS = 3  # on average
_PSEUDO_COUNT = 0.1  # gives a token that no row has a finite first bias

# Gaussian bumps along a number's ranks, as standard normal scores. Wider ones share more between tokens, and blur more.
_BUMPS = np.linspace(-3, 3, 13)
_BUMP_WIDTH = 0.6


@dataclass
class Minibatches:
    """The clean rows that the networks are fitted on, encoded once.

    `tokens` is [node, row], and CDC's `inputs` are [node, input, row]. `rarity` [node, token] is the chance that a
    token is hidden from DQuaG in training.
    """

    encoder: Encoder
    clean: Frame
    device: torch.device
    advance: Callable[[], None]  # is called after each step of training

    def __post_init__(self) -> None:
        self.tokens = np.empty((len(self.encoder.nodes), len(self.clean)), np.int64)
        self.inputs = np.empty((len(self.tokens), CDC_INPUTS, len(self.clean)), np.float32)
        start = 0
        for rows in self.clean.batches():
            encoded = self.encoder.encode(rows, trained_on=True)
            here = slice(start, start + len(rows))
            self.tokens[:, here] = encoded.tokens
            self.inputs[:, :, here] = encoded.features[:, :CDC_INPUTS]
            start = here.stop
        self.rarity = np.zeros((len(self.tokens), MAX_TOKENS))
        for rarity, book in zip(self.rarity, self.encoder.codebooks):
            rarity[FIRST_VALUE_TOKEN : book.size] = _FORGETTING / (_FORGETTING + book.token_counts[FIRST_VALUE_TOKEN:])

    def batches(self, array: Array) -> tuple[Tensor, ...]:
        """Cut the last axis, a multiple of `MINIBATCH_ROWS` long, into contiguous minibatches on the device."""
        return to_device(array, self.device).unflatten(-1, (-1, MINIBATCH_ROWS)).movedim(-2, 0).contiguous().unbind()

    def encode(self, frame: Frame) -> Encoded:
        """Rows that were made from the clean ones, encoded on the device that learns from them."""
        if self.device.type != "cpu":
            frame = Frame(*upload([frame.values, frame.states], self.device))
        return self.encoder.encode(frame, trained_on=True)

    def draws(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Indices of the rows for the next several minibatches, without end, each row as often as any other."""
        wanted = MINIBATCH_ROWS * _BATCHES_PLANTED_AT_ONCE
        waiting = np.empty(0, int)
        while True:
            while len(waiting) < wanted:
                waiting = np.concatenate([waiting, rng.permutation(len(self.clean))])
            yield waiting[:wanted]
            waiting = waiting[wanted:]


def planned_steps(rows: int) -> tuple[int, int]:
    """How many steps DQuaG and CDC each train for on so many rows.

    DQuaG meets fresh errors on each pass. CDC gets fewer, as it would learn few rows by heart.
    """
    steps_per_pass = rows / MINIBATCH_ROWS
    dquag_steps = int(np.clip(_DQUAG_PASSES * steps_per_pass, *_DQUAG_STEPS))
    cdc_steps = int(np.clip(_CDC_PASSES * steps_per_pass, *_CDC_STEPS))
    return dquag_steps, cdc_steps


def fit_dquag(network: DQuaG, minibatches: Minibatches, steps: int, rng: np.random.Generator) -> None:
    """Train the network in place, on rows with planted errors, to find the wrong cells and their clean tokens."""
    encoder = minibatches.encoder
    corrupter = Corrupter(encoder, minibatches.clean, rng)
    own_columns = [node.column for node in encoder.nodes]
    judged = np.array([node.judged for node in encoder.nodes])[:, None]
    rarity = to_device(minibatches.rarity, minibatches.device)

    def batches() -> Iterator[tuple[Tensor, ...]]:
        for rows in minibatches.draws(rng):
            frame, wrong = corrupter.plant(rows, SPOILT_SHARE)
            encoded = minibatches.encode(frame)
            tokens = torch.as_tensor(encoded.tokens)
            # A rare token must not become a name by which the network knows a row.
            forgotten = to_device(rng.random(tuple(tokens.shape)), tokens.device) < rarity.gather(1, tokens)
            arrays = (
                tokens.masked_fill(forgotten, CellState.MASKED),
                encoded.features,
                (wrong[own_columns] & judged).astype(np.float32),
                minibatches.tokens[:, rows],
            )
            yield from zip(*map(minibatches.batches, arrays))

    def loss_of(tokens: Tensor, features: Tensor, spoilt: Tensor, truth: Tensor) -> Tensor:
        hidden = network.encode(tokens, features)
        cells, whole = network.verdicts(hidden)
        validation = functional.binary_cross_entropy_with_logits(cells, spoilt, reduction="sum")
        validation += functional.binary_cross_entropy_with_logits(whole, spoilt.amax(0), reduction="sum")
        counts, picked = spoilt.topk(_REPAIRS_PER_NODE)
        guesses = network.repair(hidden.gather(2, picked[:, None].expand(-1, hidden.shape[1], -1)))
        repair = functional.cross_entropy(guesses, truth.gather(1, picked), reduction="none")
        return (validation + _REPAIR_WEIGHT * (repair * counts).sum()) / MINIBATCH_ROWS

    with _smoothed([(network.embed, _bumps(encoder))]):
        descend(_optimiser(network, _decay(minibatches)), loss_of, batches(), steps, _DQUAG_RATE, minibatches.advance)


def cdc_batches(
    minibatches: Minibatches, targets: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> Iterator[tuple[Tensor, ...]]:
    """Minibatches of (tokens, inputs, targets) without end, with a few cells hidden, as wrong ones will be.

    `targets` takes the indices of rows, and gives what is to be predicted for them, with the rows on its last axis.
    """
    for rows in minibatches.draws(rng):
        tokens = minibatches.tokens[:, rows]
        most_hidden = min(_MOST_HIDDEN_SHARE, _MOST_HIDDEN_CELLS / len(tokens))
        hidden = rng.random(tokens.shape) < rng.uniform(0, most_hidden, len(rows))
        arrays = (
            np.where(hidden, CellState.MASKED, tokens),
            minibatches.inputs[:, :, rows] * ~hidden[:, None],
            targets(rows),
        )
        yield from zip(*map(minibatches.batches, arrays))


def fit_cdc(
    network: CDC, minibatches: Minibatches, steps: int, rng: np.random.Generator, smoothing: Smoothing | None = None
) -> None:
    """Train the network in place to predict each cell's token from the rest of its row.

    With `smoothing`, a rare category is also the right answer in a few rows at random.
    """

    def targets(rows: np.ndarray) -> np.ndarray:
        return smoothing.of_tokens(minibatches.tokens[:, rows], rng) if smoothing else minibatches.tokens[:, rows]

    def loss_of(tokens: Tensor, inputs: Tensor, wanted: Tensor) -> Tensor:
        predictions = network.predictions(network.contexts(tokens, inputs))
        by_head = [chances.gather(1, wanted[nodes, None]).sum() for nodes, chances in predictions]
        return -torch.stack(by_head).sum() / MINIBATCH_ROWS

    bumps = _bumps(minibatches.encoder)
    tables: list[tuple[nn.Module, list[Tensor]]] = [(network.embed, bumps)]
    for head in network.heads:
        assert isinstance(head, TokenHead)
        nodes = head.nodes.tolist()
        tables.append((head.linear, [bumps[node] for node in nodes]))
        for at, node in enumerate(nodes):  # start from each column's own frequencies
            counts = np.bincount(minibatches.tokens[node], minlength=network.sizes[node]) + _PSEUDO_COUNT
            head.linear.bias.data[at, : len(counts), 0] = torch.from_numpy(np.log(counts / counts.sum()))
    with _smoothed(tables):
        batches = cdc_batches(minibatches, targets, rng)
        descend(_optimiser(network, _CDC_DECAY), loss_of, batches, steps, _CDC_RATE, minibatches.advance)


def _decay(minibatches: Minibatches) -> float:
    """DQuaG's weight decay: the fewer the rows, the sooner a network knows them by heart."""
    decay = _DQUAG_DECAY * (_DECAY_ROWS / len(minibatches.clean)) ** _DECAY_POWER
    return float(np.clip(decay, *_DQUAG_DECAY_LIMITS))


def _optimiser(network: nn.Module, decay: float) -> torch.optim.Optimizer:
    def decay_of(name: str) -> float:
        """What a token learns for itself, and not with its neighbours, is the likeliest to be noise."""
        return 0 if "bias" in name else _OWN_TOKEN_DECAY * decay if "original" in name else decay

    groups: dict[float, list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        groups.setdefault(decay_of(name), []).append(parameter)
    settings = [{"params": parameters, "weight_decay": own} for own, parameters in groups.items()]
    return torch.optim.AdamW(settings, betas=_BETAS, fused=True)


def _bumps(encoder: Encoder) -> list[Tensor]:
    """For each node [token, bump]: overlapping bumps along a number's ranks; none for categories."""
    found = []
    for book, ordered in zip(encoder.codebooks, encoder.ordered):
        bumps = np.exp(-(((book.token_means(book.scores)[:, None] - _BUMPS) / _BUMP_WIDTH) ** 2)) * ordered
        bumps[:FIRST_VALUE_TOKEN] = 0
        found.append(torch.tensor(bumps, dtype=torch.float32))
    return found


class _Smooth(nn.Module):
    """Lets tokens of neighbouring values learn from each other's rows."""

    def __init__(self, bumps: list[Tensor], weight: Tensor) -> None:
        super().__init__()
        self.bumps = nn.utils.rnn.pad_sequence(bumps, batch_first=True).to(weight.device)
        self.shared = nn.Parameter(weight.new_zeros(len(bumps), len(_BUMPS), weight.shape[-1]))
        unpadded = [node * self.bumps.shape[1] + torch.arange(len(own)) for node, own in enumerate(bumps)]
        self.unpadded = torch.cat(unpadded).to(weight.device)

    def forward(self, own: Tensor) -> Tensor:
        """`own` is [node, token, width], or the same with the nodes' tokens end to end."""
        smooth = self.bumps @ self.shared
        return own + (smooth if own.dim() == 3 else smooth.flatten(0, 1).index_select(0, self.unpadded))


@contextmanager
def _smoothed(tables: list[tuple[nn.Module, list[Tensor]]]) -> Iterator[None]:
    """Within it, these modules' weights are `_Smooth`.

    Afterwards the shared parts are folded into plain weights, so that they cost nothing when scoring.
    """
    for module, bumps in tables:
        parametrize.register_parametrization(module, "weight", _Smooth(bumps, module.get_parameter("weight")))
    yield
    for module, _ in tables:
        parametrize.remove_parametrizations(module, "weight")
