"""Teach the prefilter, and set its bar so that it hides almost nothing from the networks behind it."""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from dqwatch.models.detection.cascade import Cascade
from dqwatch.models.fit.corruption import Corrupter
from dqwatch.models.fit.loops import MINIBATCH_ROWS, Minibatches
from dqwatch.models.fit.optimisation import descend
from dqwatch.models.nn.prefilter import Prefilter
from dqwatch.models.nn.replay import Replay
from dqwatch.models.nn.tiling import run_tiled

# These are set by hand, and checked on public tables.
_SPOILT_SHARE = 0.6  # of the rows in a lesson
_PASSES = 4  # over each lesson, as asking DQuaG costs more than learning
_MISS_WEIGHT = 4.0  # a wrong row that it clears is lost, and a clean one that it passes only costs time
_LEARNING_RATE = 0.02
_WEIGHT_DECAY = 0.05
# The trial that sets the bar has so many cells, and so many rows at the least, unless training was shorter still.
_TRIAL_CELLS = 300_000
_LEAST_TRIAL_ROWS = 4000
_TRIAL_ROWS_PER_STEP = 8
_MOST_HIDDEN = 0.001  # of the planted errors that the networks would flag
_LEAST_PASSED = 0.04  # of clean rows: a margin for kinds of error that were not planted
_MOST_PASSED = 0.8


def distil_prefilter(
    cascade: Cascade, minibatches: Minibatches, steps: int, rng: np.random.Generator
) -> Prefilter | None:
    """A prefilter taught by the cascade's DQuaG; None where it would let so much through that it saves no time."""
    encoder = minibatches.encoder
    device = minibatches.device
    constants = cascade.constants
    prefilter = Prefilter(encoder.sizes, cascade.dquag.neighbours, constants.logit_offset).to(device)
    corrupter = Corrupter(encoder, minibatches.clean, rng)
    miss_weight = torch.tensor(_MISS_WEIGHT, device=device)
    teacher = Replay(torch.no_grad()(deepcopy(cascade.dquag).to(device).forward))

    def batches() -> Iterator[tuple[Tensor, ...]]:
        for rows in minibatches.draws(rng):
            encoded = minibatches.encode(corrupter.plant(rows, _SPOILT_SHARE)[0])
            questions = zip(*map(minibatches.batches, (encoded.tokens, encoded.features)))
            yield from [(*question, *teacher(*question)) for question in questions] * _PASSES

    def loss_of(tokens: Tensor, features: Tensor, cells: Tensor, whole: Tensor) -> Tensor:
        odds = prefilter.cell_odds(tokens, features)
        by_cell = binary_cross_entropy_with_logits(odds, cells.sigmoid(), reduction="sum") / MINIBATCH_ROWS
        wrong = (whole - constants.training_odds).sigmoid()
        return by_cell + binary_cross_entropy_with_logits(odds.logsumexp(0), wrong, pos_weight=miss_weight)

    optimiser = torch.optim.AdamW(prefilter.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    descend(optimiser, loss_of, batches(), steps, _LEARNING_RATE, minibatches.advance)

    size = min(max(_TRIAL_CELLS // len(encoder.nodes), _LEAST_TRIAL_ROWS), _TRIAL_ROWS_PER_STEP * steps)
    rows = rng.integers(len(minibatches.clean), size=size)
    spoilt, wrong = corrupter.plant(rows, 1.0)
    verdicts = cascade.row_scores(spoilt, trained_on=True)
    found = np.flatnonzero(wrong.any(0) & (verdicts > constants.least_threshold) & (verdicts < constants.least_by_rule))
    if not len(found):
        return None
    of_found, of_clean = (
        run_tiled(prefilter, device, MINIBATCH_ROWS, encoded.tokens, encoded.features)[0]
        for encoded in (encoder.encode(frame, True) for frame in (spoilt.take(found), minibatches.clean.take(rows)))
    )
    bar = min(np.quantile(of_found, _MOST_HIDDEN), np.quantile(of_clean, 1 - _LEAST_PASSED))
    prefilter.bar.fill_(float(bar))
    return prefilter if np.mean(of_clean > bar) <= _MOST_PASSED else None
