"""Teach the prefilter, and set its bar so that it hides almost nothing from the networks behind it."""

import math
from copy import deepcopy
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from dqwatch.models.detection.cascade import Cascade
from dqwatch.models.features.encoding import Encoded
from dqwatch.models.fit.corruption import Corrupter
from dqwatch.models.fit.loops import Minibatches, optimiser_for
from dqwatch.models.fit.optimisation import descend
from dqwatch.models.fit.threads import second_thread
from dqwatch.models.nn.prefilter import Prefilter
from dqwatch.models.nn.replay import Replay
from dqwatch.models.nn.tiling import run_tiled

# These are set by hand, and checked on public tables.
_SPOILT_SHARE = 0.6  # of the rows in a lesson
_PASSES = 4  # over each lesson, as asking DQuaG costs more than learning
_MISS_WEIGHT = 4.0  # a wrong row that it clears is lost, and a clean one that it passes only costs time
_LEARNING_RATE = 0.025
_WEIGHT_DECAY = 0.05
# The trial that sets the bar has so many cells, and so many rows at the least, unless training was shorter still.
_TRIAL_CELLS = 300_000
_LEAST_TRIAL_ROWS = 4000
_TRIAL_ROWS_PER_STEP = 24
_TRIAL_TILE = 256
_MOST_HIDDEN = 0.001  # of the planted errors that the networks would flag
_LEAST_PASSED = 0.04  # of clean rows: a margin for kinds of error that were not planted
_FEW_PASSED = 0.06  # with more, it takes a further course
_MOST_COURSES = 3
_MOST_PASSED = 0.8


def distil_prefilter(
    cascade: Cascade, minibatches: Minibatches, steps: int, rng: np.random.Generator
) -> Prefilter | None:
    """A prefilter taught by the cascade's DQuaG; None where it would let so much through that it saves no time.

    It learns in courses of so many `steps`. One is enough for most tables.
    """
    encoder = minibatches.encoder
    device = minibatches.device
    constants = cascade.constants
    prefilter = Prefilter(encoder.sizes, cascade.dquag.neighbours, constants.logit_offset).to(device)
    corrupter = Corrupter(encoder, minibatches.clean, rng)
    miss_weight = torch.tensor(_MISS_WEIGHT, device=device)
    teacher = Replay(torch.no_grad()(deepcopy(cascade.dquag).to(device).forward))

    def lesson(rows: np.ndarray) -> list[tuple[Tensor, ...]]:
        encoded = minibatches.encode(corrupter.plant(rows, _SPOILT_SHARE)[0])
        questions = zip(*map(minibatches.batches, (encoded.tokens, encoded.features)))
        return [(*question, *teacher(*question)) for question in questions] * _PASSES

    def loss_of(tokens: Tensor, features: Tensor, cells: Tensor, whole: Tensor) -> Tensor:
        odds = prefilter.cell_odds(tokens, features)
        by_cell = binary_cross_entropy_with_logits(odds, cells.sigmoid(), reduction="sum") / minibatches.rows
        wrong = (whole - constants.training_odds).sigmoid()
        return by_cell + binary_cross_entropy_with_logits(odds.logsumexp(0), wrong, pos_weight=miss_weight)

    with second_thread() as beside:
        trial = beside.submit(_trial, cascade, minibatches, steps, rng.spawn(1)[0])
        for _ in range(_MOST_COURSES):
            lessons = chain.from_iterable(minibatches.prepared(lesson, math.ceil(steps / _PASSES), rng))
            optimiser = optimiser_for(prefilter, _WEIGHT_DECAY)
            descend(optimiser, loss_of, lessons, steps, _LEARNING_RATE, minibatches.advance)
            missable, clean = trial.result()
            if not missable.tokens.size:
                return None
            if (passed := _set_bar(prefilter, missable, clean)) <= _FEW_PASSED:
                break
    return prefilter if passed <= _MOST_PASSED else None


def _trial(cascade: Cascade, minibatches: Minibatches, steps: int, rng: np.random.Generator) -> tuple[Encoded, Encoded]:
    """Spoilt rows that the networks flag and no rule does, and clean rows."""
    encoder = cascade.encoder
    constants = cascade.constants
    size = min(max(_TRIAL_CELLS // len(encoder.nodes), _LEAST_TRIAL_ROWS), _TRIAL_ROWS_PER_STEP * steps)
    rows = rng.integers(len(minibatches.clean), size=size)
    spoilt, wrong = Corrupter(encoder, minibatches.clean, rng).plant(rows, 1.0)
    verdicts = cascade.row_scores(spoilt, trained_on=True)
    found = np.flatnonzero(wrong.any(0) & (verdicts > constants.least_threshold) & (verdicts < constants.least_by_rule))
    return encoder.encode(spoilt.take(found), True), encoder.encode(minibatches.clean.take(rows), True)


def _set_bar(prefilter: Prefilter, missable: Encoded, clean: Encoded) -> float:
    """Returns the share of the clean rows that pass it."""
    of_missable, of_clean = (
        run_tiled(prefilter, prefilter.bar.device, _TRIAL_TILE, rows.tokens, rows.features)[0]
        for rows in (missable, clean)
    )
    bar = min(np.quantile(of_missable, _MOST_HIDDEN), np.quantile(of_clean, 1 - _LEAST_PASSED))
    prefilter.bar.fill_(float(bar))
    return float(np.mean(of_clean > bar))
