"""Cells that the user has called right, and how a flagged row is judged again without them.

The networks cannot learn a change without training. So a row in which they blame an exempt cell is shown to them
once more, with the value that an equation gives in the cell's place, or else with the cell hidden.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqwatch.models.data.cells import as_texts
from dqwatch.models.data.columns import CellState, Column, Shape
from dqwatch.models.data.findings import Assessment
from dqwatch.models.data.frame import Frame
from dqwatch.models.data.repairs import withdraw
from dqwatch.models.data.shapes import misshapen
from dqwatch.models.data.vocabulary import category_texts
from dqwatch.models.profiling.relations import Ordering, Product, Relation, Sum, in_broken_relation, statuses
from dqwatch.models.recipe import Role
from dqwatch.models.records.part import Part
from dqwatch.models.structure.layout import RECORDS

Members = tuple[str, ...]  # a relation's columns in order of name, by which a refreshed model finds it too
Spans = tuple[tuple[float, float], ...]  # each with its least and greatest number
UNREAD_STATES = (CellState.INVALID, CellState.NEW, CellState.ODD)


class OnlyWhere(msgspec.Struct, frozen=True):
    """The rows that have one of these values in a category."""

    column: str
    values: tuple[str, ...]


class Exemption(msgspec.Struct, frozen=True, omit_defaults=True):
    """The cells of one column that are right: those that are `null`, or have the `values`, `shape` or `spans`."""

    column: str
    blamed: tuple[str, ...]  # the columns that got findings for this change
    level: str = RECORDS
    record_type: str | None = None
    where: OnlyWhere | None = None
    null: bool = False
    values: tuple[str, ...] = ()
    shape: Shape | None = None
    spans: Spans = ()
    # The spans are of the cell's difference from what this relation gives, or with `ratio` of its multiple of that.
    against: Members = ()
    ratio: bool = False
    breaks: tuple[Members, ...] = ()  # the relations that it may break; all its others must hold


def members_of(relation: Relation, names: Sequence[str]) -> Members:
    """`names` are those of the relation's part."""
    return tuple(sorted(names[at] for at in relation.members))


def texts_of(array: pa.Array, column: Column) -> pa.Array:
    """Cells as an exemption lists them, with null as the empty text."""
    return (category_texts(array, column) if column.role is Role.CATEGORY else as_texts(array)).fill_null("")


def given_by(relation: Relation, values: np.ndarray, at: int) -> np.ndarray:
    """What an equation gives for one member, or the other member of an ordering."""
    if isinstance(relation, Ordering):
        return np.asarray(values[sum(relation.members) - at])
    return np.asarray(relation.solve(values, at))


def deviations(relation: Relation, values: np.ndarray, at: int, ratio: bool) -> np.ndarray:
    """How far one member is from what the relation gives, as a difference or as a multiple."""
    with np.errstate(all="ignore"):
        return values[at] / given_by(relation, values, at) if ratio else values[at] - given_by(relation, values, at)


@dataclass
class ExemptRows:
    """Some rows of one part, as exemptions see them."""

    part: Part
    arrays: list[pa.Array]
    frame: Frame

    def take(self, rows: np.ndarray) -> ExemptRows:
        """A copy of the rows at these indices."""
        return ExemptRows(self.part, [array.take(rows) for array in self.arrays], self.frame.take(rows))

    def has(self, name: str, values: Sequence[str]) -> np.ndarray:
        """A mask of the rows with one of these values in a column."""
        at = self.part.names.index(name)
        texts = texts_of(self.arrays[at], self.part.columns[at])
        return np.asarray(pc.is_in(texts, pa.array(values, texts.type)).to_numpy(zero_copy_only=False))

    def within(self, exemption: Exemption) -> np.ndarray:
        """A mask of the rows that it is for."""
        where = exemption.where
        return self.has(where.column, where.values) if where else np.ones(len(self.frame), bool)

    def relation(self, members: Members) -> Relation | None:
        """The equation or ordering of these columns, if the part has one."""
        solvable = (one for one in self.part.relations if isinstance(one, Sum | Product | Ordering))
        return next((one for one in solvable if members_of(one, self.part.names) == members), None)

    def exempt(self, exemptions: Sequence[Exemption]) -> np.ndarray:
        """Change the frame's exempt cells, and give a mask of them by column and row."""
        frame = self.frame
        names = self.part.names
        solved = np.zeros(frame.states.shape, bool)
        hidden = solved.copy()
        by_range = solved.copy()
        # Those that an equation settles go first, as the others must fit what they then hold.
        for exemption in sorted(exemptions, key=lambda one: not one.against):
            at = names.index(exemption.column)
            relation = self.relation(exemption.against)
            mask = self.within(exemption) & self.fits(exemption) & ~solved[at]
            if isinstance(relation, Sum | Product):
                given = given_by(relation, frame.values, at).round(self.part.columns[at].decimals)
                frame.values[at, mask] = given[mask]
                solved[at] |= mask
                continue
            for other in (one for one in self.part.relations if at in one.members):
                if members_of(other, names) not in (exemption.against, *exemption.breaks):
                    mask &= other.status(frame.values) >= 0
            hidden[at] |= mask
            by_range[at] |= mask & bool(exemption.spans)
        if by_range.any():
            hidden |= self._follow_equations(by_range)
        frame.values[hidden] = np.nan
        frame.states[hidden] = CellState.MASKED
        return solved | hidden

    def _follow_equations(self, by_range: np.ndarray) -> np.ndarray:
        """With the results of equations that hold: a price beyond its range takes its total along."""
        relations = self.part.relations
        found = statuses(relations, self.frame.values)
        whole = ~in_broken_relation(relations, found, len(by_range))
        equations = [(one, own > 0) for one, own in zip(relations, found) if isinstance(one, Sum | Product)]
        for _ in equations:
            for equation, holds in equations:
                by_range[equation.target] |= holds & whole[equation.target] & by_range[[*equation.sources]].any(0)
        return by_range

    def fits(self, exemption: Exemption) -> np.ndarray:
        """A mask of the rows whose cell is such as it names, whatever else they hold."""
        at = self.part.names.index(exemption.column)
        relation = self.relation(exemption.against)
        states = self.frame.states[at]
        if exemption.null:
            return np.asarray(states == CellState.NULL)
        if exemption.values:
            return self.has(exemption.column, exemption.values)
        if exemption.shape:
            texts = texts_of(self.arrays[at], self.part.columns[at])
            return np.isin(states, UNREAD_STATES) & ~misshapen(texts, exemption.shape)
        if exemption.against and relation is None:
            return np.zeros(len(states), bool)
        values = self.frame.values
        numbers = values[at] if relation is None else deviations(relation, values, at, exemption.ratio)
        return np.any([(numbers >= low) & (numbers <= high) for low, high in exemption.spans], axis=0)


def exempted(
    exemptions: Sequence[Exemption],
    every: ExemptRows,
    records: np.ndarray,
    first: Assessment,
    assess: Callable[[list[pa.Array], Frame, np.ndarray], Assessment],
) -> Assessment:
    """The `first` assessment of a part's rows, with those that have an exempt cell judged again by `assess`."""
    names = every.part.names
    blamed = {name for exemption in exemptions for name in exemption.blamed}
    hit = [row for row, own in first.findings.items() if any(finding.column in blamed for finding in own)]
    if not hit:
        return first
    rows = np.flatnonzero(np.isin(records, records[hit]))  # a record's items are calibrated together
    some = every.take(rows)
    changed = some.exempt(exemptions)
    again = np.flatnonzero(np.isin(records[rows], records[rows[changed.any(0)]]))
    shown = some.take(again)
    second = assess(shown.arrays, shown.frame, records[rows[again]]) if len(again) else Assessment()
    unrelated = _unrelated(every.part, blamed)
    beyond = _beyond_training(every.part, shown.frame)
    for place, (row, mask) in enumerate(zip(rows[again].tolist(), changed[:, again].T)):
        exempt = {names[at] for at in np.flatnonzero(mask)}
        found = {one.column: one for one in second.findings.get(place, ()) if one.column not in exempt}
        # With a cell hidden, the networks report only broken relations, so what else they have found stands.
        for one in (one for one in first.findings.pop(row, ()) if one.column not in exempt):
            if one.column in unrelated or beyond[names.index(one.column), place]:
                found.setdefault(one.column, one)
        repairs = second.repairs.get(place, [])
        first.repairs[row] = withdraw(repairs, [repair for repair in repairs if repair.column in exempt])
        first.findings |= {row: [found[name] for name in names if name in found]} if found else {}
    _withdraw_by_changed_equations(exemptions, every, first)
    return Assessment(
        dict(sorted(first.findings.items())), {at: own for at, own in sorted(first.repairs.items()) if own}
    )


def _unrelated(part: Part, blamed: set[str]) -> set[str]:
    relations = (members_of(relation, part.names) for relation in part.relations)
    return set(part.names).difference(blamed, *(members for members in relations if blamed.intersection(members)))


def _beyond_training(part: Part, frame: Frame) -> np.ndarray:
    """A mask, by column and row, of the numbers outside their range."""
    low, high = np.array([part.usual_range(at) or (-np.inf, np.inf) for at in range(len(part.names))]).T[:, :, None]
    return np.asarray((frame.values < low) | (frame.values > high))


def _withdraw_by_changed_equations(exemptions: Sequence[Exemption], every: ExemptRows, found: Assessment) -> None:
    """An equation that right records may break cannot say what a lost value was."""
    for exemption in exemptions:
        if any(found.repairs.values()) and (relation := every.relation(exemption.against)):
            silent = every.within(exemption) & (relation.status(every.frame.values) == 0)
            for row, own in found.repairs.items():
                found.repairs[row] = withdraw(
                    own, [one for one in own if silent[row] and one.column in exemption.against]
                )
