"""Times that are written as on a clock: `14:05`, `2:05 PM`, `0:12:44.059` and `1 day, 2:03:04`."""

import math
import re
from enum import StrEnum
from fractions import Fraction

import msgspec

from dqwatch.models.data.forms.stencils import SPACES, Formula, Term, decimal_digits, fraction_term

MINUTE = 60
HOUR = 3600
DAY = 86_400
HALF_DAY = rf"(?P<half>[{SPACES}]?(?i:[ap]\.?[{SPACES}]?m\.?))"  # AM, pm, a.m. or p. m.
_DECIMALS = r"(?P<mark>[.,])(?P<decimals>[0-9]+)"
_SECONDS = rf":(?P<seconds>[0-9]{{2}})(?:{_DECIMALS})?"
_DAYS = r"(?P<days>[0-9]+)(?P<word> days?,? |\.)(?P<second_sign>(?<= )[-+])?"
_LAST_HOUR = 23
_NOON = 12


class Dial(StrEnum):
    """Which fields a clock shows."""

    FULL = "H:MM:SS"
    HOURS = "H:MM"
    MINUTES = "M:SS"
    HALF_DAY = "H:MM AM"


_PATTERNS = {
    Dial.FULL: re.compile(rf"(?P<sign>[-+])?(?:{_DAYS})?(?P<hours>[0-9]+):(?P<minutes>[0-9]{{2}}){_SECONDS}"),
    Dial.HOURS: re.compile(r"(?P<sign>[-+])?(?P<hours>[0-9]{1,3})(?P<colon>[:h])(?P<minutes>[0-9]{2})"),
    Dial.MINUTES: re.compile(rf"(?P<sign>[-+])?(?P<minutes>[0-9]{{1,3}}){_SECONDS}"),
    Dial.HALF_DAY: re.compile(rf"(?P<hours>[0-9]{{1,2}})(?::(?P<minutes>[0-9]{{2}})(?:{_SECONDS})?)?{HALF_DAY}"),
}


class ClockStyle(msgspec.Struct, frozen=True, tag_field="kind", tag="clock"):
    """How a clock is written."""

    dial: Dial
    width: int = 1  # the fewest digits of its first field
    places: tuple[int, ...] = (0,)  # the numbers of decimals that it writes; none if it has no seconds
    mark: str = "."
    colon: str = ":"
    days: str = ""  # what follows a count of days: " days " in pandas, " days, " in Python, "." in .NET
    half: str = ""  # how it writes AM

    def formula(self, stencil: str) -> Formula | None:
        """The seconds that a stencil stands for, if it has this style's dial."""
        if not (match := _PATTERNS[self.dial].fullmatch(stencil)):
            return None
        fields = match.groupdict()
        sign = -1 if fields.get("sign") == "-" else 1
        if not fields.get("days"):
            return Formula(clock_terms(match, sign), [seconds_before(match)])
        # In `-1 day, 23:00:00` only the days are negative.
        clock_sign = sign if match["word"] == "." else -1 if match["second_sign"] == "-" else 1
        return Formula([Term(match.span("days"), sign * DAY), *clock_terms(match, clock_sign, within_day=True)])

    def written(self, value: Fraction) -> str | None:
        """So many seconds in this style, if it has the decimals for them. They may be out of its range."""
        lead, size = self._lead(value)
        if not (digits := decimal_digits(size, self.places or (0,))):
            return None
        whole, decimals = digits
        minutes, seconds = divmod(whole, MINUTE)
        tail = f":{seconds:02}{decimals and self.mark}{decimals}" if self.places else ""
        if self.dial == Dial.MINUTES:
            return f"{lead}{minutes:0{self.width}}{tail}"
        hours, minutes = divmod(minutes, MINUTE)
        if self.dial == Dial.HALF_DAY:
            tail += self.half.replace("A", "P").replace("a", "p") if hours >= _NOON else self.half
            hours = hours % _NOON or _NOON
        return f"{lead}{hours:0{self.width}}{self.colon}{minutes:02}{tail}"

    def _lead(self, value: Fraction) -> tuple[str, Fraction]:
        """The sign and the days, and the seconds that are left for the clock."""
        sign = "-" if value < 0 else ""
        if not self.days:
            return sign, abs(value)
        if self.days == ".":
            days, rest = divmod(abs(value), DAY)
            return f"{sign}{days}." if days else sign, rest
        days, rest = divmod(value, DAY)
        if "," not in self.days:
            return f"{days}{self.days}{sign and '+'}", rest
        return f"{days}{self.days.replace('s', '') if abs(days) == 1 else self.days}" if days else "", rest


def clock_terms(match: re.Match[str], sign: int = 1, within_day: bool = False) -> list[Term]:
    """The terms, in seconds, for the groups `hours`, `minutes`, `seconds` and `decimals` that a match has."""
    fields = match.groupdict()
    terms = []
    if fields.get("half"):
        terms.append(Term(match.span("hours"), HOUR, most=_NOON, nought=_NOON))
    elif fields.get("hours"):
        terms.append(Term(match.span("hours"), sign * HOUR, most=_LAST_HOUR if within_day else math.inf))
    if fields.get("minutes"):
        terms.append(Term(match.span("minutes"), sign * MINUTE, most=MINUTE - 1 if terms else math.inf))
    if fields.get("seconds"):
        terms.append(Term(match.span("seconds"), sign, most=MINUTE - 1))
    if fields.get("decimals"):
        terms.append(fraction_term(match.span("decimals"), sign))
    return terms


def seconds_before(match: re.Match[str]) -> int:
    """The seconds that pass before the clock's half of the day: twelve hours for PM, else none."""
    return _NOON * HOUR if "p" in (match.groupdict().get("half") or "").lower() else 0


def clock_style(text: str, dials: tuple[Dial, ...] = tuple(Dial)) -> tuple[ClockStyle, str] | None:
    """The style of a text on the first of these dials that it fits, and its decimals."""
    for dial in dials:
        if match := _PATTERNS[dial].fullmatch(text):
            fields = match.groupdict("")
            decimals = fields.get("decimals", "")
            style = ClockStyle(
                dial,
                width=min(len(fields.get("hours") or fields["minutes"]), 2),
                places=(len(decimals),) if fields.get("seconds") else (),
                mark=fields.get("mark") or ".",
                colon=fields.get("colon", ":"),
                days=re.sub("days?", "days", fields.get("word", "")),
                half=fields.get("half", "").replace("P", "A").replace("p", "a"),
            )
            return style, decimals
    return None
