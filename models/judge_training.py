"""Train and calibrate the default method."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event

import numpy as np
import torch

from dqwatch.models.cdc import CDC, INPUTS
from dqwatch.models.dquag import DQuaG
from dqwatch.models.encoding import Encoder
from dqwatch.models.findings import SAFE_REPAIRS
from dqwatch.models.fitting import Course, fit_cdc, fit_dquag, planned_steps
from dqwatch.models.graph import feature_graph
from dqwatch.models.judge import Judge, JudgeSettings
from dqwatch.models.method import Material
from dqwatch.models.mining import mine_relations
from dqwatch.models.prediction_sets import PredictionSets
from dqwatch.models.recipe import Recipe
from dqwatch.models.scoring import NO_CLEAN_ROW, Scorer, chances_of
from dqwatch.models.screen_training import fit_screen
from dqwatch.models.weeding import weeded

_ROWS_FOR_SET_SIZES = 500


def learn_judge(material: Material, recipe: Recipe) -> Judge:
    framer, columns = material.framer, material.framer.columns
    relations = mine_relations(columns, material.fit, material.rng)
    encoder = Encoder.learn(columns, material.nodes, relations, material.known, material.fit)
    scorer = _fit(encoder, material, recipe)
    sets, sizes = _prediction_sets(scorer, material, recipe.false_flag_rate)
    settings = JudgeSettings(tuple(material.nodes), tuple(relations), recipe.false_flag_rate, sizes)
    reference = _clean_scores(Judge(framer, settings, scorer, sets, np.empty(0)), material)
    return Judge(framer, settings, scorer, sets, reference)


def _fit(encoder: Encoder, material: Material, recipe: Recipe) -> Scorer:
    """The two networks learn side by side, on a core each."""
    fit, device = weeded(encoder, material.fit), material.device
    graph = feature_graph(encoder, encoder.encode(fit.sample(5000)), recipe.graph)
    dquag, cdc = DQuaG(encoder.sizes, torch.from_numpy(graph)).to(device), CDC(encoder.sizes).to(device)
    dquag_steps, cdc_steps = planned_steps(len(fit))
    done, abandoned = count(1), Event()

    def advance() -> None:
        if abandoned.is_set():
            raise InterruptedError
        material.progress(next(done) / (2 * dquag_steps + cdc_steps))

    course, (dquag_rng, cdc_rng) = Course(encoder, fit, device, advance), material.rng.spawn(2)
    with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        try:
            beside = pool.submit(fit_cdc, cdc, course, cdc_steps, cdc_rng)
            fit_dquag(dquag, course, dquag_steps, dquag_rng)
            beside.result()
        except BaseException:
            abandoned.set()
            raise
    screen = fit_screen(Scorer(encoder, dquag, cdc, device), course, dquag_steps, dquag_rng)
    return Scorer(encoder, dquag, cdc, device, screen)


def _prediction_sets(scorer: Scorer, material: Material, rate: float) -> tuple[PredictionSets, dict[str, float]]:
    encoder, true_chances, tokens, sample = scorer.encoder, [], [], None
    for _, _, frame in material.held_out_batches(scorer.suspects_at_once):
        encoded = encoder.encode(frame, trained_on=True)
        chances = scorer.predict(encoded.tokens, encoded.features[:, :INPUTS].copy())
        true_chances.append(chances_of(chances, encoded.tokens))
        tokens.append(encoded.tokens)
        sample = sample or [own[:, :_ROWS_FOR_SET_SIZES].copy() for own in chances]
    assert sample is not None
    sets = PredictionSets.calibrate(encoder, np.hstack(true_chances), np.hstack(tokens), rate)
    sizes = {
        encoder.columns[column].name: round(
            float(np.mean([size or 0 for _, size in sets.expected(node, sample[node])])), 4
        )
        for column, node in encoder.node_of.items()
        if encoder.nodes[node].since is None
    }
    return sets, sizes


def _clean_scores(uncalibrated: Judge, material: Material) -> np.ndarray:
    """Held-out rows that are evidently not clean are left out: they would blunt the threshold."""
    policy, kept = SAFE_REPAIRS.for_columns(material.framer.columns), []
    for _, arrays, frame in material.held_out_batches(uncalibrated.rows_at_once):
        scores = uncalibrated.scorer.row_scores(frame, trained_on=True)
        clean = scores < NO_CLEAN_ROW
        clean[[finding.row for finding in uncalibrated.findings(arrays, frame, policy) if finding.applied]] = False
        kept.append(scores[clean])
    return np.sort(np.concatenate(kept))
