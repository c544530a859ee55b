"""Take a written number apart: its sign, its affixes, and its digits with their marks."""

import re
from typing import NamedTuple

from dqwatch.models.data.forms.numbers.affixes import MONEY, PERCENT, measure_of
from dqwatch.models.data.forms.stencils import SPACES

DECIMAL_MARKS = (".", ",")
GROUP_SIZE = 3  # digits; a longer number shows whether it is grouped
LAKH_SIZE = 5  # digits; a longer number shows whether it is grouped in lakhs
_APOSTROPHES = "'\u2019\u02bc"
_MINUSES = "-\u2212\u2013"
_BLANKS = SPACES + "\t\u200e\u200f\u061c"  # also the marks of direction that Arabic and Hebrew amounts carry
_SIGNS = _MINUSES + "+()"
_NO_CENTS = "[-\u2013\u2014]{1,2}"  # as in 12,- and 12.--
_AMOUNT = re.compile(
    r"(?P<before>[^0-9]*?)"
    rf"(?P<digits>(?:(?<!\w)[.,])?[0-9]+(?:[.,{SPACES}{_APOSTROPHES}][0-9]+)*(?:[.,]{_NO_CENTS})?|-(?=[^0-9]*$))"
    r"(?P<after>.*)"
)
_THOUSANDS = re.compile(r"[0-9]{1,3}(?P<mark>[^0-9])[0-9]{3}(?:(?P=mark)[0-9]{3})*")
_LAKHS = re.compile(r"[0-9]{1,2}(?:,[0-9]{2})+,[0-9]{3}")


class WrittenAmount(NamedTuple):
    """A number and the text around it. `-$1,234.50` has `-$` before its digits, and the prefix `$`."""

    before: str
    digits: str  # with their marks, or a dash, which accountants write for zero
    after: str
    start: int  # of the digits in the text
    prefix: str
    suffix: str
    negative: bool


class Numeral(NamedTuple):
    """Digits as they read with a given decimal mark."""

    whole: str  # with its grouping marks
    decimals: str
    group: str  # the grouping mark, if it has one
    lakhs: bool  # grouped as in 12,34,567

    @property
    def size(self) -> int:
        """The number of digits before the decimal mark."""
        return sum(map(str.isdigit, self.whole))


def split_amount(text: str) -> WrittenAmount | None:
    """The parts of a text that has one number and at most one sign. Its affixes may be any text."""
    if not (match := _AMOUNT.fullmatch(text)):
        return None
    before = match["before"].lstrip(_BLANKS)
    after = match["after"].rstrip(_BLANKS)
    prefix = before.strip(_BLANKS + _SIGNS)
    suffix = after.strip(_BLANKS + _SIGNS)
    opening, closing = (
        "".join("-" if character in _MINUSES else character for character in side if character in _SIGNS)
        for side in (before, after)
    )
    if (opening, closing) not in {("", ""), ("+", ""), ("-", ""), ("", "-"), ("(", ")")}:
        return None
    # A hyphen or brackets around a measure, as in 5-year and (5 kg), do not make it negative.
    if closing and measure_of(prefix, suffix) not in (MONEY, PERCENT, ""):
        return None
    if match["digits"] == "-" and measure_of(prefix, suffix) != MONEY:
        return None
    negative = opening + closing not in ("", "+")
    return WrittenAmount(before, match["digits"], after, match.start("digits"), prefix, suffix, negative)


def split_numeral(digits: str, decimal: str) -> Numeral | None:
    """The digits' parts, if their marks are in the right places. With no `decimal` mark, the number must be whole."""
    if digits == "-":
        return Numeral("", "", "", False)
    whole, _, decimals = digits.partition(decimal) if decimal else (digits, "", "")
    if re.fullmatch(_NO_CENTS, decimals):
        decimals = ""
    if decimals and not decimals.isdigit():
        return None
    if not whole or whole.isdigit():
        return Numeral(whole, decimals, "", False)
    if thousands := _THOUSANDS.fullmatch(whole):
        return Numeral(whole, decimals, thousands["mark"], False)
    return Numeral(whole, decimals, ",", True) if _LAKHS.fullmatch(whole) else None


def same_mark(one: str, other: str) -> bool:
    """Whether two grouping marks look alike, as all spaces do."""
    return one == other or any(one in kind and other in kind for kind in (SPACES, _APOSTROPHES))


def without_sign(side: str) -> str:
    """The text on one side of a number, less any sign."""
    return "".join(character for character in side if character not in _SIGNS)


def grouped(whole: int, mark: str, lakhs: bool) -> str:
    """A whole number's digits, in groups."""
    places = r"(?:\d\d)*\d{3}" if lakhs and mark == "," else r"(?:\d{3})+"
    return re.sub(rf"\B(?={places}$)", mark, str(whole))
