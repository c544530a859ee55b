"""What the formats with a schema share: their values as Python's, and repairs that must fit a field's type."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from dqwatch.models.data.cells import text_of
from dqwatch.models.data.columns import Column
from dqwatch.models.data.repairs import Repair, withdraw
from dqwatch.monitor.formats.codec import Edited

MOST_DIGITS = 1000
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


def moment(microseconds: int) -> datetime:
    """In UTC. A time beyond the calendar is a finding on its cell, and no reason to refuse the record."""
    try:
        return _EPOCH + _MICROSECOND * microseconds
    except OverflowError:
        return datetime.max if microseconds > 0 else datetime.min


def ticks_of(value: object, nanoseconds_a_tick: int) -> int:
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
    """Exactly, or else a ValueError."""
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
    """One of absurd length is infinite, which is a finding."""
    if 2 * len(whole) + abs(scale) >= MOST_DIGITS:
        return math.inf
    return Decimal(f"{int.from_bytes(whole, signed=True)}e{-scale}")


def twos_complement(whole: int, size: int | None = None) -> bytes:
    return whole.to_bytes(size or (whole + (whole < 0)).bit_length() // 8 + 1, signed=True)


def truth_of(value: object) -> bool:
    return bool(("false", "true").index(text_of(value) or ""))


class TypedRecord(ABC):
    @abstractmethod
    def value(self, path: str) -> Any:
        """As decoded; None where the record has no such field."""

    @abstractmethod
    def change(self, path: str, value: object, source: str | None) -> Callable[[], None]:
        """What to call to make the change, whose value may be that of the field `source`.

        Raises ValueError or OverflowError where the record cannot hold it.
        """

    @abstractmethod
    def serialise(self) -> bytes: ...

    def observed(self, path: str) -> object:
        value = self.value(path)
        plain = isinstance(value, int | None) or (isinstance(value, float) and math.isfinite(value))
        return value if plain else f"{value.isoformat()}Z" if isinstance(value, datetime) else text_of(value)

    def repaired(self, repairs: Sequence[Repair], columns: Mapping[str, Column]) -> Edited:
        """Make the repairs that fit their fields' types. All are prepared first, as a swap reads the other field."""
        changes = {}
        refused = []
        for repair in repairs:
            value = self.value(repair.swap_with) if repair.swap_with else repair.value
            try:
                changes[repair.column] = self.change(repair.column, value, repair.swap_with)
            except (ValueError, OverflowError):
                refused.append(repair)
        written = withdraw(repairs, refused)
        for repair in written:
            changes[repair.column]()
        return Edited(self.serialise(), written)
