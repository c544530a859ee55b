"""Decide which items to flag, so that the false-flag rate holds by the record, however many items it has.

Each item gets a conformal p-value among held-out items from arrays of about its length. A record's p-values then go
through the procedure of Benjamini and Hochberg, which flags any item of a clean record with chance `rate` at most
(Simes). So one odd item must be very odd in a long array, and many odd ones bear each other out.
"""

import numpy as np

from dqwatch.models.constants import CascadeConstants
from dqwatch.models.data.frame import Frame, Framer
from dqwatch.models.detection import conformal
from dqwatch.models.methods.base import ScoringMethod
from dqwatch.models.nn.weights import NamedArrays
from dqwatch.models.profiling.relations import in_broken_relation

_NEARLY_ONE = 1 - 1e-7  # keeps the inverse of tanh finite


def item_scores(
    method: ScoringMethod, framer: Framer, frame: Frame, constants: CascadeConstants, trained_on: bool = False
) -> np.ndarray:
    """[2, item]: each item's score, and its score by rule, where a broken relation in a doubted item is a rule too.

    A parent's cell counts only where it breaks a relation, as its own table judges the rest.
    """
    borrowed = np.array([column.borrowed for column in framer.columns])[:, None]
    found = np.full((2, len(frame)), constants.cleared, np.float32)
    for scores in method.scores(frame, trained_on):
        related = in_broken_relation(method.relations, scores.statuses, len(borrowed))
        counted = ~borrowed | (related & (scores.cells < constants.least_by_rule))
        own = np.where(counted, scores.cells, constants.cleared).max(0)
        own = np.where(own == scores.cells.max(0), scores.rows, own)
        broken = related.any(0) & (own > constants.least_threshold)
        by_rule = np.where(broken, constants.rules.broken_relation, constants.cleared)
        found[:, scores.suspects] = own, np.where(own > constants.least_by_rule, own, by_rule)
    return found


class ItemCalibration:
    """The `item_scores` of held-out clean items, each with the number of items that its record has.

    `rate` is the share of clean records that may have a flagged item at this level.
    """

    def __init__(self, scores: np.ndarray, lengths: np.ndarray, rate: float, constants: CascadeConstants) -> None:
        self.scores = scores
        self.lengths = lengths
        self.rate = rate
        self.constants = constants
        self._starts = _class_starts(lengths, conformal.rows_needed(rate))
        classes = np.searchsorted(self._starts, lengths, "right") - 1
        members = [classes == at for at in range(len(self._starts))]
        odds = self._odds(scores[0])
        self._references = [np.sort(odds[own]) for own in members]
        # A null, a wrong type or a broken bound is never right, and is flagged however long its array is.
        by_rule = scores[1]
        soft = (by_rule > constants.least_by_rule) & (by_rule < constants.rules.out_of_range)
        self._all_by_rule = np.sort(by_rule[soft])
        self._by_rule = [np.sort(by_rule[soft & own]) for own in members]

    def arrays(self) -> NamedArrays:
        """As a model file holds it."""
        return {"item_scores": self.scores, "item_lengths": self.lengths}

    def flagged(self, scores: np.ndarray, records: np.ndarray) -> np.ndarray:
        """The indices, in order, of the items to flag. `records` says which record each item belongs to."""
        items = np.flatnonzero(scores[0] > self.constants.least_threshold)
        if not len(items):
            return items
        lengths = np.bincount(records)[records[items]]
        p_values = self._p_values(scores[:, items], lengths)
        order = np.lexsort((p_values, records[items]))
        owners = records[items][order]
        ranks = np.arange(len(order)) - np.searchsorted(owners, owners) + 1
        passes = p_values[order] * lengths[order] <= self.rate * ranks
        last_rank = np.zeros(owners[-1] + 1, int)
        np.maximum.at(last_rank, owners[passes], ranks[passes])
        return np.sort(items[order][ranks <= last_rank[owners]])

    def _p_values(self, scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Rules and networks are ranked apart, so that a rule which clean items break does not mute the networks."""
        p_values = np.empty(len(lengths))
        classes = np.searchsorted(self._starts, lengths, "right") - 1
        rankings = 2 if len(self._all_by_rule) else 1
        for at in np.unique(classes).tolist():
            reference = self._references[at]
            own, by_rule = scores[:, classes == at]
            odds = self._odds(own)
            # Scores are log odds, so past the last held-out item the tail falls at least so fast (Markov).
            of_networks = conformal.p_values(reference, odds) * np.exp(-np.maximum(odds - reference.max(initial=0), 0))
            # A rule that clean items of any length break will be broken in this class too, sooner or later.
            of_rules = np.maximum(
                _share_as_high(self._by_rule[at], by_rule, len(reference)),
                _share_as_high(self._all_by_rule, by_rule, len(self.lengths)),
            )
            of_rules[by_rule < self.constants.least_by_rule] = 1
            p_values[classes == at] = rankings * np.minimum(of_networks, of_rules)
        return p_values

    def _odds(self, scores: np.ndarray) -> np.ndarray:
        """The networks' log odds, as they were before they were squashed; the lowest where a rule has spoken."""
        limit = self.constants.network_limit
        squashed = np.where(scores > self.constants.least_by_rule, -1, scores.astype(float) / limit)
        return limit * np.arctanh(np.clip(squashed, -_NEARLY_ONE, _NEARLY_ONE))


def _share_as_high(reference: np.ndarray, scores: np.ndarray, items: int) -> np.ndarray:
    return (len(reference) - np.searchsorted(reference, scores)) / max(items, 1)


def _class_starts(lengths: np.ndarray, least: int) -> np.ndarray:
    """The least length of each class: powers of two, joined until each class has so many items."""
    starts = [0]
    for start in (2**power for power in range(1, int(lengths.max(initial=1)).bit_length())):
        if (
            min(np.count_nonzero((lengths >= starts[-1]) & (lengths < start)), np.count_nonzero(lengths >= start))
            >= least
        ):
            starts.append(start)
    return np.array(starts)
