"""A change to one value of a record, and the value that it writes."""

import math
import re
from collections.abc import Sequence

import msgspec

from dqwatch.models.data.cells import LARGEST_EXACT, text_of
from dqwatch.models.data.columns import Column
from dqwatch.models.data.forms.catalogue import DurationForm, NumberForm
from dqwatch.models.data.paths import FieldPath

Value = int | float | str | bool | None
_WRITTEN_FORMS = NumberForm | DurationForm


class Repair(msgspec.Struct, frozen=True, gc=False):
    """A change to one value of a record. The other half of a swap is a repair of its own."""

    column: str
    path: FieldPath
    text: str | None  # the new value, as its finding suggests it
    value: Value = None
    quoted: bool = False  # it is a number that the producer writes as text
    swap_with: FieldPath | None = None  # the two halves are made together or not at all
    copies: bool = False  # the other half's value may be moved here as it is, which keeps its spelling

    @property
    def source(self) -> FieldPath | None:
        """Where to take the new value from, if not from `value`."""
        return self.swap_with if self.copies else None


def withdraw(repairs: Sequence[Repair], refused: Sequence[Repair]) -> list[Repair]:
    """A record's repairs less those that its format has `refused`, and less the other half of each such swap."""
    paths = {path for repair in refused for path in (repair.path, repair.swap_with)}
    return [repair for repair in repairs if repair.path not in paths]


def repair_to(column: Column, value: Value) -> Repair:
    """The repair that writes this value to a column of a flat table."""
    return Repair(column.name, FieldPath(column.name), text_of(value), value, column.quoted)


def value_of(column: Column, held: float | None, like: str | None = None) -> Value:
    """The value that a frame's number stands for in a number or category column. `like` is the cell's old text.

    It is None for null, and where the column's form cannot hold the number.
    """
    if held is None or math.isnan(held):
        return None
    if isinstance(column.form, _WRITTEN_FORMS):
        return column.form.write(float(held), like)
    if column.numeric:
        return int(held) if column.decimals == 0 and held % 1 == 0 and abs(held) < LARGEST_EXACT else float(held)
    text = column.values[int(held)]
    # A float keeps any 15 digits exactly.
    if column.numbered and re.fullmatch(r"-?[0-9]{1,15}", text):
        return int(text)
    return text == "true" if column.boolean else text


def shown(column: Column, number: float) -> str:
    """A number for a sentence, as its column writes it where it can."""
    return text_of(value_of(column, number)) or str(text_of(number))
