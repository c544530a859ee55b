"""Recognise how a cell came to hold text that its column does not know."""

import re
from operator import add

import numpy as np
from scipy.special import softmax

from dqwatch.models.cells import NULL_WORDS
from dqwatch.models.columns import Column, Role, State
from dqwatch.models.diagnosis import Diagnoses, Diagnosis, Suspects
from dqwatch.models.findings import Reason
from dqwatch.models.frame import UNSEEN
from dqwatch.models.spelling import Match, Slip, Speller, template_of

_UNSEEN = (State.NEW, State.NEAR, State.ODD)
_SLIP_PRIORS = {Slip.FORMAT: 0.0, Slip.KEYSTROKE: -1.0, Slip.EDIT: -4.0}
_WITH_UNIT = re.compile(r"[$€£¥]?\s*([+-]?[0-9][0-9.,]{0,30})\s*([^\d]{0,24})")
_MULTIPLIER = re.compile(r"(k|m|mm|mn|b|bn|e|thousands?|millions?|billions?|-|cr|dr)\b|-", re.IGNORECASE)
_DIGIT_FORMS = (  # pattern, grouping mark, decimal mark; "1,234" fits none, as it could be either
    (re.compile(r"[+-]?\d+(\.\d*)?"), ",", "."),
    (re.compile(r"[+-]?\d{1,3}((,\d{3})+\.\d+|(,\d{3}){2,})"), ",", "."),
    (re.compile(r"[+-]?(\d{1,3}(\.\d{3})+,\d+|\d+,(\d{1,2}|\d{4,}))"), ".", ","),
)


def diagnose_texts(suspects: Suspects) -> Diagnoses:
    found: Diagnoses = {}
    for at, column in enumerate(suspects.encoder.columns):
        states = suspects.frame.states[at]
        rows = np.flatnonzero(suspects.flagged[at] & (states != State.OK) & (states != State.NULL)).tolist()
        texts = [suspects.text(at, row) or "" for row in rows]
        if column.role is Role.CATEGORY and rows:
            solved = suspects.solved(at).tolist()
            for row, text, matches in zip(rows, texts, suspects.framer.spellers[at].matches(texts)):
                if (at, row) not in found:
                    swap = _swap(suspects, at, row, text, found)
                    found |= swap or {(at, row): _misspelling(suspects, at, row, text, matches, solved[row])}
        elif column.shape is None and rows:
            solved = suspects.solved(at).tolist()
            found |= {(at, row): _garbled(column, text, solved[row]) for row, text in zip(rows, texts)}
    return found


def _garbled(column: Column, text: str, solved: float) -> Diagnosis:
    """Text where a number or a time belongs."""
    text = text.strip()
    if text.lower() in NULL_WORDS or not text:
        return Diagnosis(Reason.WRONG_TYPE) if column.required else Diagnosis(Reason.FORMAT, np.nan, safe=True)
    parts = _WITH_UNIT.fullmatch(text) if column.numeric else None
    if parts and not _MULTIPLIER.match(parts[2]):
        for pattern, grouping, decimal in _DIGIT_FORMS:
            if pattern.fullmatch(parts[1]):
                number = float(parts[1].replace(grouping, "").replace(decimal, "."))
                if not abs(number - solved) > column.step / 2:
                    return Diagnosis(Reason.FORMAT, number, safe=abs(number) < 2**53)
    return Diagnosis(Reason.WRONG_TYPE)


def _swap(suspects: Suspects, at: int, row: int, text: str, taken: Diagnoses) -> Diagnoses:
    codes = suspects.framer.codes
    for other in (other for other in codes if other != at and text in codes[other] and (other, row) not in taken):
        theirs = suspects.text(other, row) or ""
        if theirs in codes[at]:
            safe = suspects.frame.states[other, row] in _UNSEEN
            return {
                (at, row): Diagnosis(Reason.SWAPPED, codes[at][theirs], safe, other),
                (other, row): Diagnosis(Reason.SWAPPED, codes[other][text], safe, at),
            }
    return {}


def _by_template(column: Column, text: str) -> str | None:
    """Mends the words of a value such as "21 patiemts", and keeps its digits."""
    (matches,) = Speller(column.templates).matches([template_of(text)])
    if template_of(text) in column.templates or not (matches and matches[0].evident):
        return None
    words, numbers = column.templates[matches[0].code].split("0"), re.findall(r"\d+", text)
    return "".join(map(add, words, [*numbers, ""])) if len(words) == len(numbers) + 1 else None


def _misspelling(suspects: Suspects, at: int, row: int, text: str, matches: list[Match], solved: float) -> Diagnosis:
    column, node = suspects.encoder.columns[at], suspects.encoder.node_of[at]
    reason = Reason.NEW_VALUE
    if column.open:  # where new values are expected, that is not what is wrong with this one
        reason = Reason.BROKEN_RELATION if suspects.frame.states[at, row] == State.NEW else Reason.ODD_SHAPE
    if column.templates and not (matches and matches[0].evident) and (meant := _by_template(column, text)):
        code = suspects.framer.codes[at].get(meant)
        return (
            Diagnosis(Reason.TYPO, UNSEEN, safe=True, text=meant)
            if code is None
            else Diagnosis(Reason.TYPO, code, safe=True)
        )
    if not matches:
        if text.strip().lower() in NULL_WORDS and not column.required:
            return Diagnosis(Reason.FORMAT, np.nan, safe=text.strip().upper() not in ("NA", "NAN", "NONE", "NIL"))
        return Diagnosis(reason)
    if len(matches) == 1 and matches[0].evident:
        return Diagnosis(Reason.FORMAT if matches[0].slip is Slip.FORMAT else Reason.TYPO, matches[0].code, safe=True)
    weights = [
        _SLIP_PRIORS[match.slip] + suspects.beliefs.of_category(node, match.code, row) + 8 * (match.code == solved)
        for match in matches
    ]
    best = matches[int(np.argmax(weights))]
    # A new version, size or zone differs from an old one in a digit or a last letter, and may follow the same lookup.
    known = column.values[best.code]
    renumbered = template_of(text) == template_of(known) or known in text or text in known
    safe = best.evident or (best.code == solved and not renumbered)
    if not safe:
        likely = best.slip < Slip.EDIT and softmax(weights).max() > 0.5
        return Diagnosis(reason, best.code if likely else None)
    return Diagnosis(Reason.FORMAT if best.slip is Slip.FORMAT else Reason.TYPO, best.code, safe=True)
