"""Repair a row until nothing is left to repair, so that repairing a repaired record changes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from dqwatch.models.data.cells import text_of
from dqwatch.models.data.columns import Column, Role
from dqwatch.models.data.findings import Finding
from dqwatch.models.data.frame import Frame
from dqwatch.models.data.repairs import Certainty, RepairMode, value_of
from dqwatch.models.detection.suspects import Diagnosis, with_repairs

_ROUNDS = 5


@dataclass(slots=True)
class FlaggedCell:
    finding: Finding
    diagnosis: Diagnosis


FlaggedCells = dict[int, dict[int, FlaggedCell]]  # by row and column
Examine = Callable[[Frame, np.ndarray], FlaggedCells]  # takes a frame, and the number of each of its rows


def repair_to_fixpoint(
    columns: Sequence[Column], frame: Frame, examine: Examine, policy: list[RepairMode]
) -> list[Finding]:
    flagged_cells = examine(frame, np.arange(len(frame)))
    for certainty in (Certainty.SAFE, Certainty.LIKELY):
        _settle_repairs(flagged_cells, frame, examine, policy, certainty)
    for row in flagged_cells.values():
        for column, case in _at_least(row, Certainty.LIKELY).items():
            case.finding.applied = _allowed(policy, column, case.diagnosis)
    if RepairMode.ALL in policy:
        _settle_guesses(columns, flagged_cells, frame, examine, policy)
    return [
        flagged_cells[row][column].finding for row in sorted(flagged_cells) for column in sorted(flagged_cells[row])
    ]


def _allowed(policy: list[RepairMode], column: int, diagnosis: Diagnosis) -> bool:
    """A swap needs the consent of both its columns."""
    partner, certainty = diagnosis.partner, diagnosis.certainty
    consents = policy[column].allows(certainty) and (partner is None or policy[partner].allows(certainty))
    return consents and diagnosis.value is not None


def _at_least(own: dict[int, FlaggedCell], certainty: Certainty) -> dict[int, FlaggedCell]:
    return {column: case for column, case in own.items() if case.diagnosis.certainty >= certainty}


def _examine_repaired(frame: Frame, repairs: FlaggedCells, examine: Examine) -> FlaggedCells:
    cells = {(column, row): case.diagnosis for row, own in repairs.items() for column, case in own.items()}
    rows = np.array(sorted(repairs), int)
    return examine(with_repairs(frame, rows, cells), rows) if repairs else {}


def _settle_repairs(
    flagged_cells: FlaggedCells, frame: Frame, examine: Examine, policy: list[RepairMode], certainty: Certainty
) -> None:
    """One repair can make another sure, or clear a cell that only looked wrong beside it.

    This settles the rows that have a repair of just this certainty, with the surer ones made too.
    """
    made, restless = {}, []
    for row, own in flagged_cells.items():
        if clears := [case.diagnosis.clears for case in own.values() if case.diagnosis.certainty is certainty]:
            if all(clears):
                flagged_cells[row] = _at_least(own, certainty)
            else:
                made[row] = _at_least(own, certainty)
    for _ in range(_ROUNDS):
        later = _examine_repaired(frame, made, examine)
        for row in [*made]:
            found = later.get(row, {})
            if not (more := _at_least(found, certainty)):
                untouched = {c: case for c, case in found.items() if case.diagnosis.partner not in made[row]}
                flagged_cells[row] = untouched | made.pop(row)
            elif more.keys() & made[row].keys():
                restless.append(row)
                del made[row]
            else:
                if not all(_allowed(policy, column, case.diagnosis) for column, case in made[row].items()):
                    for case in more.values():  # its witness may be a repair that is only suggested
                        case.diagnosis.certainty = certainty
                made[row] |= more
    for row in [*restless, *made]:  # repairs that lead to no rest were not sure after all
        for case in flagged_cells[row].values():
            if case.diagnosis.certainty is certainty:
                case.diagnosis.certainty = Certainty.GUESS


def _settle_guesses(
    columns: Sequence[Column], flagged_cells: FlaggedCells, frame: Frame, examine: Examine, policy: list[RepairMode]
) -> None:
    """A guess may be flagged in its turn. A row whose guesses never come to rest gets none."""

    def wanted(own: dict[int, FlaggedCell]) -> dict[int, FlaggedCell]:
        return {column: case for column, case in own.items() if _allowed(policy, column, case.diagnosis)}

    # Starting from the surer repairs alone, as a second run over a row that got no guesses would.
    made = {row: {at: case for at, case in own.items() if case.finding.applied} for row, own in flagged_cells.items()}
    for _ in range(_ROUNDS + 1):
        later = _examine_repaired(frame, made, examine)
        for row in [*made]:
            more = wanted(later.get(row, {}))
            if not more:
                _apply(flagged_cells[row], made.pop(row), frame.values[:, row])
                continue
            made[row], more = (
                {at: _in_place(columns[at], case) for at, case in own.items()} for own in (made[row], more)
            )
            made[row] |= more


def _in_place(column: Column, case: FlaggedCell) -> FlaggedCell:
    """A swap moves cells as they came; among further changes to the row, each half must stand for itself."""
    if case.finding.swap_with is None or column.role is Role.TIME:
        return case
    value = value_of(column, case.diagnosis.value)
    return FlaggedCell(
        msgspec.structs.replace(case.finding, value=value, suggested=text_of(value), swap_with=None), case.diagnosis
    )


def _apply(found: dict[int, FlaggedCell], repairs: dict[int, FlaggedCell], observed: np.ndarray) -> None:
    for column, case in repairs.items():
        if case.diagnosis.text or case.diagnosis.value != observed[column]:
            case.finding.applied = True
            found[column] = case
        elif column in found:  # guessed back to where it began
            found[column].finding.applied = False
