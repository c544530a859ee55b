"""Give every flagged cell a reason, and a value to suggest where there is one."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dqwatch.models.causes.base import Diagnoses, Diagnosis
from dqwatch.models.causes.catalogue import BY_PRECEDENCE, KNOWN_CAUSES
from dqwatch.models.causes.evidence import StrangeText
from dqwatch.models.causes.symptoms import symptom
from dqwatch.models.data.cells import means_null
from dqwatch.models.data.columns import CellState
from dqwatch.models.data.findings import Reason
from dqwatch.models.data.frame import Frame
from dqwatch.models.data.repairs import value_of
from dqwatch.models.detection.cascade import Cascade
from dqwatch.models.detection.suspects import Suspects
from dqwatch.models.policy import Certainty
from dqwatch.models.recipe import Role
from dqwatch.models.repair.weighing import diagnose_numbers

_LEAST_CORRELATION = 0.2  # from which two numbers count as rising together; set by hand


def diagnose(suspects: Suspects, cascade: Cascade) -> Diagnoses:
    """A diagnosis of each flagged cell: its cause, or else its symptom. It also flags the other half of each swap."""
    hopeful = replace(suspects, flagged=suspects.flagged & ~suspects.hopeless)
    found = diagnose_numbers(hopeful)
    for cause in KNOWN_CAUSES:
        found |= cause.recognise_times(hopeful)
    found = _overruled(found, _diagnose_texts(hopeful))
    explained = np.zeros_like(suspects.flagged)
    explained[*np.array([*found], int).reshape(-1, 2).T] = True
    for column, row in np.argwhere(suspects.flagged & ~explained).tolist():
        found[column, row] = Diagnosis(symptom(suspects, column, row))
    suspects.flagged |= explained
    _spare_joint_extremes(suspects, found, explained)
    _suggest_values(suspects, cascade, found)
    _drop_the_unwritable(suspects, found)
    return found


def _overruled(found: Diagnoses, surer: Diagnoses) -> Diagnoses:
    """Both sets of diagnoses. A swap that loses one of its cells to the `surer` is given up as a whole."""
    return {(at, row): one for (at, row), one in found.items() if (one.partner, row) not in surer} | surer


def _drop_the_unwritable(suspects: Suspects, found: Diagnoses) -> None:
    """A value that its column's form cannot hold is no suggestion, and nor is the other half of its swap."""
    columns = suspects.framer.columns
    for (at, row), diagnosis in [*found.items()]:
        partner = diagnosis.partner
        if columns[at].role is Role.TIME:
            writable = partner is None or columns[at].form == columns[partner].form
        else:
            is_number = columns[at].form and diagnosis.value is not None and not math.isnan(diagnosis.value)
            writable = not is_number or value_of(columns[at], diagnosis.value, suspects.text(at, row)) is not None
        for column in () if writable else {at, at if partner is None else partner}:
            found[column, row] = Diagnosis(symptom(suspects, column, row))


def _diagnose_texts(suspects: Suspects) -> Diagnoses:
    found: Diagnoses = {}
    for cell in _strange_texts(suspects, found):
        if (cell.at, cell.row) in found:
            continue
        for cause in BY_PRECEDENCE:
            if recognised := cause.recognise_text(cell):
                found |= recognised
                break
        else:
            found[cell.at, cell.row] = Diagnosis(symptom(suspects, cell.at, cell.row))
    return found


def _strange_texts(suspects: Suspects, taken: Diagnoses) -> Iterator[StrangeText]:
    """Identifiers and free text have no values to restore, and so are left out."""
    for at, column in enumerate(suspects.encoder.columns):
        if column.role in (Role.IDENTIFIER, Role.TEXT):
            continue
        states = suspects.frame.states[at]
        rows = np.flatnonzero(suspects.flagged[at] & (states != CellState.OK) & (states != CellState.NULL)).tolist()
        if not rows:
            continue
        texts = [suspects.spelling(at, row) for row in rows]
        matches = suspects.framer.spellers[at].matches(texts) if column.role is Role.CATEGORY else [[] for _ in rows]
        solved = suspects.solved(at).tolist()
        for row, text, own in zip(rows, texts, matches):
            yield StrangeText(suspects, at, row, column, text, own, solved[row], taken)


def _spare_joint_extremes(suspects: Suspects, found: Diagnoses, explained: np.ndarray) -> None:
    """Numbers that rise together, and are both beyond their range for no known cause, bear each other out.

    That is how a bulk order or a storm looks, so neither gets a guess.
    """
    encoder = suspects.encoder
    extremes = [cell for cell, diagnosis in found.items() if diagnosis.reason is Reason.OUT_OF_RANGE]
    if not extremes:
        return
    sides = np.zeros((len(encoder.nodes), len(suspects.frame)))  # 1 above the range, and -1 below it
    for column, node in encoder.node_of.items():
        if encoder.columns[column].role is Role.NUMBER:
            values = suspects.frame.values[column]
            knots = encoder.codebooks[node].knots
            sides[node] = ~explained[column] * ((values > knots[-1]).astype(int) - (values < knots[0]))
    for column, row in (cell for cell in extremes if cell[0] in encoder.node_of):
        node = encoder.node_of[column]
        together = encoder.partial_correlations[node] * sides[:, row] * sides[node, row]
        found[column, row].verbatim = bool(together.max() > _LEAST_CORRELATION)


def _suggest_values(suspects: Suspects, cascade: Cascade, found: Diagnoses) -> None:
    """Where no cause gave a value: the one that a relation settles, or else the networks' guess."""
    encoder = suspects.encoder
    frame = suspects.frame
    wanted: dict[int, list[int]] = {}
    for (column, row), diagnosis in found.items():
        if diagnosis.value is not None or diagnosis.verbatim or suspects.hopeless[row]:
            continue
        about = encoder.columns[column]
        if (about.role is Role.NUMBER or about.values) and not _merely_new(suspects, column, row):
            wanted.setdefault(column, []).append(row)
    if not wanted:
        return
    asked = np.unique(np.concatenate([*wanted.values()]))
    hints = cascade.restorations(frame.take(asked))
    for column, rows in wanted.items():
        node = encoder.node_of[column]
        solved = suspects.solved(column)[rows]
        guesses = suspects.likelihood.guess(node, np.array(rows), hints[node][:, np.searchsorted(asked, rows)])
        for row, value, settled in zip(rows, np.where(np.isnan(solved), guesses, solved).tolist(), ~np.isnan(solved)):
            diagnosis = found[column, row]
            if value != frame.values[column, row]:
                diagnosis.value = value
                # A broken relation may be a true change, like a new fee. A cell with no value has nothing to lose.
                empty = frame.states[column, row] in (CellState.NULL, CellState.INVALID)
                if settled and empty and suspects.scores[column, row] > cascade.constants.least_by_rule:
                    diagnosis.certainty = Certainty.LIKELY
                    diagnosis.recognised = means_null(suspects.text(column, row))  # other text may say something


def _merely_new(suspects: Suspects, column: int, row: int) -> bool:
    """In an open column a new value is flagged only for breaking a lookup, which then says what it should be."""
    return suspects.frame.states[column, row] == CellState.NEW and not suspects.encoder.columns[column].open


def with_repairs(frame: Frame, rows: np.ndarray, repairs: Diagnoses) -> Frame:
    """A copy of these rows, which are sorted, with the repairs made."""
    columns, changed = np.array([*repairs], int).reshape(-1, 2).T
    repaired = frame.take(rows)
    at = np.searchsorted(rows, changed)
    repaired.values[columns, at] = [diagnosis.value for diagnosis in repairs.values()]
    repaired.states[columns, at] = [diagnosis.state for diagnosis in repairs.values()]
    return repaired
