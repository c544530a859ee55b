"""Repair a row until nothing is left to repair, so that repairing a repaired record changes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from dqwatch.models.causes.base import Diagnosis
from dqwatch.models.data.columns import Column
from dqwatch.models.data.findings import Assessment, Finding
from dqwatch.models.data.frame import Frame
from dqwatch.models.data.repairs import Repair, repair_to, value_of
from dqwatch.models.policy import Certainty, RepairMode
from dqwatch.models.recipe import Role
from dqwatch.models.repair.diagnosis import with_repairs

_MOST_ROUNDS = 5  # bounds the work for a row whose repairs keep leading to others; set by hand


@dataclass(slots=True)
class FlaggedCell:
    """A wrong cell while its row's repairs are being decided."""

    finding: Finding
    repair: Repair
    diagnosis: Diagnosis
    approved: bool = False  # the repair is to be made


RowCells = dict[int, FlaggedCell]  # by column
FlaggedCells = dict[int, RowCells]  # by row
Examine = Callable[[Frame, np.ndarray], FlaggedCells]  # takes a frame, and the number of each of its rows


def repair_to_fixpoint(
    columns: Sequence[Column], frame: Frame, examine: Examine, policy: list[RepairMode]
) -> Assessment:
    """The frame's findings, and the repairs that the policy allows and that leave nothing more to repair."""
    flagged = examine(frame, np.arange(len(frame)))
    for certainty in (Certainty.SAFE, Certainty.LIKELY):
        _settle_repairs(flagged, frame, examine, policy, certainty)
    for cells in flagged.values():
        for column, cell in _at_least(cells, Certainty.LIKELY).items():
            cell.approved = _allowed(policy, column, cell.diagnosis)
    if RepairMode.ALL in policy:
        _settle_guesses(columns, flagged, frame, examine, policy)
    assessment = Assessment()
    for row in sorted(flagged):
        for _, cell in sorted(flagged[row].items()):
            assessment.add(row, cell.finding, cell.repair if cell.approved else None)
    return assessment


def _allowed(policy: list[RepairMode], column: int, diagnosis: Diagnosis) -> bool:
    """A swap needs the consent of both its columns."""
    if diagnosis.value is None or not policy[column].allows(diagnosis.certainty):
        return False
    return diagnosis.partner is None or policy[diagnosis.partner].allows(diagnosis.certainty)


def _at_least(cells: RowCells, certainty: Certainty) -> RowCells:
    return {column: cell for column, cell in cells.items() if cell.diagnosis.certainty >= certainty}


def _examine_repaired(frame: Frame, made: FlaggedCells, examine: Examine) -> FlaggedCells:
    if not made:
        return {}
    diagnoses = {(column, row): cell.diagnosis for row, cells in made.items() for column, cell in cells.items()}
    rows = np.array(sorted(made), int)
    return examine(with_repairs(frame, rows, diagnoses), rows)


def _settle_repairs(
    flagged: FlaggedCells, frame: Frame, examine: Examine, policy: list[RepairMode], certainty: Certainty
) -> None:
    """One repair can make another sure, or clear a cell that only looked wrong beside it.

    This settles the rows that have a repair of just this certainty, with the surer ones made too.
    """
    made: FlaggedCells = {}
    for row, cells in flagged.items():
        if clears := [cell.diagnosis.clears for cell in cells.values() if cell.diagnosis.certainty is certainty]:
            if all(clears):
                flagged[row] = _at_least(cells, certainty)
            else:
                made[row] = _at_least(cells, certainty)
    cycling = []
    for _ in range(_MOST_ROUNDS):
        later = _examine_repaired(frame, made, examine)
        for row in [*made]:
            found = later.get(row, {})
            if not (more := _at_least(found, certainty)):
                untouched = {at: cell for at, cell in found.items() if cell.diagnosis.partner not in made[row]}
                flagged[row] = untouched | made.pop(row)
            elif more.keys() & made[row].keys():
                cycling.append(row)
                del made[row]
            else:
                if not all(_allowed(policy, column, cell.diagnosis) for column, cell in made[row].items()):
                    for cell in more.values():  # its witness may be a repair that is only suggested
                        cell.diagnosis.certainty = certainty
                made[row] |= more
    for row in [*cycling, *made]:  # repairs that reach no fixpoint were not sure after all
        for cell in flagged[row].values():
            if cell.diagnosis.certainty is certainty:
                cell.diagnosis.certainty = Certainty.GUESS


def _settle_guesses(
    columns: Sequence[Column], flagged: FlaggedCells, frame: Frame, examine: Examine, policy: list[RepairMode]
) -> None:
    """A guess may be flagged in its turn. A row whose guesses reach no fixpoint gets none."""
    # Starting from the surer repairs alone, as a second run over a row that got no guesses would.
    made = {row: {at: cell for at, cell in cells.items() if cell.approved} for row, cells in flagged.items()}
    for _ in range(_MOST_ROUNDS + 1):
        later = _examine_repaired(frame, made, examine)
        for row in [*made]:
            more = {at: cell for at, cell in later.get(row, {}).items() if _allowed(policy, at, cell.diagnosis)}
            if more:
                made[row] = {at: _unswapped(columns[at], cell) for at, cell in (made[row] | more).items()}
            else:
                _approve(flagged[row], made.pop(row), frame.values[:, row])


def _unswapped(column: Column, cell: FlaggedCell) -> FlaggedCell:
    """A swap moves cells as they came; among further changes to the row, each half must stand for itself."""
    if cell.repair.swap_with is None or column.role is Role.TIME:
        return cell
    repair = repair_to(column, value_of(column, cell.diagnosis.value, cell.finding.observed))
    return FlaggedCell(msgspec.structs.replace(cell.finding, suggested=repair.text), repair, cell.diagnosis)


def _approve(found: RowCells, made: RowCells, observed: np.ndarray) -> None:
    for column, cell in made.items():
        if cell.diagnosis.text or cell.diagnosis.value != observed[column]:
            cell.approved = True
            found[column] = cell
        elif column in found:  # guessed back to where it began
            found[column].approved = False
