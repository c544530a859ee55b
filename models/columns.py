"""What a model knows about each column."""

import re
from enum import StrEnum

import msgspec


class Role(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"
    TIME = "time"
    COUNTER = "counter"  # a number that moves on with time, so its past range says nothing
    IDENTIFIER = "identifier"
    TEXT = "text"
    IGNORE = "ignore"


class State:
    """How a cell reads, before any model has judged it. Plain numbers, as NumPy is slow to compare with an enum."""

    OK = 0
    NULL = 1
    INVALID = 2  # not of the column's type
    NEW = 3  # an unseen category that looks like the known ones
    NEAR = 4  # an unseen category that is evidently a slip for a known one
    ODD = 5  # text of a shape that the column never had, or another column's category
    MASKED = 6  # hidden from the predictors, and not judged
    COUNT = 7


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name.rpartition(".")[2])] or [""]


class Shape(msgspec.Struct, frozen=True):
    """The lengths and character classes that a column's texts may have."""

    shortest: int
    longest: int
    allowed: int
    needed: int


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    role: Role
    required: bool = False
    blanks: tuple[str, ...] = ()  # words that training used for null
    # Numbers, counters and times
    decimals: int = 0
    unrounded: bool = False  # values have all the digits of a float, and `decimals` is only how closely to look
    low: float | None = None
    high: float | None = None
    quoted: bool = False  # the source had types, and held these numbers as text
    # Categories, the commonest first
    values: tuple[str, ...] = ()
    counts: tuple[int, ...] = ()
    open: bool = False  # training shows that new values keep coming
    templates: tuple[str, ...] = ()  # where new values keep coming, but differ from the old in their digits alone
    boolean: bool = False
    accepted: tuple[str, ...] = ()  # values that the user has called right since training
    # Categories, identifiers and text
    shape: Shape | None = None

    @property
    def step(self) -> float:
        return 10.0**-self.decimals

    @property
    def coded(self) -> bool:
        """Whether its numbers name things, so that their size means nothing."""
        return words_of(self.name)[-1] in ("id", "code", "zip", "sku")

    @property
    def numeric(self) -> bool:
        return self.role in (Role.NUMBER, Role.COUNTER)
