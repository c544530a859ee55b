"""Whether a record's other fields give a repair's value by themselves."""

from collections.abc import Sequence

import msgspec
import numpy as np

from dqwatch.models.causes.base import Diagnoses
from dqwatch.models.data.columns import CellState, Column
from dqwatch.models.data.findings import Reason
from dqwatch.models.data.frame import is_unseen
from dqwatch.models.data.names import names_a_code
from dqwatch.models.detection.suspects import Suspects
from dqwatch.models.profiling.relations import FunctionalDependency, Product, Relation, Sum, cells_in
from dqwatch.models.recipe import Role

# These are set by hand, and checked on untouched records of public streams.
# The share of exceptions that a witness may have had. A filled cell is wrong as often as its relation is,
# while a cause and a relation that agree on a value have each other's support.
_MOST_EXCEPTIONS = 0.01
_MOST_EXCEPTIONS_TO_FILL = 0.002
_LEAST_LATER_ROWS = 30
_LEAST_PAIRS = 20
_ROUNDING = 0.01  # an equation must pin a value down to this share of it, or to its last digit
# In log odds. `total = price * count` gives the price as readily as the total, so the networks must know which is off.
_LEAST_LEAD = 3.0
_SHARE_DIGITS = 6


class Witness(msgspec.Struct, frozen=True):
    """A relation that may vouch for a repair."""

    relation: int  # its place among the model's relations
    exceptions: float  # the share of rows that broke it


def can_witness(relation: Relation, columns: Sequence[Column]) -> bool:
    """An order gives no value, and amounts are no key: two things may well have one price."""
    if isinstance(relation, FunctionalDependency):
        numbers = [columns[at] for at in relation.sources if columns[at].role is Role.NUMBER]
        return len(numbers) < 2 and not any(column.decimals for column in numbers)
    return isinstance(relation, Sum | Product)


def choose_witnesses(
    relations: Sequence[Relation], columns: Sequence[Column], found_on: np.ndarray, later: np.ndarray
) -> tuple[Witness, ...]:
    """The relations that held nearly without exception, also on `later` rows that they were not found on."""
    chosen = []
    for index, relation in enumerate(relations):
        if not can_witness(relation, columns):
            continue
        statuses = relation.status(found_on), relation.status(later)
        if np.count_nonzero(statuses[1]) >= _LEAST_LATER_ROWS:
            exceptions = max(np.count_nonzero(own < 0) / np.count_nonzero(own) for own in statuses)
            if exceptions <= _MOST_EXCEPTIONS:
                chosen.append(Witness(index, round(float(exceptions), _SHARE_DIGITS)))
    return tuple(chosen)


def _may_gain_values(lookup: FunctionalDependency, columns: Sequence[Column]) -> bool:
    """With one town to each of a few countries, the town follows from the country only until the next town comes.

    Many such pairs, or a code and its name, are one to one by nature.
    """
    few_pairs = len(lookup.results) < _LEAST_PAIRS and len({*lookup.results}) == len(lookup.results)
    return few_pairs and not any(names_a_code(columns[at].name) for at in lookup.members)


def margins_of(steps: np.ndarray | float, values: np.ndarray, filled: np.ndarray | bool) -> np.ndarray:
    """How far from each value a witness must no longer hold. `filled` says which cells had no value."""
    return np.asarray(np.maximum(steps, np.where(filled, 0, _ROUNDING * np.abs(values))))


def witnessed(suspects: Suspects, repairs: Diagnoses, witnesses: Sequence[Witness]) -> np.ndarray:
    """For each repair, whether a relation that did not hold gives its value from cells that it leaves alone.

    Both halves of a swap need a witness of their own.
    """
    columns, rows = np.array([*repairs], int).reshape(-1, 2).T
    each = np.arange(len(rows))
    values = np.array([repair.value for repair in repairs.values()], float)
    partners = np.array([-1 if repair.partner is None else repair.partner for repair in repairs.values()], int)
    negated = np.array([repair.reason is Reason.SIGN for repair in repairs.values()], bool)
    states = suspects.frame.states[columns, rows]
    filled = (states == CellState.NULL) | (states == CellState.INVALID)
    steps = np.array([column.step for column in suspects.encoder.columns])[columns]
    margins = margins_of(steps, values, filled)
    trials = suspects.frame.values[:, rows]
    scores = suspects.scores[:, rows]
    doubts = scores[columns, each]
    scores[columns, each] = -np.inf

    # Arrays by witness and column, or by witness and repair
    places = np.array([witness.relation for witness in witnesses], int)
    members = suspects.encoder.members[places]
    statuses = suspects.statuses[places][:, rows]
    has_cell = members[:, columns]
    has_partner = members[:, partners] & (partners >= 0)
    # A cell that another witness disputes vouches for nothing.
    scores[cells_in(members, ~has_cell & ~has_partner & (statuses < 0))] = np.inf
    candidates = has_cell & ~has_partner & (statuses <= 0)

    def holds(relation: Relation, offset: np.ndarray | float) -> np.ndarray:
        trials[columns, each] = values + offset
        return np.asarray(relation.status(trials) > 0)

    found = np.zeros(len(rows), bool)
    for at in np.flatnonzero(candidates.any(1)).tolist():
        witness = witnesses[at]
        relation = suspects.encoder.relations[witness.relation]
        gives = candidates[at]
        if isinstance(relation, FunctionalDependency):
            # It reads one way only; and a refund has the list price too, but for its sign.
            gives &= (columns == relation.target) & ~negated
            if gives.any() and _may_gain_values(relation, suspects.encoder.columns):
                gives &= ~is_unseen(states)
        gives &= scores[members[at]].max(0) <= doubts - _LEAST_LEAD
        gives &= ~filled | (witness.exceptions <= _MOST_EXCEPTIONS_TO_FILL)
        if gives.any():
            found |= gives & holds(relation, 0.0) & ~holds(relation, margins) & ~holds(relation, -margins)
    by_cell = dict(zip(repairs, found.tolist()))
    return found & [partner < 0 or by_cell[partner, row] for partner, row in zip(partners.tolist(), rows.tolist())]
