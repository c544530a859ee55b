"""A number is written with a unit, a currency sign, grouped thousands or a decimal comma."""

import math
import re

from dqwatch.models.causes.base import CellCause, Diagnoses, Diagnosis, KnownCause, Subject
from dqwatch.models.causes.evidence import (
    StrangeText,
)
from dqwatch.models.causes.planting import (
    CleanCell,
)
from dqwatch.models.causes.units import conversion
from dqwatch.models.data.cells import LARGEST_EXACT
from dqwatch.models.data.findings import Reason
from dqwatch.models.policy import Certainty
from dqwatch.models.recipe import Role

_WITH_UNIT = re.compile(r"([$€£¥]?)\s*([+-]?[0-9][0-9.,]{0,30})\s*([^\d]{0,24})")
_DIGIT_FORMS = (  # pattern, grouping mark, decimal mark; "1,234" fits none, as it could be either
    (re.compile(r"[+-]?\d+(\.\d*)?"), ",", "."),
    (re.compile(r"[+-]?\d{1,3}((,\d{3})+\.\d+|(,\d{3}){2,})"), ",", "."),
    (re.compile(r"[+-]?(\d{1,3}(\.\d{3})+,\d+|\d+,(\d{1,2}|\d{4,}))"), ".", ","),
)


class Notation(CellCause, KnownCause):
    """Reads the number out of its text, and converts it where the column's name gives another unit."""

    name = "unit"
    roles = (Role.NUMBER, Role.COUNTER)

    def spoil_cell(self, cell: CleanCell) -> str:
        """A word after the number."""
        return f"{cell.text} units"

    def recognise_text(self, cell: StrangeText) -> Diagnoses:
        """Digits that can be read in one way only, with at most a sign before them and a few words behind."""
        parts = _WITH_UNIT.fullmatch(cell.text.strip()) if cell.column.numeric and not cell.column.form else None
        if not parts or (number := read_digits(parts[2])) is None:
            return {}
        factors = [conversion(unit, cell.column.name) for unit in (parts[1], parts[3]) if unit]
        diagnosis = None if None in factors else self._converted(cell, number, [*filter(None, factors)])
        return {(cell.at, cell.row): diagnosis or Diagnosis(Reason.WRONG_TYPE, cause=self, verbatim=True)}

    def _converted(self, cell: StrangeText, number: float, factors: list[float]) -> Diagnosis | None:
        """None where the plain number would not mean what the text does."""
        if (factor := math.prod(factors)) != 1:
            converted = round(number * factor, cell.column.decimals)
            if number and not converted:  # too little for the column's decimals, which is not the same as nothing
                return None
            # Which ton, or whose gallon, only a relation can tell.
            return self.undone(Reason.SCALE, converted, sure=converted == cell.solved)
        if abs(number - cell.solved) > cell.column.step / 2:
            return None
        return self.undone(Reason.FORMAT, number) if factors else Diagnosis(Reason.FORMAT, number, Certainty.SAFE, self)

    def explain(self, subject: Subject) -> str:
        """It gives the plain number, or says why there is none."""
        if subject.diagnosis.reason is Reason.WRONG_TYPE:
            return f"{subject.words} is not a plain number, and its digits alone might mean something else"
        if subject.diagnosis.reason is Reason.SCALE:
            return f"{subject.words} is in another unit than the column's name gives, in which it is {subject.meant}"
        return subject.in_another_form()


def read_digits(digits: str) -> float | None:
    """The number that digits with grouping and decimal marks stand for; None if that is ambiguous or inexact."""
    for pattern, grouping, decimal in _DIGIT_FORMS:
        if pattern.fullmatch(digits):
            number = float(digits.replace(grouping, "").replace(decimal, "."))
            return number if abs(number) < LARGEST_EXACT else None
    return None
