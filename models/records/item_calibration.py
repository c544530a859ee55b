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

# Each class of lengths has this many times the fewest held-out items that the rate needs. Set by hand: more classes
# follow the lengths more closely, and each is less sure of its threshold.
_CLASS_MARGIN = 3
_NEARLY_ONE = 1 - 1e-7  # keeps the inverse of tanh finite


def item_scores(
    method: ScoringMethod, framer: Framer, frame: Frame, constants: CascadeConstants, trained_on: bool = False
) -> np.ndarray:
    """Each item's score. A parent's cell counts only where it breaks a relation, as its own table judges the rest."""
    borrowed = np.array([column.borrowed for column in framer.columns])[:, None]
    found = np.full(len(frame), constants.cleared)
    for scores in method.scores(frame, trained_on):
        related = in_broken_relation(method.relations, scores.statuses, len(borrowed))
        counted = ~borrowed | (related & (scores.cells < constants.least_by_rule))
        own = np.where(counted, scores.cells, constants.cleared).max(0)
        found[scores.suspects] = np.where(own == scores.cells.max(0), scores.rows, own)
    return found


class ItemCalibration:
    """The scores of held-out clean items, each with the number of items that its record has.

    `rate` is the share of clean records that may have a flagged item at this level.
    """

    def __init__(self, scores: np.ndarray, lengths: np.ndarray, rate: float, constants: CascadeConstants) -> None:
        self.scores = scores
        self.lengths = lengths
        self.rate = rate
        self.constants = constants
        by_rule = scores > constants.least_by_rule
        self._starts = _class_starts(lengths, _CLASS_MARGIN * conformal.rows_needed(rate))
        classes = np.searchsorted(self._starts, lengths, "right") - 1
        odds = self._odds(np.where(by_rule, constants.cleared, scores))
        self._references = [np.sort(odds[classes == at]) for at in range(len(self._starts))]
        # A null, a wrong type or a broken bound is never right, and is flagged however long its array is.
        self._by_rule = np.sort(scores[by_rule & (scores < constants.rules.out_of_range)])

    def arrays(self) -> NamedArrays:
        """As a model file holds it."""
        return {"item_scores": self.scores, "item_lengths": self.lengths}

    def flagged(self, scores: np.ndarray, records: np.ndarray) -> np.ndarray:
        """The indices, in order, of the items to flag. `records` says which record each item belongs to."""
        items = np.flatnonzero(scores > self.constants.least_threshold)
        if not len(items):
            return items
        lengths = np.bincount(records)[records[items]]
        p_values = self._p_values(scores[items], lengths)
        order = np.lexsort((p_values, records[items]))
        owners = records[items][order]
        ranks = np.arange(len(order)) - np.searchsorted(owners, owners) + 1
        passes = p_values[order] * lengths[order] <= self.rate * ranks
        last_rank = np.zeros(owners[-1] + 1, int)
        np.maximum.at(last_rank, owners[passes], ranks[passes])
        return np.sort(items[order][ranks <= last_rank[owners]])

    def _p_values(self, scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Rules and networks are ranked apart, so that a rule which clean items break does not mute the networks."""
        p_values = np.empty(len(scores))
        classes = np.searchsorted(self._starts, lengths, "right") - 1
        for at, reference in enumerate(self._references):
            odds = self._odds(scores[classes == at])
            # Scores are log odds, so past the last held-out item the tail falls at least so fast (Markov).
            beyond = np.maximum(odds - reference.max(initial=0), 0)
            p_values[classes == at] = conformal.p_values(reference, odds) * np.exp(-beyond)
        by_rule = scores > self.constants.least_by_rule
        as_high = len(self._by_rule) - np.searchsorted(self._by_rule, scores[by_rule])
        p_values[by_rule] = as_high / max(len(self.scores), 1)
        return p_values * (2 if len(self._by_rule) else 1)

    def _odds(self, scores: np.ndarray) -> np.ndarray:
        """The networks' log odds, as they were before they were squashed."""
        limit = self.constants.network_limit
        return limit * np.arctanh(np.clip(scores / limit, -_NEARLY_ONE, _NEARLY_ONE))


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
