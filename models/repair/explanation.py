"""Put a diagnosis into a sentence: its cause's own, or else one for its symptom."""

import numpy as np

from dqwatch.models.causes.base import Subject
from dqwatch.models.data.findings import Reason
from dqwatch.models.data.repairs import shown
from dqwatch.models.data.shapes import oddity
from dqwatch.models.recipe import Role


def explain(subject: Subject) -> str:
    """The `explanation` of a finding."""
    if cause := subject.diagnosis.cause:
        return cause.explain(subject)
    column = subject.column
    match subject.diagnosis.reason:
        case Reason.MISSING:
            return f"{column.name} is missing, and clean records {'' if column.required else 'like this one '}have it"
        case Reason.WRONG_TYPE:
            plain = "a finite number" if column.numeric else "an ISO 8601 or epoch time"
            return f"{subject.words} is not {column.form.noun if column.form else plain}"
        case Reason.NEW_VALUE:
            hint = _owner_clause(subject) or (f"; the nearest guess is {subject.meant}" if subject.suggested else "")
            return f"{subject.words} is not among the {len(column.values):,} values known from training{hint}"
        case Reason.ODD_SHAPE:
            return f"{subject.words} {oddity(column, subject.suspects.spelling(subject.at, subject.row))}"
        case Reason.BROKEN_RELATION:
            return f"{subject.words} does not fit the record{subject.relation_clause()}"
        case Reason.OUT_OF_RANGE:
            return f"{subject.words} is {_range_clause(subject)}"
        case _:
            hint = f"; {subject.meant} would be usual" if subject.suggested else ""
            return f"{subject.words} is unlikely given the rest of the record{hint}"


def _owner_clause(subject: Subject) -> str:
    """Names another column that knows the cell's text."""
    suspects = subject.suspects
    text = suspects.spelling(subject.at, subject.row)
    owners = (other for other, codes in suspects.framer.codes.items() if other != subject.at and text in codes)
    return next((f", though it is a value of {suspects.framer.columns[other].name}" for other in owners), "")


def _range_clause(subject: Subject) -> str:
    column = subject.column
    if column.role is Role.NUMBER:
        if not (ends := subject.suspects.training_range(subject.at)):
            return "far outside the range seen in training"
        low, high = np.round(ends, column.decimals).tolist()
        return f"outside the range seen in training, about {shown(column, low)} to {shown(column, high)}"
    return f"outside {column.low:g} to {column.high:g}" if column.numeric else "decades from the training times"
