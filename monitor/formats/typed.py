"""What the formats with a schema share: their values as Python's, and repairs that must fit a field's type."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from dqwatch.models.data.cells import text_of
from dqwatch.models.data.paths import FieldPath
from dqwatch.models.data.repairs import Repair, withdraw
from dqwatch.monitor.formats.codec import Edited

# Of a decimal. Set by hand: far beyond real amounts, while a wild scale cannot make its arithmetic run for long.
MOST_DIGITS = 1000
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


def moment(microseconds: int) -> datetime:
    """The time that many microseconds after the Unix epoch, in UTC and with no zone.

    One beyond the calendar is `datetime.min` or `max`: a finding on its cell, and no reason to refuse the record.
    """
    try:
        return _EPOCH + _MICROSECOND * microseconds
    except OverflowError:
        return datetime.max if microseconds > 0 else datetime.min


def ticks_of(value: object, nanoseconds_a_tick: int) -> int:
    """A time as a count of ticks since the Unix epoch. Raises ValueError for no time, or one between two ticks."""
    if not isinstance(value, datetime) or value in (datetime.min, datetime.max):
        raise ValueError("no time")
    ticks, rest = divmod((value - _EPOCH) // _MICROSECOND * 1000, nanoseconds_a_tick)
    if rest:
        raise ValueError("finer than the field")
    return ticks


def single(value: float) -> float:
    """The value that a 32-bit float's digits mean: 12.36, and not 12.359999656677246."""
    return float(str(np.float32(value)))


def unscaled(value: object, scale: int) -> int:
    """The number times 10 to the `scale`, as a decimal type stores it. Raises ValueError unless that is whole."""
    try:
        number = Decimal(text_of(value) or "")
        if abs(number.adjusted()) > MOST_DIGITS:
            raise OverflowError
        numerator, denominator = number.as_integer_ratio()
    except ArithmeticError as error:
        raise ValueError("no number") from error
    whole, rest = divmod(numerator * 10 ** max(scale, 0), denominator * 10 ** max(-scale, 0))
    if rest:
        raise ValueError("more digits than the field has")
    return whole


def decimal_of(whole: bytes, scale: int) -> Decimal | float:
    """The number of a big-endian two's complement `whole`, with `scale` digits after the point.

    One of absurd length is infinite, which is a finding.
    """
    if 2 * len(whole) + abs(scale) >= MOST_DIGITS:
        return math.inf
    return Decimal(f"{int.from_bytes(whole, signed=True)}e{-scale}")


def twos_complement(whole: int, size: int | None = None) -> bytes:
    """Big-endian, in `size` bytes or else the fewest that hold it. Raises OverflowError if `size` is too small."""
    return whole.to_bytes(size or (whole + (whole < 0)).bit_length() // 8 + 1, signed=True)


def truth_of(value: object) -> bool:
    """The boolean whose text form is "true" or "false". Raises ValueError for any other value."""
    return bool(("false", "true").index(text_of(value) or ""))


class TypedRecord(ABC):
    """An `Editable` for a format with a schema, where a repair is made only if the field's type can hold it."""

    @abstractmethod
    def value(self, path: FieldPath) -> Any:
        """The field's value as decoded; None where it is null, or the record has no such field."""

    @abstractmethod
    def change(self, path: FieldPath, value: object, source: FieldPath | None) -> Callable[[], None]:
        """What to call to make the change, whose value may be that of the field `source`.

        Raises ValueError or OverflowError where the record cannot hold it.
        """

    @abstractmethod
    def serialise(self) -> bytes:
        """The message's body, with the changes that have been made."""

    def observed(self, path: FieldPath) -> object:
        """Null, a boolean, an integer or a finite float as it is, a time in ISO 8601, and anything else as text."""
        value = self.value(path)
        plain = value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
        return value if plain else f"{value.isoformat()}Z" if isinstance(value, datetime) else text_of(value)

    def string(self, path: FieldPath) -> str | None:
        """An enum's symbol counts as one."""
        value = self.value(path)
        return value if isinstance(value, str) else None

    def repaired(self, repairs: Sequence[Repair]) -> Edited:
        """Make the repairs that fit their fields' types. All are prepared first, as a swap reads the other field."""
        changes = {}
        refused = []
        for repair in repairs:
            value = self.value(repair.source) if repair.source else repair.value
            try:
                changes[repair.path] = self.change(repair.path, value, repair.source)
            except ValueError, OverflowError:
                refused.append(repair)
        written = withdraw(repairs, refused)
        for repair in written:
            changes[repair.path]()
        return Edited(self.serialise(), written)
