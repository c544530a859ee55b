"""Weigh the ways in which a number or a time may have been spoilt: scale, sign, or a swap with another field.

Each cause counts with its prior, times the chance of the value it implies given the rest of the row.
"""

import numpy as np
from scipy.special import softmax

from dqwatch.models.data.columns import CellState, Role
from dqwatch.models.data.findings import Reason
from dqwatch.models.data.names import names_a_code
from dqwatch.models.detection.suspects import SURE, Diagnoses, Diagnosis, Suspects
from dqwatch.models.features.encoding import snapped

_UNIT_FACTORS = (2.20462262, 1.609344, 2.54, 0.3048)  # pounds, miles, inches and feet
_FACTORS, _FACTOR_PRIORS = np.array(
    [
        *((factor, 0.07) for factor in (10, 100, 1000)),
        *((factor, 0.02) for factor in (0.1, 0.01, 0.001, -1)),
        *((factor, 0.003) for factor in (1e4, 1e6, 1e-6, 60, 3600, 1024)),
        *((factor**power, 0.002) for factor in _UNIT_FACTORS for power in (1, -1)),
    ]
).T
_ROUNDED = np.arange(len(_FACTORS)) >= len(_FACTORS) - 2 * len(_UNIT_FACTORS)
_SWAP_PRIOR = 0.25
_OTHER_PRIOR = 0.45
_SECOND_ERROR = 0.01
_SHORTLIST = 4
_RELATION_EVIDENCE = 6.0
_SURELY_WRONG = 3.0
_NO_OUTLIER = 7.0  # spreads from its expected size, beyond which a value cannot be a true extreme
_ZONE_SHIFTS = 3600.0 * np.array([*range(1, 15), 24])


def diagnose_numbers(suspects: Suspects) -> Diagnoses:
    encoder, frame, likelihood = suspects.encoder, suspects.frame, suspects.likelihood
    numbers = np.array([at for at, column in enumerate(encoder.columns) if column.role is Role.NUMBER], int)
    own, rows = np.nonzero((suspects.flagged & (frame.states == CellState.OK))[numbers])
    if not len(rows):
        return {}
    columns, cell = numbers[own], np.arange(len(rows))
    observed, others = frame.values[columns, rows], frame.values[numbers][:, rows].T
    candidates = np.hstack([observed[:, None] / _FACTORS, others])  # [cell, cause]
    weights = np.tile(np.log([*_FACTOR_PRIORS, *[_SWAP_PRIOR / len(numbers)] * len(numbers)]), (len(rows), 1))
    unexplained, outlying = np.empty((2, len(rows)))
    expected = np.empty(candidates.shape)
    # A true value has no more digits than its column, and nothing is a multiple of 0.
    impossible = np.empty((len(rows), len(_FACTORS)), bool)
    for index, column in enumerate(numbers):
        node, here = encoder.node_of[column], own == index
        moved, kept = likelihood.of_number(node, np.stack([observed, others[:, index]]), rows)
        wrong = likelihood.of_wrong_number(node, others[:, index])
        weights[:, len(_FACTORS) + index] += moved - np.logaddexp(kept, wrong + np.log(_SECOND_ERROR))
        if here.any():
            on_grid, off_grid = snapped(candidates[here], encoder.steps[node])
            off_grid[:, : len(_FACTORS)] &= ~_ROUNDED
            off_grid |= ~encoder.rounded[node]
            candidates[here] = np.where(off_grid, candidates[here], on_grid)
            impossible[here] = (off_grid & encoder.rounded[node] | (candidates[here] == 0))[:, : len(_FACTORS)]
            expected[here] = likelihood.of_number(node, candidates[here], rows[here, None])
            unexplained[here] = np.log(_OTHER_PRIOR) + wrong[here]
            mean, spread = likelihood.magnitude(node, rows[here])
            spreads = np.abs(np.log(np.abs(observed[here]) + 1e-300) - mean) / spread
            outlying[here] = 0 if names_a_code(encoder.columns[column].name) else spreads  # store 9000 may be new
    weights += expected
    weights[candidates == observed[:, None]] = -np.inf
    weights[:, : len(_FACTORS)][impossible] = -np.inf

    causes = np.argsort(-weights, axis=1, kind="stable")[:, :_SHORTLIST]
    candidates, weights, expected = (np.take_along_axis(array, causes, 1) for array in (candidates, weights, expected))
    partners = np.where(causes < len(_FACTORS), -1, numbers[np.maximum(causes - len(_FACTORS), 0)])
    trials = frame.values[:, rows, None].repeat(_SHORTLIST, 2)
    trials[columns, cell] = candidates
    swapped, place = np.nonzero(partners >= 0)
    trials[partners[swapped, place], swapped, place] = observed[swapped]
    tried = suspects.tried(trials.reshape(len(trials), -1), rows.repeat(_SHORTLIST))
    confirmed, refuted = (mask.reshape(weights.shape) for mask in tried)
    weights += _RELATION_EVIDENCE * (confirmed.astype(float) - refuted)
    # A relation speaks for a value, however it was lost. Where a cell has few values, some cause gives it by chance.
    unexplained += np.logaddexp(0, _RELATION_EVIDENCE + np.where(confirmed, expected, -np.inf).max(1))
    chances = softmax(np.hstack([weights, unexplained[:, None]]), axis=1)

    found: Diagnoses = {}
    best = chances[:, :-1].argmax(1)
    of_best = (array[cell, best] for array in (chances, partners, candidates, confirmed, refuted, causes))
    of_cell = columns, rows, observed, suspects.scores[columns, rows], outlying
    order = np.argsort(-chances[cell, best], kind="stable")
    for chance, partner, value, proven, disproven, cause, column, row, seen, score, distance in zip(
        *(array[order].tolist() for array in (*of_best, *of_cell))
    ):
        if chance < 0.5 or (column, row) in found:
            continue
        sure = chance >= SURE and not disproven and (proven or score > _SURELY_WRONG)
        if partner >= 0:
            if (partner, row) not in found:
                # Two values that are each ordinary where they stand may just be an unusual record.
                ordinary = all(
                    likelihood.is_familiar(encoder.node_of[at], frame.values[at, row]) for at in (column, partner)
                )
                sure = sure and (proven or (suspects.scores[partner, row] > 0 and not ordinary))
                found[column, row] = Diagnosis.of_cause(Reason.SWAPPED, value, sure, partner)
                found[partner, row] = Diagnosis.of_cause(Reason.SWAPPED, seen, sure, column)
        elif value == -seen:  # a negative amount may be a refund, unless the row says otherwise
            found[column, row] = Diagnosis.of_cause(Reason.SIGN, value, sure and proven)
        elif _ROUNDED[cause]:  # any number is some other in another unit, so chance can confirm this
            if proven:
                found[column, row] = Diagnosis(Reason.SCALE, value)
        else:
            found[column, row] = Diagnosis.of_cause(Reason.SCALE, value, sure and (proven or distance > _NO_OUTLIER))
    return found


def diagnose_times(suspects: Suspects) -> Diagnoses:
    """Two times in the wrong order were swapped, unless a wrong time zone on one of them explains it as well."""
    found: Diagnoses = {}
    values, likelihood = suspects.frame.values, suspects.likelihood
    for at, node in enumerate(suspects.encoder.nodes):
        if node.since is None:
            continue
        gaps, usual = node.read(suspects.frame)[0], np.sign(suspects.encoder.codebooks[at].centre)
        rows = np.flatnonzero(suspects.flagged[node.column] & (gaps * usual < 0))
        if not len(rows):
            continue
        swapped = np.log(0.5) + likelihood.of_number(at, -gaps[rows].round(), rows)
        shifted = np.log(0.005) + likelihood.of_number(at, gaps[rows].round() + usual * _ZONE_SHIFTS[:, None], rows)
        other = np.log(0.1) + likelihood.of_wrong_number(at, gaps[rows].round())
        chances = softmax(np.vstack([swapped, shifted, other]), axis=0)[0]
        for row, chance in zip(rows.tolist(), chances.tolist()):
            pair = (node.column, node.since)
            if chance >= 0.5 and not any((column, row) in found for column in pair):
                sure = chance >= SURE and suspects.scores[node.column, row] > 0
                for one, partner in (pair, pair[::-1]):
                    found[one, row] = Diagnosis.of_cause(Reason.SWAPPED, float(values[partner, row]), sure, partner)
    return found
