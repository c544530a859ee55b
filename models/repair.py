"""Give every flagged cell a diagnosis, and decide which repairs are safe."""

import numpy as np

from dqwatch.models.columns import Role, State
from dqwatch.models.diagnosis import Diagnoses, Diagnosis, Suspects, with_repairs
from dqwatch.models.findings import Reason
from dqwatch.models.number_causes import diagnose_numbers, diagnose_times
from dqwatch.models.scoring import BY_RULE, Scorer
from dqwatch.models.text_causes import diagnose_texts

_STATE_REASONS = {State.NULL: Reason.MISSING, State.INVALID: Reason.WRONG_TYPE, State.ODD: Reason.ODD_SHAPE}
_STILL_WRONG = 0.0


def diagnose(suspects: Suspects, scorer: Scorer) -> Diagnoses:
    """Also flags the other half of each swap."""
    found = diagnose_numbers(suspects) | diagnose_times(suspects) | diagnose_texts(suspects)
    explained = np.zeros_like(suspects.flagged)
    explained[*np.array([*found], int).reshape(-1, 2).T] = True
    for column, row in np.argwhere(suspects.flagged & ~explained).tolist():
        found[column, row] = Diagnosis(_symptom(suspects, column, row))
    suspects.flagged |= explained
    _suggest_values(suspects, scorer, found)
    _verify(suspects, scorer, found)
    return found


def _symptom(suspects: Suspects, column: int, row: int) -> Reason:
    encoder, value = suspects.encoder, suspects.frame.values[column, row]
    about = encoder.columns[column]
    if reason := _STATE_REASONS.get(suspects.frame.states[column, row]):
        return reason
    if about.low is not None and about.high is not None and not about.low <= value <= about.high:
        return Reason.OUT_OF_RANGE
    if suspects.breach(column, row):
        return Reason.BROKEN_RELATION
    if about.role is Role.NUMBER:
        knots = encoder.codebooks[encoder.node_of[column]].knots
        if not knots[0] <= value <= knots[-1]:
            return Reason.OUT_OF_RANGE
    return Reason.UNLIKELY


def _suggest_values(suspects: Suspects, scorer: Scorer, found: Diagnoses) -> None:
    """Where no cause gave a value: the one that a relation settles, or else the networks' guess."""
    encoder, frame = suspects.encoder, suspects.frame
    wanted: dict[int, list[int]] = {}
    for (column, row), diagnosis in found.items():
        if diagnosis.value is not None:
            continue
        about = encoder.columns[column]
        if (about.role is Role.NUMBER or about.values) and not _merely_new(suspects, column, row):
            wanted.setdefault(column, []).append(row)
    if not wanted:
        return
    asked = np.unique(np.concatenate([*wanted.values()]))
    hints = scorer.restorations(frame.take(asked))
    for column, rows in wanted.items():
        node, solved = encoder.node_of[column], suspects.solved(column)[rows]
        guesses = suspects.beliefs.guess(node, np.array(rows), hints[node][:, np.searchsorted(asked, rows)])
        for row, value, settled in zip(rows, np.where(np.isnan(solved), guesses, solved).tolist(), ~np.isnan(solved)):
            diagnosis = found[column, row]
            if value != frame.values[column, row]:
                diagnosis.value = value
                # A broken relation may be a true change, like a new fee. A cell with no value has nothing to lose.
                empty = frame.states[column, row] in (State.NULL, State.INVALID)
                diagnosis.safe = bool(settled and empty and suspects.scores[column, row] > BY_RULE)


def _merely_new(suspects: Suspects, column: int, row: int) -> bool:
    """In an open column a new value is flagged only for breaking a lookup, which then says what it should be."""
    return suspects.frame.states[column, row] == State.NEW and not suspects.encoder.columns[column].open


def _verify(suspects: Suspects, scorer: Scorer, found: Diagnoses) -> None:
    """A safe repair must look right once made, and break no relation."""
    safe = {cell: diagnosis for cell, diagnosis in found.items() if diagnosis.safe}
    if not safe:
        return
    changed, places = np.unique([row for _, row in safe], return_inverse=True)
    unclear, scores, statuses = scorer.second_look(with_repairs(suspects.frame, changed, safe))
    doubtful = scores > _STILL_WRONG
    for relation, before, after in zip(suspects.encoder.relations, suspects.statuses[:, changed], statuses):
        doubtful[list(relation.members)] |= (after < 0) & (before >= 0)
    clear = np.asarray(~doubtful.any(0))
    clear[unclear] = False
    for ((column, _), diagnosis), index, clears in zip(safe.items(), places.tolist(), clear[places].tolist()):
        involved = (column,) if diagnosis.partner is None else (column, diagnosis.partner)
        diagnosis.clears = clears
        diagnosis.safe = clears or not any(doubtful[at, index] for at in involved)
