"""What a model knows about each column."""

import re
from collections.abc import Sequence
from enum import StrEnum

import msgspec

from dqwatch.models.data.forms.catalogue import Form
from dqwatch.models.recipe import Role

CONTAINER_ROLES = (Role.ARRAY, Role.TUPLE, Role.MAP, Role.JSON)
_NUMERIC_ROLES = (Role.NUMBER, Role.COUNTER)


class CellState:
    """How a cell reads, before any model has judged it. Plain numbers, as NumPy is slow to compare with an enum."""

    OK = 0
    NULL = 1
    INVALID = 2  # not of the column's type
    NEW = 3  # an unseen category that looks like the known ones
    NEAR = 4  # an unseen category that is evidently a slip for a known one
    ODD = 5  # text of a shape that the column never had, or a misplaced category
    MASKED = 6  # hidden from the predictors, and not judged
    COUNT = 7  # no state, but the number of them


class Slip(StrEnum):
    """How a text differs from a known value, from the surest kind of slip to the least sure."""

    PADDING = "padding"  # white space around it
    CASE = "case"  # capitals, or white space inside it
    KEYSTROKE = "keystroke"  # a neighbouring key, or a letter dropped, doubled or transposed
    EDIT = "edit"  # any other small difference


def words_of(name: str) -> list[str]:
    """The small-lettered words of a path's last part: `order.CustomerID` gives `["customer", "id"]`.

    Digits and other characters only divide words. A name with no ASCII letter gives one empty word.
    """
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name.rpartition(".")[2])] or [""]


class Shape(msgspec.Struct, frozen=True):
    """The lengths and character classes that a column's texts may have."""

    shortest: int  # in characters
    longest: int
    # Bit masks of the classes in `shapes`: those that a text may have, and those that it must.
    allowed: int
    needed: int


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    """One field's role and profile, as training found them and the model file keeps them."""

    name: str
    role: Role
    required: bool = False  # training had next to no nulls
    blanks: tuple[str, ...] = ()  # words that training used for null
    # Numbers, counters and times
    decimals: int = 0
    unrounded: bool = False  # values have all the digits of a float, and `decimals` is only how closely to look
    # The legal range of a time in seconds, of a part of a date, of a number that no network judges, or of the size of a
    # container. None for other columns.
    low: float | None = None
    high: float | None = None
    quoted: bool = False  # the source had types, and held these numbers as text
    form: Form | None = None  # how its text is written, where that is an amount, a local date or an address
    # Categories, the commonest first
    values: tuple[str, ...] = ()
    counts: tuple[int, ...] = ()  # training rows with each value
    open: bool = False  # training shows that new values keep coming
    templates: tuple[str, ...] = ()  # where new values keep coming, but differ from the old in their digits alone
    look_alikes: tuple[Slip, ...] = ()  # ways in which training's own new values resembled known ones
    padded: bool = False  # training has values with white space around them
    boolean: bool = False
    numbered: bool = False  # the values are whole numbers, such as ids, and 12.0 is 12
    accepted: tuple[str, ...] = ()  # values that the user has called right since training
    misspellings: tuple[str, ...] = ()  # values that repeat in training, but were taken for typos
    one_offs: int = 0  # how many values training held only once; the file keeps none of them
    # Categories, identifiers and text
    shape: Shape | None = None
    # Its table has it only to judge its own columns by: it is a field of an item's parent, or a sum over items.
    borrowed: bool = False
    inner: bool = False  # it lies inside a container, so that no format's reader knows it

    def accepting(self, values: Sequence[str]) -> Column:
        """The same column, with these values added to those that it has accepted."""
        new = dict.fromkeys(value for value in (*self.accepted, *values) if value not in self.values)
        return msgspec.structs.replace(self, accepted=tuple(new)) if new else self

    @property
    def is_container(self) -> bool:
        """Whether it stands for an array, a map or the like, and not for a value."""
        return self.role in CONTAINER_ROLES

    @property
    def step(self) -> float:
        """The gap between neighbouring values of a number: 0.01 where it has two decimals."""
        return 10.0**-self.decimals

    @property
    def numeric(self) -> bool:
        """Whether a frame holds its cells as their own numbers, and not as codes or seconds."""
        return self.role in _NUMERIC_ROLES

    @property
    def holds_numbers(self) -> bool:
        """Whether its values are numbers in a record: also true of ids, and not of amounts written as text."""
        return (self.numeric and not self.form) or self.numbered

    @property
    def unquoted(self) -> bool:
        """Whether its source holds it as a number."""
        return self.holds_numbers and not self.quoted
