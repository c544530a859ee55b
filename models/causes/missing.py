"""A value is lost, and the cell is null or holds a word for null."""

import numpy as np

from dqwatch.models.causes.base import CellCause, Diagnoses, Diagnosis, KnownCause, Subject
from dqwatch.models.causes.evidence import StrangeText
from dqwatch.models.causes.planting import MEASURED_ROLES, CleanCell, CleanRows, Corruption
from dqwatch.models.data.cells import NULL_WORDS, means_null
from dqwatch.models.data.columns import CellState
from dqwatch.models.data.findings import Reason
from dqwatch.models.data.frame import Frame
from dqwatch.models.policy import Certainty
from dqwatch.models.recipe import Role

_ALSO_NAMES = ("NA", "NAN", "NONE", "NIL")  # among names, such a word may be one more
_AS_TEXT_SHARE = 0.3  # of the numbers that training loses, these leave text such as "N/A" behind


class Missing(CellCause, KnownCause):
    """Turns a word for null into null. An empty cell is its own symptom, and only a relation can fill it."""

    name = "missing"
    roles = (*MEASURED_ROLES, Role.COUNTER, Role.IDENTIFIER, Role.TEXT)

    def corruptions(self, clean: CleanRows) -> list[Corruption]:
        """Any cell that the networks judge is emptied."""
        return [Corruption(_blank, np.concatenate([clean.values, clean.times]), weight=0.6)]

    def spoil_cell(self, cell: CleanCell) -> None:
        """Null."""

    def recognise_text(self, cell: StrangeText) -> Diagnoses:
        """A word for null, in a column that may be null."""
        word = cell.text.strip()
        if cell.column.required or cell.matches:
            return {}
        if cell.column.role is Role.CATEGORY:
            null = word.lower() in NULL_WORDS
            certainty = Certainty.GUESS if word.upper() in _ALSO_NAMES else Certainty.LIKELY
        else:
            null = word.lower() in NULL_WORDS or not word
            certainty = Certainty.SAFE if means_null(word) else Certainty.LIKELY
        return {(cell.at, cell.row): Diagnosis(Reason.FORMAT, np.nan, certainty, self)} if null else {}

    def explain(self, subject: Subject) -> str:
        """It would be written as null."""
        return subject.in_another_form()


def _blank(clean: CleanRows, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
    as_text = (clean.sizes[at] == 1) & (clean.rng.random(len(at)) < _AS_TEXT_SHARE)
    frame.states[at, rows] = np.where(as_text, CellState.INVALID, CellState.NULL)
