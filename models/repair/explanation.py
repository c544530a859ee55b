"""Put a diagnosis into a sentence."""

import math

from dqwatch.models.data.cells import text_of
from dqwatch.models.data.columns import CellState, Role
from dqwatch.models.data.findings import Reason
from dqwatch.models.data.shapes import oddity
from dqwatch.models.detection.suspects import Diagnosis, Suspects

_LONGEST_QUOTE = 60


def explain(suspects: Suspects, at: int, row: int, diagnosis: Diagnosis, suggested: str | None) -> str:
    encoder = suspects.encoder
    column, value = encoder.columns[at], suspects.frame.values.item(at, row)
    plain = suspects.frame.states.item(at, row) == CellState.OK and not column.shape
    subject = f"{column.name} {suspects.text(at, row) if plain else quoted(suspects.text(at, row))}"
    meant = "null" if suggested is None else quoted(suggested) if column.shape else suggested
    match diagnosis.reason:
        case Reason.MISSING:
            return f"{column.name} is missing, and clean records {'' if column.required else 'like this one '}have it"
        case Reason.WRONG_TYPE if diagnosis.verbatim:
            return f"{subject} is not a plain number, and its digits alone might mean something else"
        case Reason.WRONG_TYPE:
            return f"{subject} is not {'a finite number' if column.numeric else 'an ISO 8601 or epoch time'}"
        case Reason.NEW_VALUE:
            hint = _owner_clause(suspects, at, row) or (f"; the nearest guess is {meant}" if suggested else "")
            return f"{subject} is not among the {len(column.values):,} values known from training{hint}"
        case Reason.ODD_SHAPE:
            return f"{subject} {oddity(column, suspects.spelling(at, row))}"
        case Reason.TYPO:
            return f"{subject} looks like a typo of {meant}"
        case Reason.FORMAT:
            return f"{subject} would be written as {meant} in clean records"
        case Reason.SWAPPED:
            assert diagnosis.partner is not None
            return f"{subject} seems to have changed places with {encoder.columns[diagnosis.partner].name}"
        case Reason.SIGN:
            return f"{subject} seems to have the wrong sign{_relation_clause(suspects, at, row)}"
        case Reason.SCALE if not plain:
            return f"{subject} is in another unit than the column's name gives, in which it is {meant}"
        case Reason.SCALE:
            assert diagnosis.value
            factor, relation = f"{value / diagnosis.value:g}", _relation_clause(suspects, at, row)
            if relation:
                return f"{subject} seems to be {factor} times the true {meant}{relation}"
            return f"{subject} is unusual for this record, and may be {factor} times the true {meant}"
        case Reason.BROKEN_RELATION:
            return f"{subject} does not fit the record{_relation_clause(suspects, at, row)}"
        case Reason.OUT_OF_RANGE if column.role is Role.NUMBER:
            low, high = encoder.codebooks[encoder.node_of[at]].knots[[0, -1]].round(column.decimals).tolist()
            return f"{subject} is outside the range seen in training, about {text_of(low)} to {text_of(high)}"
        case Reason.OUT_OF_RANGE:
            limits = f"{column.low:g} to {column.high:g}"
            return f"{subject} is " + (f"outside {limits}" if column.numeric else "decades from the training times")
        case _:
            hint = f"; {meant} would be usual" if suggested else ""
            return f"{subject} is unlikely given the rest of the record{hint}"


def quoted(text: str | None) -> str:
    text = text or ""
    return f'"{text[:_LONGEST_QUOTE]}…"' if len(text) > _LONGEST_QUOTE else f'"{text}"'


def _owner_clause(suspects: Suspects, at: int, row: int) -> str:
    text, columns = suspects.spelling(at, row), suspects.encoder.columns
    owners = (columns[other].name for other, codes in suspects.framer.codes.items() if other != at and text in codes)
    return next((f", though it is a value of {name}" for name in owners), "")


def _relation_clause(suspects: Suspects, at: int, row: int) -> str:
    if not (breach := suspects.breach(at, row)):
        return ""
    relation, gives = breach
    return f": in clean records, {relation}" + ("" if math.isnan(gives) else f", which gives {text_of(gives)}")
