"""Teach the screen, and set its bar so that it hides almost nothing from the networks behind it."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from dqwatch.models.detection.cascade import BY_RULE, LEAST_THRESHOLD, Scorer
from dqwatch.models.fit.corruption import Planter
from dqwatch.models.fit.loops import BATCH, Course
from dqwatch.models.fit.optimisation import descend
from dqwatch.models.nn.prefilter import Screen
from dqwatch.models.nn.tiling import run_tiled

_PASSES = 4  # over each lesson, as asking DQuaG costs more than learning
_TRIAL_CELLS = 300_000
_MOST_HIDDEN = 0.001  # of the planted errors that the networks would flag
_LEAST_PASSED = 0.04  # of clean rows: a margin for kinds of error that were not planted
_MOST_PASSED = 0.8


def fit_screen(scorer: Scorer, course: Course, steps: int, rng: np.random.Generator) -> Screen | None:
    """None where it would let so much through that it saves no time."""
    encoder, device = course.encoder, course.device
    screen = Screen(encoder.sizes, scorer.dquag.neighbours).to(device)
    planter, miss_weight = Planter(encoder, course.clean, rng), torch.tensor(4.0, device=device)

    def losses() -> Iterator[Tensor]:
        for rows in course.draws(rng):
            encoded = encoder.encode(planter.plant(rows, 0.6)[0], trained_on=True)
            lessons = zip(*map(course.batches, (encoded.tokens, encoded.features, *scorer.dquag_odds(encoded))))
            for tokens, features, cells, whole in [*lessons] * _PASSES:
                odds = screen.cell_odds(tokens, features)
                by_cell = binary_cross_entropy_with_logits(odds, cells.sigmoid(), reduction="sum") / BATCH
                yield by_cell + binary_cross_entropy_with_logits(
                    odds.logsumexp(0), whole.sigmoid(), pos_weight=miss_weight
                )

    optimiser = torch.optim.AdamW(screen.parameters(), weight_decay=0.05, fused=True)
    descend(optimiser, losses(), steps, 0.02, course.advance)

    size = min(max(_TRIAL_CELLS // len(encoder.nodes), 4000), 8 * steps)
    rows = rng.integers(len(course.clean), size=size)
    spoilt, wrong = planter.plant(rows, 1.0)
    verdicts = scorer.row_scores(spoilt, trained_on=True)
    found = np.flatnonzero(wrong.any(0) & (verdicts > LEAST_THRESHOLD) & (verdicts < BY_RULE))
    if not len(found):
        return None
    of_found, of_clean = (
        run_tiled(screen, device, BATCH, encoded.tokens, encoded.features)[0]
        for encoded in (encoder.encode(frame, True) for frame in (spoilt.take(found), course.clean.take(rows)))
    )
    bar = min(np.quantile(of_found, _MOST_HIDDEN), np.quantile(of_clean, 1 - _LEAST_PASSED))
    screen.bar.fill_(float(bar))
    return screen if np.mean(of_clean > bar) <= _MOST_PASSED else None
