import math

import numpy as np
import pytest
from scipy.stats import binom, kstest

from dqwatch.models import conformal
from tests.helpers import some_orders, table_of

SPLITS = 4000


@pytest.fixture(scope="module")
def clean_scores(model):
    """Real row scores. Most rows tie as cleared, so ties are broken at random, as the lower bound needs."""
    framer = model.framer
    scores = model.method.scorer.row_scores(framer.frame(framer.arrays(table_of(some_orders(8000, seed=5)))))
    return scores + np.random.default_rng(0).uniform(0, 1e-6, len(scores))


@pytest.mark.parametrize(("rate", "held_out"), [(0.01, 99), (0.01, 450), (0.05, 30), (0.2, 12)])
def test_the_false_flag_rate_holds_from_both_sides_over_repeated_splits(clean_scores, rate, held_out):
    rng, flagged = np.random.default_rng(1), []
    for _ in range(SPLITS):
        drawn = rng.choice(clean_scores, held_out + 200, replace=False)
        flagged.append(np.mean(drawn[held_out:] > conformal.threshold(np.sort(drawn[:held_out]), rate)))
    exact = math.floor(rate * (held_out + 1) + 1e-9) / (held_out + 1)
    assert rate - 1 / (held_out + 1) < exact <= rate
    assert np.mean(flagged) == pytest.approx(exact, abs=4 * np.std(flagged) / SPLITS**0.5)


def test_p_values_of_clean_rows_are_uniform(clean_scores):
    assert kstest(conformal.p_values(np.sort(clean_scores[:7000]), clean_scores[7000:]), "uniform").pvalue > 0.001


@pytest.mark.parametrize("rate", [0.3, 0.05, 0.01, 0.003, 0.001])
def test_the_rows_needed_are_the_fewest_that_give_a_threshold(rate):
    needed = conformal.rows_needed(rate)
    assert conformal.threshold(np.zeros(needed), rate) == 0
    assert conformal.threshold(np.zeros(needed - 1), rate) == math.inf


def test_the_whole_model_keeps_its_rate_on_new_clean_rows(model):
    findings = model.check(table_of(some_orders(20_000, seed=9))).findings
    assert len({finding.row for finding in findings}) <= binom.ppf(0.999, 20_000, 0.01)
    assert not any(finding.applied for finding in findings)
