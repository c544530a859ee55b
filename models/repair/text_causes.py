"""Recognise how a cell came to hold text that its column does not know."""

import math
import re
from operator import add

import numpy as np
from scipy.special import softmax

from dqwatch.models.data.cells import NULL_WORDS, means_null, text_of
from dqwatch.models.data.columns import CellState, Column, Role, Slip
from dqwatch.models.data.findings import Reason
from dqwatch.models.data.frame import UNSEEN
from dqwatch.models.data.repairs import Certainty
from dqwatch.models.data.shapes import oddity
from dqwatch.models.data.spelling import Speller, SpellingMatch, is_slip_of, template_of
from dqwatch.models.data.units import conversion
from dqwatch.models.detection.suspects import UNSEEN_STATES, Diagnoses, Diagnosis, Suspects

_SLIP_PRIORS = {Slip.PADDING: 0.0, Slip.CASE: 0.0, Slip.KEYSTROKE: -1.0, Slip.EDIT: -4.0}
_LOOKUP_EVIDENCE = 8.0
_SWAP_EVIDENCE = 5.0  # log odds by which a number must fit better after a swap
_WITH_UNIT = re.compile(r"([$€£¥]?)\s*([+-]?[0-9][0-9.,]{0,30})\s*([^\d]{0,24})")
_LARGEST_EXACT = 2**53
_DIGIT_FORMS = (  # pattern, grouping mark, decimal mark; "1,234" fits none, as it could be either
    (re.compile(r"[+-]?\d+(\.\d*)?"), ",", "."),
    (re.compile(r"[+-]?\d{1,3}((,\d{3})+\.\d+|(,\d{3}){2,})"), ",", "."),
    (re.compile(r"[+-]?(\d{1,3}(\.\d{3})+,\d+|\d+,(\d{1,2}|\d{4,}))"), ".", ","),
)


def diagnose_texts(suspects: Suspects) -> Diagnoses:
    found: Diagnoses = {}
    for at, column in enumerate(suspects.encoder.columns):
        states = suspects.frame.states[at]
        rows = np.flatnonzero(suspects.flagged[at] & (states != CellState.OK) & (states != CellState.NULL)).tolist()
        texts = [suspects.spelling(at, row) for row in rows]
        if column.role is Role.CATEGORY and rows:
            solved = suspects.solved(at).tolist()
            for row, text, matches in zip(rows, texts, suspects.framer.spellers[at].matches(texts)):
                if (at, row) not in found:
                    swap = _swap(suspects, at, row, text, found) or _swap_with_number(suspects, at, row, found)
                    found |= swap or {(at, row): _misspelling(suspects, at, row, text, matches, solved[row])}
        elif column.shape is None and rows:
            solved = suspects.solved(at).tolist()
            found |= {(at, row): _garbled(column, text, solved[row]) for row, text in zip(rows, texts)}
    return found


def _garbled(column: Column, text: str, solved: float) -> Diagnosis:
    """Text where a number or a time belongs."""
    text = text.strip()
    if text.lower() in NULL_WORDS or not text:
        if column.required:
            return Diagnosis(Reason.WRONG_TYPE)
        return Diagnosis(Reason.FORMAT, np.nan, Certainty.SAFE if means_null(text) else Certainty.LIKELY)
    parts = _WITH_UNIT.fullmatch(text) if column.numeric else None
    number = _number(parts[2]) if parts else None
    if not parts or number is None:
        return Diagnosis(Reason.WRONG_TYPE)
    factors = [conversion(unit, column.name) for unit in (parts[1], parts[3]) if unit]
    if None in factors:
        return Diagnosis(Reason.WRONG_TYPE, verbatim=True)
    if (factor := math.prod(filter(None, factors))) != 1:  # which ton, or whose gallon, only a relation can tell
        converted = round(number * factor, column.decimals)
        if number and not converted:  # too little for the column's decimals, which is not the same as nothing
            return Diagnosis(Reason.WRONG_TYPE, verbatim=True)
        return Diagnosis.of_cause(Reason.SCALE, converted, sure=converted == solved)
    if abs(number - solved) > column.step / 2:
        return Diagnosis(Reason.WRONG_TYPE, verbatim=True)
    if factors:
        return Diagnosis.of_cause(Reason.FORMAT, number)
    return Diagnosis(Reason.FORMAT, number, Certainty.SAFE)


def _number(digits: str) -> float | None:
    """None unless they can be read in one way only, and exactly."""
    for pattern, grouping, decimal in _DIGIT_FORMS:
        if pattern.fullmatch(digits):
            number = float(digits.replace(grouping, "").replace(decimal, "."))
            return number if abs(number) < _LARGEST_EXACT else None
    return None


def _swap(suspects: Suspects, at: int, row: int, text: str, taken: Diagnoses) -> Diagnoses:
    codes = suspects.framer.codes
    for other in (other for other in codes if other != at and text in codes[other] and (other, row) not in taken):
        theirs = suspects.spelling(other, row)
        if theirs in codes[at]:
            sure = suspects.frame.states[other, row] in UNSEEN_STATES
            return {
                (at, row): Diagnosis.of_cause(Reason.SWAPPED, codes[at][theirs], sure, other),
                (other, row): Diagnosis.of_cause(Reason.SWAPPED, codes[other][text], sure, at),
            }
    return {}


def _swap_with_number(suspects: Suspects, at: int, row: int, taken: Diagnoses) -> Diagnoses:
    """An unknown id that would suit a flagged number's cell, which in turn holds a known id."""
    encoder, codes = suspects.encoder, suspects.framer.codes[at]
    own = _number(suspects.spelling(at, row)) if encoder.columns[at].numbered else None
    if own is None:
        return {}
    for other in np.flatnonzero(suspects.flagged[:, row] & (suspects.frame.states[:, row] == CellState.OK)).tolist():
        theirs = suspects.frame.values[other, row]
        code = codes.get(text_of(theirs) or "")
        if encoder.columns[other].role is Role.NUMBER and code is not None and (other, row) not in taken:
            moved, kept = suspects.likelihood.of_number(encoder.node_of[other], np.array([own, theirs]), np.array(row))
            if moved > kept:
                sure = moved - kept > _SWAP_EVIDENCE
                return {
                    (at, row): Diagnosis.of_cause(Reason.SWAPPED, code, sure, other),
                    (other, row): Diagnosis.of_cause(Reason.SWAPPED, own, sure, at),
                }
    return {}


def _by_template(column: Column, text: str) -> str | None:
    """Mends the words of a value such as "21 patiemts", and keeps its digits."""
    (matches,) = Speller(column.templates).matches([template_of(text)])
    if template_of(text) in column.templates or not (matches and matches[0].evident):
        return None
    words, numbers = column.templates[matches[0].code].split("0"), re.findall(r"\d+", text)
    return "".join(map(add, words, [*numbers, ""])) if len(words) == len(numbers) + 1 else None


def _misspelling(
    suspects: Suspects, at: int, row: int, text: str, matches: list[SpellingMatch], solved: float
) -> Diagnosis:
    column, node = suspects.encoder.columns[at], suspects.encoder.node_of[at]
    if column.templates and not (matches and matches[0].evident) and (meant := _by_template(column, text)):
        code = suspects.framer.codes[at].get(meant)
        return Diagnosis.of_cause(Reason.TYPO, UNSEEN if code is None else code, text=meant if code is None else None)
    if not matches:
        if text.strip().lower() in NULL_WORDS and not column.required:  # among names, it may be one more
            named = text.strip().upper() in ("NA", "NAN", "NONE", "NIL")
            return Diagnosis(Reason.FORMAT, np.nan, Certainty.GUESS if named else Certainty.LIKELY)
        return Diagnosis(strangeness(suspects, at, row))
    if matches[0].slip is Slip.PADDING:
        return Diagnosis(Reason.FORMAT, matches[0].code, Certainty.LIKELY if column.padded else Certainty.SAFE)
    weights = [
        _SLIP_PRIORS[match.slip]
        + suspects.likelihood.of_category(node, match.code, row)
        + _LOOKUP_EVIDENCE * (match.code == solved)
        for match in matches
    ]
    best = matches[int(np.argmax(weights))]
    reason = Reason.FORMAT if best.slip is Slip.CASE else Reason.TYPO
    # A new version, size or zone differs from an old one in a digit or a last letter, and may follow the same lookup.
    known = column.values[best.code]
    renumbered = template_of(text) == template_of(known) or known in text or text in known
    confirmed = best.code == solved and not renumbered
    if best.evident or (confirmed and is_slip_of(text, known, best.slip)):
        return Diagnosis.of_cause(reason, best.code)
    if confirmed:  # it may also be a new name or code for the same thing
        return Diagnosis(reason, best.code, Certainty.LIKELY)
    plausible = best.slip is not Slip.EDIT and softmax(weights).max() > 0.5
    return Diagnosis(strangeness(suspects, at, row), best.code if plausible else None)


def strangeness(suspects: Suspects, at: int, row: int) -> Reason:
    """Where new values are expected, being new is not what is wrong with one."""
    column = suspects.encoder.columns[at]
    if not column.open:
        return Reason.NEW_VALUE
    if oddity(column, suspects.spelling(at, row)):
        return Reason.ODD_SHAPE
    return Reason.BROKEN_RELATION if suspects.breach(at, row) else Reason.NEW_VALUE
