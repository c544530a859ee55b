"""Train and calibrate the default method."""

import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event

import msgspec
import numpy as np
import pyarrow as pa
import torch

from dqwatch.models.constants import CASCADE_CONSTANTS, FEATURE_CONSTANTS
from dqwatch.models.data.findings import Reason
from dqwatch.models.data.frame import Frame
from dqwatch.models.detection.cascade import Cascade
from dqwatch.models.detection.likelihood import Likelihood
from dqwatch.models.detection.prediction_sets import SIZE_DIGITS, PredictionSets
from dqwatch.models.features.encoding import Encoder
from dqwatch.models.features.graph import feature_graph
from dqwatch.models.fit.distillation import distil_prefilter
from dqwatch.models.fit.loops import Minibatches, fit_cdc, fit_dquag, planned_steps
from dqwatch.models.fit.outliers import without_outliers
from dqwatch.models.fit.smoothing import Smoothing
from dqwatch.models.methods.base import GRAPH_ROWS, TrainingSet
from dqwatch.models.methods.hybrid import Hybrid, HybridSettings
from dqwatch.models.nn.cdc import CDC
from dqwatch.models.nn.dquag import DQuaG
from dqwatch.models.policy import Certainty, RepairMode
from dqwatch.models.profiling.discovery import discover_relations
from dqwatch.models.recipe import Recipe
from dqwatch.models.repair.certainty import HeldBackRepair
from dqwatch.models.repair.witnesses import choose_witnesses

# These are set by hand.
_ROWS_FOR_SET_SIZES = 500  # enough for a mean that is shown in whole percent
_STRAY_REPAIRS = 0.0005  # of the training rows, `likely` may change this many by one cause in one column
# `likely` is for data that people type, whose history has typos too. For text, `Column.look_alikes` holds the evidence.
_NUMBER_CAUSES = (Reason.SCALE, Reason.SIGN, Reason.SWAPPED)


def learn_hybrid(training_set: TrainingSet, recipe: Recipe) -> Hybrid:
    """Find the relations, fit the networks, calibrate on the held-out rows, and try the repairs on clean ones."""
    framer = training_set.framer
    columns = training_set.framer.columns
    relations = discover_relations(columns, training_set.fit, training_set.rng)
    witnesses = choose_witnesses(relations, columns, training_set.fit.values, training_set.later.values)
    encoder = Encoder.learn(
        columns, training_set.nodes, relations, training_set.known, training_set.fit, FEATURE_CONSTANTS
    )
    fit, left_out = without_outliers(encoder, training_set.fit)
    cascade = _fit(encoder, fit, training_set, recipe)
    sets, sizes = _prediction_sets(cascade, training_set, recipe.false_flag_rate)
    reference = _clean_scores(cascade, training_set.later)
    settings = HybridSettings(
        tuple(training_set.nodes),
        tuple(relations),
        training_set.threshold_rate,
        FEATURE_CONSTANTS,
        CASCADE_CONSTANTS,
        sizes,
        witnesses,
        left_out=tuple(left_out),
    )
    held_back = _held_back_repairs(Hybrid(framer, settings, cascade, sets, reference), training_set.sample)
    return Hybrid(framer, msgspec.structs.replace(settings, held_back=held_back), cascade, sets, reference)


def _fit(encoder: Encoder, fit: Frame, training_set: TrainingSet, recipe: Recipe) -> Cascade:
    """The two networks learn side by side, on a core each."""
    device = training_set.device
    graph = feature_graph(encoder, encoder.encode(fit.sample(GRAPH_ROWS)), recipe.graph)
    dquag = DQuaG(encoder.sizes, torch.from_numpy(graph), CASCADE_CONSTANTS.logit_offset).to(device)
    cdc = CDC(encoder.sizes).to(device)
    dquag_steps, cdc_steps = (math.ceil(steps * training_set.effort) for steps in planned_steps(len(fit)))
    done = count(1)
    abandoned = Event()

    def advance() -> None:
        if abandoned.is_set():
            raise InterruptedError
        training_set.progress(next(done) / (2 * dquag_steps + cdc_steps))

    minibatches = Minibatches(encoder, fit, device, advance)
    dquag_rng, cdc_rng = training_set.rng.spawn(2)
    with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        try:
            beside = pool.submit(fit_cdc, cdc, minibatches, cdc_steps, cdc_rng, Smoothing(encoder))
            fit_dquag(dquag, minibatches, dquag_steps, dquag_rng)
            beside.result()
        except BaseException:
            abandoned.set()
            raise
    teacher = Cascade(encoder, CASCADE_CONSTANTS, dquag, cdc, device)
    prefilter = distil_prefilter(teacher, minibatches, dquag_steps, dquag_rng)
    return Cascade(encoder, CASCADE_CONSTANTS, dquag, cdc, device, prefilter)


def _prediction_sets(
    cascade: Cascade, training_set: TrainingSet, rate: float
) -> tuple[PredictionSets, dict[str, float]]:
    encoder = cascade.encoder
    true_chances = []
    tokens = []
    sample = None
    for _, _, frame in training_set.held_out_batches(cascade.suspects_at_once):
        encoded = encoder.encode(frame, trained_on=True)
        chances = cascade.predict(encoded)
        true_chances.append(cascade.stages.chances_of(chances, encoded.tokens))
        tokens.append(encoded.tokens)
        sample = sample or Likelihood(encoder, chances[:, :_ROWS_FOR_SET_SIZES].copy())
    assert sample is not None
    sets = PredictionSets.calibrate(encoder, np.hstack(true_chances), np.hstack(tokens), rate)
    sizes = {
        encoder.columns[column].name: round(
            float(np.mean([size or 0 for _, size in sets.expected(node, sample.of_tokens(node))])), SIZE_DIGITS
        )
        for column, node in encoder.node_of.items()
        if encoder.nodes[node].since is None
    }
    return sets, sizes


def _clean_scores(cascade: Cascade, held_out: Frame) -> np.ndarray:
    """Rows that break a rule are flagged at any threshold, and so have no say in it. All others count as clean."""
    scores = np.concatenate([cascade.row_scores(rows, trained_on=True) for rows in held_out.batches()])
    return np.sort(scores[scores < cascade.constants.never_clean])


def _held_back_repairs(hybrid: Hybrid, sample: pa.Table) -> tuple[HeldBackRepair, ...]:
    """Training rows are taken to be right, so a repair that would change them is not trusted in that column."""
    framer = hybrid.framer
    changed = Counter[tuple[str, Reason, Certainty]]()
    for start in range(0, sample.num_rows, hybrid.rows_at_once):
        arrays = framer.arrays(sample.slice(start, hybrid.rows_at_once))
        frame = framer.frame(arrays, trained_on=True)
        seen = set()
        for mode, certainty in ((RepairMode.SAFE, Certainty.SAFE), (RepairMode.LIKELY, Certainty.LIKELY)):
            for finding in hybrid.assess(arrays, frame, [mode] * len(framer.columns)).reported():
                if finding.applied and (finding.row, finding.column) not in seen:
                    seen.add((finding.row, finding.column))
                    changed[finding.column, finding.reason, certainty] += 1
    strays = max(1, _STRAY_REPAIRS * sample.num_rows)
    return tuple(
        HeldBackRepair(column, reason, certainty, rows)
        for (column, reason, certainty), rows in changed.most_common()
        if certainty is Certainty.SAFE or (reason in _NUMBER_CAUSES and rows > strays)
    )
