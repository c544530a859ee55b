"""Lengths of time that are written with units: `1h30m`, `250ms`, `5 min` and ISO 8601's `PT1H30M`."""

import math
import re
from fractions import Fraction
from itertools import pairwise

import msgspec

from dqwatch.models.data.forms.stencils import SPACES, Formula, Term, decimal_digits, fraction_term
from dqwatch.models.data.forms.times.clocks import DAY, HOUR, MINUTE

_WEEK = 7 * DAY
_SPELLINGS: dict[Fraction | int, str] = {
    _WEEK: "w wk wks week weeks",
    DAY: "d day days",
    HOUR: "h hr hrs hour hours std",
    MINUTE: "m mn min mins minute minutes",
    1: "s sec secs second seconds sek seg",
    Fraction(1, 10**3): "ms msec msecs millis millisecond milliseconds",
    Fraction(1, 10**6): "us \u00b5s \u03bcs usec micros microsecond microseconds",
    Fraction(1, 10**9): "ns nsec nanos nanosecond nanoseconds",
}
_SECONDS_IN = {word: size for size, words in _SPELLINGS.items() for word in words.split()}
_FULL_WORD = re.compile(r"(.*(?:week|day|hour|minute|second))s?")
_PLACES = range(10)  # down to nanoseconds
_NEAT_PLACES = range(4)  # set by hand: with more decimals than these, a smaller unit reads better

_ISO_FIELDS = {"Y": 0, "months": 0, "W": _WEEK, "D": DAY, "H": HOUR, "M": MINUTE, "S": 1}
_ISO = re.compile(
    "(?P<sign>[-+])?P(?!$){}{}{}{}(?:T(?!$){}{}{})?".format(
        *(
            rf"(?:(?P<{name}_sign>-)?(?P<{name}>[0-9]+)(?:[.,](?P<{name}_decimals>[0-9]+))?{name[0].upper()})?"
            for name in _ISO_FIELDS
        )
    )
)
_PIECES = {
    mark: re.compile(
        rf"(?P<whole>[0-9]{{1,3}}(?:[{group}{SPACES}][0-9]{{3}})+|[0-9]+)(?:[{mark}](?P<decimals>[0-9]+))?"
        rf"(?P<label>[{SPACES}]?(?P<unit>[^\W\d]+)(?:(?<=\w\w)\.)?)(?P<joiner>(?:,? and |,? )(?=[0-9]))?"
    )
    for mark, group in (".,", ",.")
}


class IsoStyle(msgspec.Struct, frozen=True, tag_field="kind", tag="iso"):
    """How an ISO 8601 duration is written. Years and months have no fixed length, so only zero of them fits."""

    days: bool = False  # else it counts hours past 24

    def formula(self, stencil: str) -> Formula | None:
        """The seconds that a stencil stands for, if it is such a duration."""
        if not (match := _ISO.fullmatch(stencil)):
            return None
        terms = []
        for name, size in _ISO_FIELDS.items():
            weight = size * (-1 if match["sign"] == "-" else 1) * (-1 if match[f"{name}_sign"] else 1)
            most = math.inf if size else 0
            if match[name]:
                terms.append(Term(match.span(name), weight, most=most))
            if match[f"{name}_decimals"]:
                terms.append(fraction_term(match.span(f"{name}_decimals"), weight)._replace(most=most))
        return Formula(terms)

    def written(self, value: Fraction) -> str | None:
        """So many seconds in this style, if they are whole nanoseconds."""
        days, rest = divmod(abs(value), DAY) if self.days else (0, abs(value))
        hours, rest = divmod(rest, HOUR)
        minutes, rest = divmod(rest, MINUTE)
        if not (seconds := _decimal(rest, _PLACES, ".")):
            return None
        time = "".join(f"{count}{unit}" for count, unit in zip((hours, minutes, seconds), "HMS") if str(count) != "0")
        lead = "-P" if value < 0 else "P"
        return f"{lead}{days}D{time and 'T'}{time}" if days else f"{lead}T{time or '0S'}"


class PeriodStyle(msgspec.Struct, frozen=True, tag_field="kind", tag="period"):
    """How numbers with units of time are written. Each label is a unit with any space before it, largest first."""

    labels: tuple[str, ...]
    joined: tuple[str, ...] = ()  # the labels that it writes together, as in 1h30m
    joiner: str = ""
    mark: str = "."

    def formula(self, stencil: str) -> Formula | None:
        """The seconds that a stencil stands for, in these units or any others."""
        if not (pieces := _pieces(stencil, self.mark)):
            return None
        terms = []
        for piece in pieces:
            weight = seconds_in(piece["label"]) * (-1 if stencil.startswith("-") else 1)
            start, end = piece.span("whole")
            for run in re.compile("0+").finditer(stencil, start, end):
                leads = run.start() == start and run.end() < end  # 0,123 is not grouped
                terms.append(Term(run.span(), weight * 10 ** stencil.count("0", run.end(), end), least=int(leads)))
            if piece["decimals"]:
                terms.append(fraction_term(piece.span("decimals"), weight))
        return Formula(terms)

    def written(self, value: Fraction) -> str | None:
        """So many seconds in this style, if its units can hold them."""
        size = abs(value)
        is_long = len(self.joined) > 1 and size >= seconds_in(self.joined[-2])
        text = (self._in_pieces(size) if is_long else None) or self._in_one_piece(size)
        return text and ("-" if value < 0 else "") + text

    def _in_pieces(self, size: Fraction) -> str | None:
        pieces = []
        for label in self.joined[:-1]:
            count, size = divmod(size, seconds_in(label))
            if count:
                pieces.append(_labelled(str(count), label))
        if not (last := _decimal(size / seconds_in(self.joined[-1]), _PLACES, self.mark)):
            return None
        return self.joiner.join([*pieces, _labelled(last, self.joined[-1])] if size else pieces)

    def _in_one_piece(self, size: Fraction) -> str | None:
        neat = [(label, _NEAT_PLACES) for label in self.labels if (size or 1) >= seconds_in(label)]
        for label, places in [*neat, (self.labels[-1], _PLACES)]:
            if number := _decimal(size / seconds_in(label), places, self.mark):
                return _labelled(number, label)
        return None


def seconds_in(label: str) -> Fraction | int:
    """The length of a label's unit; 0 if it is none. A lone capital is none, as in 3D and 5M."""
    unit = label.strip(SPACES + ".")
    return _SECONDS_IN.get(unit.lower() if len(unit) > 1 else unit, 0)


def _decimal(size: Fraction, places: range, mark: str) -> str | None:
    digits = decimal_digits(size, places)
    return f"{digits[0]}{digits[1] and mark}{digits[1]}" if digits else None


def _labelled(number: str, label: str) -> str:
    word = _FULL_WORD.fullmatch(label)
    return number + (word[1] + ("" if number == "1" else "s") if word else label)


def _pieces(text: str, mark: str) -> list[re.Match[str]]:
    """The numbers with units that make up the whole text, if each unit is smaller than the last; else none."""
    pieces = []
    position = int(text.startswith(("-", "+")))
    while position < len(text):
        piece = _PIECES[mark].match(text, position)
        if not (piece and seconds_in(piece["label"])):
            return []
        pieces.append(piece)
        position = piece.end()
    in_order = all(seconds_in(one["label"]) > seconds_in(other["label"]) for one, other in pairwise(pieces))
    return pieces if in_order else []


def period_style(text: str, marks: str = ".,") -> IsoStyle | PeriodStyle | None:
    """The style of a text with units of time, with the first of these decimal marks that it fits."""
    if iso := _ISO.fullmatch(text):
        return IsoStyle(days=bool(iso["D"] or iso["W"]))
    for mark in marks:
        if pieces := _pieces(text, mark):
            labels = tuple(piece["label"] for piece in pieces)
            return PeriodStyle(labels, labels if len(labels) > 1 else (), pieces[0]["joiner"] or "", mark)
    return None
