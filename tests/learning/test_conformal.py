import math

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import beta, binom, kstest

from dqwatch.models.detection import conformal
from tests.helpers import LIKELY, some_orders, table_of, train

SPLITS = 4000


@pytest.fixture(scope="module")
def clean_scores(model):
    """Real row scores. Most rows tie as cleared, so ties are broken at random, as the lower bound needs."""
    framer = model.parts[0].framer
    scores = model.parts[0].method.cascade.row_scores(framer.frame(framer.arrays(table_of(some_orders(8000, seed=5)))))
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
    findings = model.check(table_of(some_orders(20_000, seed=9))).reported()
    assert len({finding.row for finding in findings}) <= binom.ppf(0.999, 20_000, 0.01)
    assert not any(finding.applied for finding in findings)


def noisy_readings(rows, seed):
    """Sensors that agree, but for a few readings that are truly ten times as high, and look just like errors."""
    rng = np.random.default_rng(seed)
    readings = rng.lognormal(4, 0.2, rows) * rng.normal(1, 0.01, (4, rows))
    spiked = np.flatnonzero(rng.random(rows) < 0.045)
    readings[rng.integers(4, size=len(spiked)), spiked] *= 10
    return pa.table({f"sensor{at}": own.round(3) for at, own in enumerate(readings)})


@pytest.mark.parametrize("rate", [0.015, 0.003])
def test_on_a_noisy_table_the_quantile_decides_and_keeps_the_rate_from_both_sides(rate):
    model, new = train(noisy_readings(10_000, seed=0), false_flag_rate=rate), noisy_readings(40_000, seed=1)
    held_out = model.provenance.held_out
    above = math.floor(rate * (held_out + 1))
    least, most = beta.ppf([0.001, 0.999], above, held_out + 1 - above)  # of one model's own rate
    scores = model.parts[0].method.cascade.row_scores(model.parts[0].framer.frame(model.parts[0].framer.arrays(new)))
    assert (
        np.mean(scores > model.parts[0].method.cascade.constants.least_threshold) > most
    )  # so it would fail with no calibration
    assert least < len({finding.row for finding in model.check(new).reported()}) / len(new) < most
    assert len(model.parts[0].method.reference) == held_out  # also the rows that look like a wrong scale
    assert not any(finding.applied for finding in model.check(new, LIKELY).reported())
