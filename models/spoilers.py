"""The errors that `evaluate` plants. Most are of kinds that no repair knows, as most real errors are."""

import re
import string
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from dqwatch.models.data.cells import text_of
from dqwatch.models.data.columns import Column, Role

MEASURED = (Role.NUMBER, Role.CATEGORY, Role.TIME)
_TEXTS = (Role.CATEGORY, Role.IDENTIFIER, Role.TEXT)
_NEXT_KEY = dict(zip("qwertyuiopasdfghjklzxcvbnm", "wertyuioposdfghjklkxcvbnmn"))
_PLACEHOLDERS = {Role.NUMBER: ("0", "-1", "999", "9999"), Role.TIME: ("1970-01-01T00:00:00Z", "9999-12-31T00:00:00Z")}
_TEXT_PLACEHOLDERS = ("unknown", "test", "TBD", "xxx")


@dataclass
class Cell:
    """A clean cell, and what a spoiler may draw on."""

    column: Column
    text: str
    value: float
    spread: float
    another: str  # the same column in another row
    rng: np.random.Generator

    def number(self, value: float) -> str | None:
        return text_of(round(value, self.column.decimals))

    def with_one_of(self, pattern: str, change: Callable[[str], str]) -> str:
        """The text with one match of the pattern changed."""
        matches = [*re.finditer(pattern, self.text)]
        if not matches:
            return self.text
        match = matches[self.rng.integers(len(matches))]
        return self.text[: match.start()] + change(match[0]) + self.text[match.end() :]


class Spoiler(NamedTuple):
    roles: tuple[Role, ...]
    spoil: Callable[[Cell], str | None]


def _next_key(cell: Cell) -> str:
    return cell.with_one_of("[a-zA-Z]", lambda key: _NEXT_KEY.get(key) or _NEXT_KEY[key.lower()].upper())


def _garbled(cell: Cell) -> str:
    letters = cell.rng.choice([*string.ascii_lowercase], cell.rng.integers(4))
    return cell.with_one_of("..?", lambda _: "".join(letters))


def _wrong_digit(cell: Cell) -> str:
    """Two digits change places, or one is lost, doubled or replaced."""
    other = str(cell.rng.integers(10))
    slips = [(r"\d\d", lambda pair: pair[::-1]), (r"\d", lambda _: other), (r"\d", lambda digit: 2 * digit)]
    return cell.with_one_of(*[*slips, (r"(?<=\d)\d", lambda _: "")][cell.rng.integers(4)])


def _another_factor(cell: Cell) -> str | None:
    """Such as an exchange rate, a tax or a pack size."""
    return cell.number(cell.value * np.exp(cell.rng.choice([-1, 1]) * cell.rng.uniform(np.log(1.1), np.log(200))))


def _placeholder(cell: Cell) -> str:
    return str(cell.rng.choice(_PLACEHOLDERS.get(cell.column.role, _TEXT_PLACEHOLDERS)))


def _another_zone(cell: Cell) -> str:
    seconds = cell.value + 3600 * cell.rng.choice([-8, -5, -1, 1, 2, 9])
    return datetime.fromtimestamp(seconds, UTC).isoformat() if 0 < seconds < 1e11 else cell.text


SWAP = "swap"  # takes two cells, and so has no spoiler
SPOILERS = {
    "missing": Spoiler((*MEASURED, Role.COUNTER, Role.IDENTIFIER, Role.TEXT), lambda cell: None),
    "typo": Spoiler((Role.CATEGORY,), _next_key),
    "case": Spoiler((Role.CATEGORY,), lambda cell: cell.text.swapcase() + " "),
    "unit": Spoiler((Role.NUMBER, Role.COUNTER), lambda cell: f"{cell.text} units"),
    "scale": Spoiler((Role.NUMBER,), lambda cell: cell.number(cell.value * cell.rng.choice([10, 100, 1000]))),
    "sign": Spoiler((Role.NUMBER,), lambda cell: cell.number(-cell.value)),
    "factor": Spoiler((Role.NUMBER,), _another_factor),
    "digit": Spoiler((Role.NUMBER, Role.CATEGORY), _wrong_digit),
    "noise": Spoiler((Role.NUMBER,), lambda cell: cell.number(cell.value + 3 * cell.spread * cell.rng.normal())),
    "default": Spoiler((Role.NUMBER, Role.TIME, *_TEXTS), _placeholder),
    "cut": Spoiler(_TEXTS, lambda cell: cell.text[: cell.rng.integers(1, max(len(cell.text), 2))]),
    "garbled": Spoiler(_TEXTS, _garbled),
    "zone": Spoiler((Role.TIME,), _another_zone),
    "other": Spoiler(MEASURED, lambda cell: cell.another),
}
KNOWN_KINDS = ("missing", "typo", "case", "unit", "scale", "sign", SWAP)  # the causes that repairs can undo
OTHER_KINDS = tuple(kind for kind in SPOILERS if kind not in KNOWN_KINDS)
