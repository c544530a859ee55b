"""What may be done about a finding: how certain a repair is, and the modes that write it."""

import math
from collections.abc import Mapping, Sequence
from enum import IntEnum, StrEnum

import msgspec

from dqwatch.models.errors import InputError


class Certainty(IntEnum):
    """What speaks for a suggested value. Model files hold these numbers."""

    GUESS = 0
    LIKELY = 1  # it undoes a recognised cause, or a relation gives it to a cell that holds no value
    SAFE = 2  # only the form changes, or it undoes a recognised cause and other fields give it too


class RepairMode(StrEnum):
    """Which suggested values get written: the choices of `--repair`."""

    SAFE = "safe"
    LIKELY = "likely"
    ALL = "all"
    NONE = "none"

    def allows(self, certainty: Certainty) -> bool:
        """Whether this mode writes a repair that is so certain. `none` writes none."""
        return certainty >= _LEAST_CERTAINTY.get(self, math.inf)


_LEAST_CERTAINTY = {
    RepairMode.SAFE: Certainty.SAFE,
    RepairMode.LIKELY: Certainty.LIKELY,
    RepairMode.ALL: Certainty.GUESS,
}


class RepairPolicy(msgspec.Struct, frozen=True):
    """The repair mode of each column: the one under its name in `columns`, else `default`."""

    default: RepairMode = RepairMode.SAFE
    columns: Mapping[str, RepairMode] = {}

    def of(self, column: str) -> RepairMode:
        """The mode of one column."""
        return self.columns.get(column, self.default)

    def require_columns(self, names: Sequence[str]) -> None:
        """Raise InputError if the policy names any column but these."""
        if self.columns and (unknown := self.columns.keys() - set(names)):
            raise InputError(f"a repair policy is given for {min(unknown)!r}, which is no column of the model")


SAFE_REPAIRS = RepairPolicy()
