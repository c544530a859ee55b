"""Decide how certain each suggested repair is, and so which modes write it."""

from collections.abc import Sequence

import msgspec
import numpy as np

from dqwatch.models.causes.base import Diagnoses
from dqwatch.models.data.columns import CellState, Column
from dqwatch.models.data.findings import Reason
from dqwatch.models.data.frame import is_unseen
from dqwatch.models.detection.cascade import Cascade
from dqwatch.models.detection.suspects import Suspects
from dqwatch.models.policy import Certainty
from dqwatch.models.profiling.relations import cells_in
from dqwatch.models.recipe import Role
from dqwatch.models.repair.diagnosis import with_repairs
from dqwatch.models.repair.witnesses import Witness, witnessed

# Both are set by hand.
_STILL_WRONG = 0.0  # log odds: a repaired cell must be likelier right than wrong
_MOST_KINDS = 50  # an open column with more values than this holds names or ids, and a new one is routine
_STRANGE = (Reason.MISSING, Reason.OUT_OF_RANGE, Reason.SCALE, Reason.SIGN)


class HeldBackRepair(msgspec.Struct, frozen=True):
    """A repair that would have changed training rows, which counts against its cause in that column."""

    column: str
    reason: Reason
    certainty: Certainty  # that it would have had, and is denied
    rows: int


def grade(
    suspects: Suspects,
    found: Diagnoses,
    cascade: Cascade,
    witnesses: Sequence[Witness],
    held_back: Sequence[HeldBackRepair],
) -> None:
    """Raises each cause that has a witness to `SAFE`, then lowers what the record or training speaks against."""
    causes = {cell: diagnosis for cell, diagnosis in found.items() if diagnosis.recognised}
    proven = {cell for cell, given in zip(causes, witnessed(suspects, causes, witnesses)) if given} if causes else set()
    for cell in proven:
        found[cell].certainty = Certainty.SAFE
    _hold_back(suspects, found, held_back)
    _defer_to_the_unexplained(suspects, found)
    _verify(suspects, cascade, found, witnesses)


def _lower(found: Diagnoses, cell: tuple[int, int], most: Certainty) -> None:
    """The halves of a swap stand or fall together."""
    diagnosis = found[cell]
    diagnosis.certainty = min(diagnosis.certainty, most)
    if diagnosis.partner is not None:
        found[diagnosis.partner, cell[1]].certainty = diagnosis.certainty


def _hold_back(suspects: Suspects, found: Diagnoses, held_back: Sequence[HeldBackRepair]) -> None:
    denied = {(held.column, held.reason, held.certainty) for held in held_back}
    columns = suspects.encoder.columns
    lowered = {
        (at, row): Certainty(diagnosis.certainty - 1)
        for (at, row), diagnosis in found.items()
        if (columns[at].name, diagnosis.reason, diagnosis.certainty) in denied
    }
    for cell, certainty in lowered.items():
        _lower(found, cell, certainty)


def is_routinely_new(column: Column) -> bool:
    """Whether a new value in this category says nothing about the rest of its record."""
    return column.open and len(column.values) > _MOST_KINDS


def _defer_to_the_unexplained(suspects: Suspects, found: Diagnoses) -> None:
    """A new currency or pack size may explain an odd amount, and a new kind of record its empty fields.

    So a number or an empty cell is repaired no more surely than the record's unknown categories are, and safely
    only if its other empty and extreme cells are too.
    """
    columns = suspects.encoder.columns
    states = suspects.frame.states
    certainties = np.zeros(states.shape, np.int8)
    strange = np.zeros(states.shape, bool)
    for cell, diagnosis in found.items():
        certainties[cell] = diagnosis.certainty
        strange[cell] = diagnosis.reason in _STRANGE and columns[cell[0]].role in (Role.NUMBER, Role.CATEGORY)

    def least(cells: np.ndarray) -> np.ndarray:
        return np.asarray(np.where(cells, certainties, Certainty.SAFE).min(0))

    categories = np.array([column.role is Role.CATEGORY for column in columns])[:, None]
    routine = np.array([*map(is_routinely_new, columns)])[:, None]
    unknown = categories & is_unseen(states)
    with_witness = np.minimum(least(unknown & ~routine), least(strange).clip(min=Certainty.LIKELY)).tolist()
    without = least(unknown).tolist()
    for (at, row), diagnosis in found.items():
        empty = states[at, row] == CellState.NULL
        if diagnosis.certainty > Certainty.GUESS and (
            empty or (columns[at].numeric and states[at, row] == CellState.OK)
        ):
            most = with_witness[row] if empty or diagnosis.certainty is Certainty.SAFE else without[row]
            if most < diagnosis.certainty:
                _lower(found, (at, row), Certainty(most))


def _verify(suspects: Suspects, cascade: Cascade, found: Diagnoses, witnesses: Sequence[Witness]) -> None:
    """A repair must look right once made, and break no relation. A safe one must do so without the likely ones."""
    trials = sorted({(row, d.certainty) for (_, row), d in found.items() if d.certainty > Certainty.GUESS})
    if not trials:
        return
    places = {trial: place for place, trial in enumerate(trials)}
    made = {
        (column, places[row, level]): diagnosis
        for (column, row), diagnosis in found.items()
        for level in (Certainty.LIKELY, Certainty.SAFE)
        if level <= diagnosis.certainty and (row, level) in places
    }
    rows = np.array([row for row, _ in trials])
    unclear, scores, statuses = cascade.second_look(with_repairs(suspects.frame.take(rows), np.arange(len(rows)), made))
    members = suspects.encoder.members
    broken = statuses < 0
    doubtful = (scores > _STILL_WRONG) | cells_in(members, broken & (suspects.statuses[:, rows] >= 0))
    of_witnesses = [witness.relation for witness in witnesses]
    disputed = cells_in(members[of_witnesses], broken[of_witnesses])
    clear = np.asarray(~doubtful.any(0))
    clear[unclear] = False
    for (column, row), diagnosis in found.items():
        if diagnosis.certainty is Certainty.SAFE:
            place = places[row, Certainty.SAFE]
            if doubtful[column, place] or (disputed[column, place] and diagnosis.recognised):
                _lower(found, (column, row), Certainty.LIKELY)
    for (column, row), diagnosis in found.items():
        if diagnosis.certainty > Certainty.GUESS:
            # Where the row had only safe repairs, their trial stands for the likely ones too.
            place = places[row, diagnosis.certainty if (row, diagnosis.certainty) in places else Certainty.SAFE]
            diagnosis.clears = bool(clear[place])
            if doubtful[column, place]:
                _lower(found, (column, row), Certainty.GUESS)
