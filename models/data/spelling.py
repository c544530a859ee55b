"""Find the known category that an unseen text is a slip away from."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from dqwatch.models.data.columns import Slip

_ADJACENT_KEYS = {
    pair for row in ("qwertyuiop", "asdfghjkl", "zxcvbnm") for a, b in pairwise(row) for pair in (a + b, b + a)
}
_DIGITS = re.compile(r"\d+")

# Set by hand, to bound the time and memory that a batch of unseen texts can take.
_COMPARED_VALUES = 1000  # the commonest of a column
_LONGEST_COMPARED = 400  # characters
_TEXTS_AT_ONCE = 2048
_MOST_EDITS = 16
_MOST_MATCHES = 8  # by edit distance, for one text
_MOST_RECENT = 1000  # texts of a column, whose matches are kept
_LONGEST_RECENT = 64  # characters

# Set by hand: the shorter a word, the likelier it is that its neighbour is a real value too. Lower lengths would
# find more typos, and take more new values for typos.
_CHARACTERS_PER_EDIT = 3  # a match may be about one edit away for each so many
_SHORTEST_WORD = 4  # in which an edit that is no keystroke counts as a slip
_SHORTEST_MISTYPED_WORD = 5  # in which a wrong keystroke is evident
_SHORTEST_OVERTYPED_WORD = 8  # in which one stray character is evident
_SHORTEST_OVERTYPED_WORD_IN_PHRASE = 4
_SHORTEST_PHRASE = 12

# Known values may differ from another in case or spacing alone: this share of them, or this many if that is more.
# Set by hand, to tell a few untidy values from a column in which case has a meaning.
_STRAY_CASE_SHARE = 0.02
_STRAY_CASES = 4


class SpellingMatch(NamedTuple):
    """A known value that a text may have been meant as, and how the two differ."""

    code: int  # its index among the known values
    slip: Slip
    evident: bool  # the text alone suggests what was meant, as few real values would look like this


def _fold(text: str) -> str:
    return " ".join(text.split()).casefold()


def _keystroke_at(text: str, known: str) -> int | None:
    """Where one slip of the fingers turned `known` into `text`, given that they are one edit apart."""
    at = next((i for i, (a, b) in enumerate(zip(text, known)) if a != b), min(len(text), len(known)))
    if len(text) > len(known):
        found = at > 0 and text[at] == text[at - 1] and text[at].isalpha()
    elif len(text) < len(known):
        found = 0 < at < len(text) and known[at].isalpha()
    elif text[at + 1 :] == known[at + 1 :]:
        found = (text[at] + known[at]).lower() in _ADJACENT_KEYS
    else:
        found = text[at : at + 2].isalpha()
    return min(at, len(known) - 1) if found else None


def _word_length(text: str, at: int) -> int:
    start = end = at
    while start > 0 and text[start - 1].isalpha():
        start -= 1
    while end < len(text) and text[end].isalpha():
        end += 1
    return end - start


def _overtyped(text: str, known: str) -> bool:
    """Whether one stray character has replaced several, as a broken encoding does, or one in a long word or phrase."""
    if len(text) != len(known):
        return False
    places = [at for at, (a, b) in enumerate(zip(text, known)) if a != b]
    strays = {text[at] for at in places}
    if len(strays) != 1 or any(stray.isdigit() for stray in strays):
        return False
    if len(places) > 1 or not strays.isdisjoint("?\ufffd"):
        return True
    variant = {*strays, known[places[0]]} <= set("aeiouy")  # Colombia and Columbia
    shortest = _SHORTEST_OVERTYPED_WORD_IN_PHRASE if len(text) >= _SHORTEST_PHRASE else _SHORTEST_OVERTYPED_WORD
    return not variant and _word_length(known, places[0]) >= shortest


def is_slip_of(text: str, known: str, slip: Slip) -> bool:
    """Whether `text` is `known` in other capitals, or has one slip in a word.

    One code is as close to the next as that, so a token with digits or mixed capitals has no slips.
    """
    if slip is Slip.CASE:
        return " ".join(text.split()) in (known, known.lower(), known.upper(), known.title(), known.capitalize())
    if OSA.distance(text, known, score_cutoff=1) != 1:
        return False
    word = next((word for word in known.split() if word not in text.split()), "").strip(",.:;()")
    plain = word.isalpha() and (word.islower() or word.isupper() or word.istitle())
    return plain and (slip is Slip.KEYSTROKE or len(word) >= _SHORTEST_WORD)


def template_of(text: str) -> str:
    """The text with each run of digits as 0: what "12 patients" and "7 patients" have in common."""
    return _DIGITS.sub("0", text)


class Speller:
    """Finds which of one category's known values a text may be a misspelling of.

    `values` come commonest first, so that ties go to the likelier one.
    No slip of the kinds in `look_alikes` is evident, as real values differ from each other in those ways.
    """

    def __init__(self, values: Sequence[str], look_alikes: Sequence[Slip] = ()) -> None:
        self.values = values
        self.look_alikes = look_alikes
        self.compared = list(values[:_COMPARED_VALUES])
        self._recent: dict[str, list[SpellingMatch]] = {}

    @cached_property
    def _folded(self) -> dict[str, list[int]]:
        folded: dict[str, list[int]] = {}
        for code, value in enumerate(self.values):
            folded.setdefault(_fold(value), []).append(code)
        return folded

    @cached_property
    def _case_matters(self) -> bool:
        """In codes such as base64, another case is another value."""
        return len(self.values) - len(self._folded) > max(_STRAY_CASE_SHARE * len(self.values), _STRAY_CASES)

    def matches(self, texts: list[str]) -> list[list[SpellingMatch]]:
        """For each text, the few known values that it may have been meant as, best first. Never itself."""
        found = {text: self._recent.get(text) for text in texts}
        new = [text for text, matches in found.items() if matches is None]
        for start in range(0, len(new), _TEXTS_AT_ONCE):
            some = new[start : start + _TEXTS_AT_ONCE]
            cut = [text[:_LONGEST_COMPARED] for text in some]
            distances = process.cdist(cut, self.compared, scorer=OSA.distance, score_cutoff=_MOST_EDITS, dtype=np.uint8)
            found |= zip(some, map(self._matches, some, distances))
        self._remember({text: found[text] or [] for text in new[:_MOST_RECENT] if len(text) <= _LONGEST_RECENT})
        return [found[text] or [] for text in texts]

    def _remember(self, found: dict[str, list[SpellingMatch]]) -> None:
        """A new product or a producer's typo comes again and again. When there are too many, it begins anew."""
        if len(self._recent) + len(found) > _MOST_RECENT:
            self._recent = {}
        self._recent |= found

    def _matches(self, text: str, distances: np.ndarray) -> list[SpellingMatch]:
        same = [code for code in self._folded.get(_fold(text), ()) if self.values[code] != text]
        if same:
            if padded := [code for code in same if self.values[code] == text.strip()]:
                return [self._match(padded[0], Slip.PADDING, True)]
            return [self._match(code, Slip.CASE, len(same) == 1 and not self._case_matters) for code in same]
        if len(text) > _LONGEST_COMPARED:
            return []
        most_edits = min(max(1, (len(text) + 1) // _CHARACTERS_PER_EDIT), _MOST_EDITS)
        (codes,) = (distances <= most_edits).nonzero()
        close = sorted(pair for pair in zip(distances[codes].tolist(), codes.tolist()) if pair[0])
        found = []
        for rank, (edits, code) in enumerate(close[:_MOST_MATCHES]):
            known = self.values[code]
            at = _keystroke_at(text, known) if edits == 1 else None
            # "DE" and "DR" or "Zone A" and "Zone S" are both real; so are the look-alikes of a crowded column.
            alone = rank == 0 and (len(close) == 1 or close[1][0] > edits)
            evident = alone and (
                _overtyped(text, known) or (at is not None and _word_length(known, at) >= _SHORTEST_MISTYPED_WORD)
            )
            found.append(self._match(code, Slip.EDIT if at is None else Slip.KEYSTROKE, evident))
        return sorted(found, key=lambda match: match.slip is Slip.EDIT)

    def _match(self, code: int, slip: Slip, evident: bool) -> SpellingMatch:
        return SpellingMatch(code, slip, evident and slip not in self.look_alikes)
