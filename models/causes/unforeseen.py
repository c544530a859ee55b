"""Causes that are planted, but that no repair knows. Most real errors are of such kinds.

Training plants some, so that the networks learn to flag them. The rest only `evaluate` plants.
"""

import string
from datetime import UTC, datetime

import numpy as np

from dqwatch.models.causes.base import CellCause
from dqwatch.models.causes.planting import MEASURED_ROLES, TEXT_ROLES, CleanCell, CleanRows, Corruption
from dqwatch.models.data.columns import CellState
from dqwatch.models.data.frame import Frame
from dqwatch.models.recipe import Role

# These are all set by hand.
_FACTOR_RANGE = (1.1, 200)
_NOISE_DEVIATIONS = 3  # in `evaluate`
_LOG_NOISE_RANGE = (-1, 2)  # in training: from a third of the column's deviation to seven times it
_NUMBER_PLACEHOLDERS = (0, 0, 0, -1, 99, 999, 9999, -999)
_TIME_PLACEHOLDERS = ("1970-01-01T00:00:00Z", "9999-12-31T00:00:00Z")
_TEXT_PLACEHOLDERS = ("unknown", "test", "TBD", "xxx")
_HOUR = 3600
_ZONE_SHIFTS = _HOUR * np.array([1, 2, 5, 8, 12, 24])
_DATE_SHIFTS = 24 * _HOUR * np.array([30, 365])
_LATEST_SECONDS = 1e11  # well within what `datetime` can write
_LEAST_DISTANCE = 0.2  # in deviations: a value next to the true one is no error that anyone could find
_JOINED_FIELDS = 3


class AnyFactor(CellCause):
    """A number is multiplied by something like an exchange rate, a tax or a pack size."""

    name = "factor"
    roles = (Role.NUMBER,)

    def spoil_cell(self, cell: CleanCell) -> str | None:
        """Multiplied or divided by a factor that is drawn evenly in logs."""
        direction = cell.rng.choice([-1, 1])
        return cell.number(cell.value * np.exp(direction * cell.rng.uniform(*np.log(_FACTOR_RANGE))))


class WrongDigit(CellCause):
    """A slip of the fingers among digits."""

    name = "digit"
    roles = (Role.NUMBER, Role.CATEGORY)

    def spoil_cell(self, cell: CleanCell) -> str:
        """Two digits change places, or one is replaced, doubled or lost."""
        other = str(cell.rng.integers(10))
        slips = [
            (r"\d\d", lambda pair: pair[::-1]),
            (r"\d", lambda _: other),
            (r"\d", lambda digit: 2 * digit),
            (r"(?<=\d)\d", lambda _: ""),
        ]
        return cell.with_one_of(*slips[cell.rng.integers(len(slips))])


class Noise(CellCause):
    """A number is off by any amount."""

    name = "noise"
    roles = (Role.NUMBER,)

    def corruptions(self, clean: CleanRows) -> list[Corruption]:
        """Of sizes from the barely visible to the gross."""
        return [Corruption(_add_noise, clean.numbers, weight=1.2)]

    def spoil_cell(self, cell: CleanCell) -> str | None:
        """Plus normal noise."""
        return cell.number(cell.value + _NOISE_DEVIATIONS * cell.deviation * cell.rng.normal())


class Placeholder(CellCause):
    """A default has taken the place of the value."""

    name = "default"
    roles = (Role.NUMBER, Role.TIME, *TEXT_ROLES)

    def corruptions(self, clean: CleanRows) -> list[Corruption]:
        """In numbers alone, as rules catch the others."""
        return [Corruption(_put_placeholder, clean.numbers, weight=0.25)]

    def spoil_cell(self, cell: CleanCell) -> str:
        """Such as 0, 9999, `unknown` or the year 1970."""
        if cell.column.role is Role.NUMBER:
            return str(cell.rng.choice(_NUMBER_PLACEHOLDERS))
        return str(cell.rng.choice(_TIME_PLACEHOLDERS if cell.column.role is Role.TIME else _TEXT_PLACEHOLDERS))


class CutShort(CellCause):
    """Text has lost its end, as to a field that is too narrow."""

    name = "cut"
    roles = TEXT_ROLES

    def spoil_cell(self, cell: CleanCell) -> str:
        """At least one character stays."""
        return cell.text[: cell.rng.integers(1, max(len(cell.text), 2))]


class Garbled(CellCause):
    """A part of a text is replaced by nonsense."""

    name = "garbled"
    roles = TEXT_ROLES

    def spoil_cell(self, cell: CleanCell) -> str:
        """Two characters become up to three random letters."""
        letters = cell.rng.choice([*string.ascii_lowercase], cell.rng.integers(4))
        return cell.with_one_of("..?", lambda _: "".join(letters))


class WrongZone(CellCause):
    """A time is off by whole hours."""

    name = "zone"
    roles = (Role.TIME,)

    def corruptions(self, clean: CleanRows) -> list[Corruption]:
        """Now and then by a month or a year too."""
        return [Corruption(_shift_time, clean.times, weight=clean.weight_for_times(1.5))]

    def spoil_cell(self, cell: CleanCell) -> str:
        """Earlier or later."""
        seconds = cell.value + cell.rng.choice([*_ZONE_SHIFTS, *-_ZONE_SHIFTS])
        return datetime.fromtimestamp(seconds, UTC).isoformat() if 0 < seconds < _LATEST_SECONDS else cell.text


class AnotherRecords(CellCause):
    """The cell holds a value that is right in another record. Many of these cannot be seen by any method."""

    name = "other"
    roles = MEASURED_ROLES

    def corruptions(self, clean: CleanRows) -> list[Corruption]:
        """One cell from a random row, several from one row, or any category however rare."""
        return [
            Corruption(_transplant_one, clean.values, weight=1.5),
            Corruption(_transplant_several, clean.values, weight=0.3),
            Corruption(_relabel, clean.categories, weight=1.0),
        ]

    def spoil_cell(self, cell: CleanCell) -> str:
        """The value of a random row."""
        return cell.another


def _add_noise(clean: CleanRows, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
    deviations = np.where(clean.deviations[at] > 0, clean.deviations[at], 1)
    sizes = deviations * np.exp(clean.rng.uniform(*_LOG_NOISE_RANGE, len(at)))
    clean.write(frame, at, rows, frame.values[at, rows] + sizes * clean.rng.choice([-1, 1], len(at)))


def _put_placeholder(clean: CleanRows, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
    frame.values[at, rows] = clean.rng.choice(_NUMBER_PLACEHOLDERS, len(at))


def _shift_time(clean: CleanRows, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
    shifts = clean.rng.choice([*_ZONE_SHIFTS, *_DATE_SHIFTS], len(at))
    frame.values[at, rows] += shifts * clean.rng.choice([-1, 1], len(at))


def _transplant(clean: CleanRows, frame: Frame, at: np.ndarray, rows: np.ndarray, donors: np.ndarray) -> None:
    values = clean.frame.values[at, donors]
    far = np.abs(values - frame.values[at, rows]) > _LEAST_DISTANCE * clean.deviations[at]
    far &= (clean.frame.states[at, donors] == CellState.OK) & (frame.states[at, rows] == CellState.OK)
    frame.values[at[far], rows[far]] = values[far]


def _transplant_one(clean: CleanRows, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
    _transplant(clean, frame, at, rows, clean.rng.integers(len(clean.frame), size=len(at)))


def _transplant_several(clean: CleanRows, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
    """A bad join: neighbouring fields come from one other record."""
    donors = clean.rng.integers(len(clean.frame), size=len(at))
    for offset in range(_JOINED_FIELDS):
        beside = np.minimum(at + offset, len(clean.sizes) - 1)
        fits = np.isin(beside, clean.values)
        _transplant(clean, frame, beside[fits], rows[fits], donors[fits])


def _relabel(clean: CleanRows, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
    frame.values[at, rows] = clean.rng.integers(clean.sizes[at])
