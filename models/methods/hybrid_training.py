"""Train and calibrate the default method."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event

import msgspec
import numpy as np
import pyarrow as pa
import torch

from dqwatch.models.data.findings import Reason
from dqwatch.models.data.frame import Frame
from dqwatch.models.data.repairs import Certainty, RepairMode
from dqwatch.models.detection.cascade import NO_CLEAN_ROW, Scorer, chances_of
from dqwatch.models.detection.prediction_sets import PredictionSets
from dqwatch.models.features.encoding import Encoder
from dqwatch.models.features.graph import feature_graph
from dqwatch.models.fit.distillation import fit_screen
from dqwatch.models.fit.loops import Course, fit_cdc, fit_dquag, planned_steps
from dqwatch.models.fit.outliers import weeded
from dqwatch.models.fit.smoothing import Smoothing
from dqwatch.models.methods.base import Material
from dqwatch.models.methods.hybrid import Judge, JudgeSettings
from dqwatch.models.nn.cdc import CDC, INPUTS
from dqwatch.models.nn.dquag import DQuaG
from dqwatch.models.profiling.discovery import mine_relations
from dqwatch.models.recipe import Recipe
from dqwatch.models.repair.certainty import Restraint
from dqwatch.models.repair.witnesses import choose_witnesses

_ROWS_FOR_SET_SIZES = 500
_STRAY_REPAIRS = 0.0005  # of the training rows, `likely` may change this many by one cause in one column
# `likely` is for data that people type, whose history has typos too. For text, `Column.look_alikes` holds the evidence.
_NUMBER_CAUSES = (Reason.SCALE, Reason.SIGN, Reason.SWAPPED)


def learn_judge(material: Material, recipe: Recipe) -> Judge:
    framer, columns = material.framer, material.framer.columns
    relations = mine_relations(columns, material.fit, material.rng)
    witnesses = choose_witnesses(relations, columns, material.fit.values, material.later.values)
    encoder = Encoder.learn(columns, material.nodes, relations, material.known, material.fit)
    fit, left_out = weeded(encoder, material.fit)
    scorer = _fit(encoder, fit, material, recipe)
    sets, sizes = _prediction_sets(scorer, material, recipe.false_flag_rate)
    reference = _clean_scores(scorer, material.later)
    settings = JudgeSettings(
        tuple(material.nodes), tuple(relations), recipe.false_flag_rate, sizes, witnesses, left_out=tuple(left_out)
    )
    restraints = _restraints(Judge(framer, settings, scorer, sets, reference), material.sample)
    return Judge(framer, msgspec.structs.replace(settings, restraints=restraints), scorer, sets, reference)


def _fit(encoder: Encoder, fit: Frame, material: Material, recipe: Recipe) -> Scorer:
    """The two networks learn side by side, on a core each."""
    device = material.device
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
            beside = pool.submit(fit_cdc, cdc, course, cdc_steps, cdc_rng, Smoothing(encoder))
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


def _clean_scores(scorer: Scorer, held_out: Frame) -> np.ndarray:
    """Rows that break a rule are flagged at any threshold, and so have no say in it. All others count as clean."""
    scores = np.concatenate([scorer.row_scores(rows, trained_on=True) for rows in held_out.batches()])
    return np.sort(scores[scores < NO_CLEAN_ROW])


def _restraints(judge: Judge, sample: pa.Table) -> tuple[Restraint, ...]:
    """Training rows are taken to be right, so a repair that would change them is not trusted in that column."""
    framer, changed = judge.framer, Counter[tuple[str, Reason, Certainty]]()
    for start in range(0, sample.num_rows, judge.rows_at_once):
        arrays = framer.arrays(sample.slice(start, judge.rows_at_once))
        frame, seen = framer.frame(arrays, trained_on=True), set()
        for mode, certainty in ((RepairMode.SAFE, Certainty.SAFE), (RepairMode.LIKELY, Certainty.LIKELY)):
            for finding in judge.findings(arrays, frame, [mode] * len(framer.columns)):
                if finding.applied and (finding.row, finding.column) not in seen:
                    seen.add((finding.row, finding.column))
                    changed[finding.column, finding.reason, certainty] += 1
    strays = max(1, _STRAY_REPAIRS * sample.num_rows)
    return tuple(
        Restraint(column, reason, certainty, rows)
        for (column, reason, certainty), rows in changed.most_common()
        if certainty is Certainty.SAFE or (reason in _NUMBER_CAUSES and rows > strays)
    )
