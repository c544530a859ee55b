"""Say what training left out and what it learned, in lines for a person: the `whole` of it, or what fits a screen."""

from collections.abc import Sequence

from dqwatch.models.data.columns import Column
from dqwatch.models.data.findings import Reason
from dqwatch.models.fit.outliers import LeftOut
from dqwatch.models.policy import Certainty
from dqwatch.models.profiling.relations import Relation
from dqwatch.models.repair.certainty import HeldBackRepair
from dqwatch.models.repair.witnesses import Witness

# Set by hand, to fit a screen.
_SHOWN_LINES = 15
_SHOWN_VALUES = 5
_LEFT_OUT_FOR = {
    Reason.MISSING: "is null, which it hardly ever is",
    Reason.WRONG_TYPE: "is not of the column's type",
    Reason.TYPO: "is a very rare spelling of a known value",
    Reason.ODD_SHAPE: "has a shape that it hardly ever has",
    Reason.UNLIKELY: "has a one-off value far from what the other fields predict",
}


def section(heading: str, lines: Sequence[str], whole: bool) -> list[str]:
    """A heading with its lines indented below it, or nothing if there are none."""
    shown = lines if whole else lines[:_SHOWN_LINES]
    more = [f"and {len(lines) - len(shown)} more"] if len(lines) > len(shown) else []
    return [heading, *(f"  {line}" for line in (*shown, *more))] if lines else []


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe_unkept_values(columns: Sequence[Column], whole: bool) -> list[str]:
    """The training values that will be flagged. An open column has none, as a new value there is no finding."""
    lines = []
    for column in (column for column in columns if not column.open):
        if spellings := [value for value in column.misspellings if value not in column.accepted]:
            shown = spellings if whole else spellings[:_SHOWN_VALUES]
            listed = ", ".join(f'"{value}"' for value in shown) + ", …" * (len(shown) < len(spellings))
            lines.append(f"{column.name}: {listed}, taken for typos among many rare spellings of common values")
        if column.one_offs:
            lines.append(f"{column.name}: {_counted(column.one_offs, 'value')} seen only once, which no model keeps")
    return section("Values left out, which will be flagged until `dqwatch accept` names them:", lines, whole)


def describe_left_out(left_out: Sequence[LeftOut], whole: bool) -> list[str]:
    """How many training rows the networks did not learn from, by column and reason."""
    lines = [f"{_counted(one.rows, 'row')} where {one.column} {_LEFT_OUT_FOR[one.reason]}" for one in left_out]
    return section("Rows that the networks did not learn from:", lines, whole)


def describe_relations(
    relations: Sequence[Relation], witnesses: Sequence[Witness], columns: Sequence[Column], whole: bool
) -> list[str]:
    """The relations, with those marked that can prove a repair."""
    names = [column.name for column in columns]
    trusted = {witness.relation for witness in witnesses}
    lines = [relation.describe(names) + " (witness)" * (at in trusted) for at, relation in enumerate(relations)]
    heading = "Relations that hold on nearly all rows" + ("; a witness can prove a repair:" if trusted else ":")
    return section(heading, lines, whole) or ["No exact relations between columns."]


def describe_held_back(held_back: Sequence[HeldBackRepair], whole: bool) -> list[str]:
    """The repairs that a mode does not make, as it would have changed training rows."""
    lines = [
        f"{one.reason} in {one.column} would have changed {_counted(one.rows, 'row')}, and "
        + ("takes --repair likely" if one.certainty is Certainty.SAFE else "takes a witness or --repair all")
        for one in held_back
    ]
    return section("Repairs that are held back, as they would have changed training rows:", lines, whole)
