"""Profile the columns of each level, and fit them to each type of record and to the rows that a part has."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from dqwatch.models.data import cells
from dqwatch.models.data.columns import CONTAINER_ROLES, Column
from dqwatch.models.data.frame import Frame
from dqwatch.models.data.shapes import ANY_SHAPE
from dqwatch.models.profiling.categories import MOST
from dqwatch.models.profiling.roles import STRAY_NULLS, profile_columns
from dqwatch.models.recipe import Role
from dqwatch.models.records.rows import ShreddedRecords
from dqwatch.models.structure.layout import RECORDS, Layout, Nest, NestKind
from dqwatch.models.structure.record_types import RecordTypes
from dqwatch.models.structure.shredding import ABSENT, Level

# All of these are set by hand: the fewer rows a claim rests on, the more right records break it.
_LEAST_ROWS = 30  # for any claim: that a field is required, or that its values have a shape or a range
LEAST_ROWS_FOR_NETWORKS = 400  # of a type or a level: with fewer, half of them would have to be held out
_ROWS_TO_CLOSE = 200  # for a category that has a one-off value to count as complete, and for a number's own digits
_ROWS_FOR_SIGN = 100  # for a number that was never negative to be held to that
_RANGE_MARGIN = 5  # where no network judges a number, it may lie this many times its span outside training's range
_BOUND_DIGITS = 2  # so that the model keeps no value of a record
_LEAST_SERIES = 17  # arrays of one length from here on are held to it, as tuples are


def table_of(level: Level, names: Sequence[str], rows: np.ndarray | None = None) -> pa.Table:
    """These columns of a level, with their marks of text, as profiling takes them."""
    arrays = [level.array(name, rows) for name in names]
    marks = (cells.TYPED_AS_TEXT if level.is_text(name) else None for name in names)
    fields = (pa.field(name, array.type, metadata=mark) for name, array, mark in zip(names, arrays, marks))
    return pa.table(arrays, schema=pa.schema(fields))


def profile_level(level: Level, layout: Layout, roles: Mapping[str, Role]) -> list[Column]:
    """A level's columns and containers, over all of its rows."""
    outer = level.table.column_names if level.table is not None else []
    names = [*dict.fromkeys([*outer, *(name for name, route in layout.routes.items() if route.level == level.name)])]
    singles = [name for name in names if name not in layout.containers]
    # One that was a container in an earlier model may have had no values this time.
    given = {name: roles[name] for name in singles if name in roles and roles[name] not in CONTAINER_ROLES}
    profiled = profile_columns(table_of(level, singles), given)
    found = {column.name: column for column in profiled}
    for name in names:
        column = found.get(name) or _container(layout.containers[name], level.sizes[name])
        present = level.present(name) if column.is_container else _filled(level, column)
        if level.name != RECORDS:
            column = _cautious(replace(column, required=_is_required(present, level.records)), present.sum())
        found[name] = replace(column, inner=layout.is_inner(name))
    return [found[name] for name in names]


def _filled(level: Level, column: Column) -> np.ndarray:
    return ~cells.nulls(level.array(column.name), column.blanks)


def _is_required(present: np.ndarray, records: np.ndarray) -> bool:
    """Stray nulls are counted by the record, as one null flags its whole record."""
    count = np.count_nonzero(np.diff(records, prepend=-1))
    return bool(count >= _LEAST_ROWS and len(np.unique(records[~present])) <= STRAY_NULLS * count)


def _container(nest: Nest, sizes: np.ndarray) -> Column:
    assert nest.role
    column = Column(nest.name, nest.role, bool(len(sizes) >= _LEAST_ROWS and np.mean(sizes == ABSENT) <= STRAY_NULLS))
    sizes = sizes[sizes >= 0]
    if len(sizes) < _LEAST_ROWS or nest.kind is NestKind.JSON:
        return column
    usual = int(np.median(sizes))
    fixed = nest.kind is NestKind.TUPLE or (nest.kind is NestKind.ARRAY and usual >= _LEAST_SERIES)
    if fixed and np.mean(sizes != usual) <= STRAY_NULLS:
        return replace(column, low=float(usual), high=float(usual))
    return replace(column, low=1.0) if np.mean(sizes == 0) <= STRAY_NULLS else column


def _cautious(column: Column, count: int) -> Column:
    """A column that has had only so many values claims less about those to come."""
    if column.shape and count < _LEAST_ROWS:
        column = replace(column, shape=ANY_SHAPE, templates=())
    if column.role is Role.CATEGORY and (count < _LEAST_ROWS or (count < _ROWS_TO_CLOSE and column.one_offs)):
        column = replace(column, open=True)
    return column


def columns_by_type(
    records: ShreddedRecords, columns: Sequence[Column], types: RecordTypes, roles: Mapping[str, Role]
) -> list[list[Column]]:
    """The columns that the records of each type have. They share each column's known values with the other types.

    Networks get no column that they could learn only from a handful of values.
    """
    level = records.levels[RECORDS]
    rows_by_type = [records.rows(RECORDS, kind) for kind in range(len(types.names))]
    found: list[list[Column]] = [[] for _ in types.names]
    for column in (column for column in columns if column.name != types.field):
        filled = level.present(column.name) if column.is_container else _filled(level, column)
        varies = not column.is_container and column.name not in roles and _may_vary_by_type(level, column, filled)
        for kind, rows in enumerate(rows_by_type):
            present = filled[rows]
            count = int(present.sum())
            least = _LEAST_ROWS if len(rows) >= LEAST_ROWS_FOR_NETWORKS and not column.is_container else 1
            if count < least or kind in types.misplaced_in.get(column.name, ()):
                continue
            own = column
            if count >= _LEAST_ROWS and column.is_container:
                own = _container(records.layout.containers[column.name], level.sizes[column.name][rows])
            elif count >= _LEAST_ROWS and varies:
                own = _as_this_type_has_it(level, column, rows[present])
            required = _is_required(present, rows) or (column.required and count == len(rows))
            own = replace(own, required=required, inner=column.inner, accepted=column.accepted)
            found[kind].append(_cautious(own, sum(own.counts) + own.one_offs or count))
    return found


def _may_vary_by_type(level: Level, column: Column, filled: np.ndarray) -> bool:
    """One name may hold a number in one type and a word in another, or numbers with other digits."""
    if column.form or column.numbered or not filled.any() or not (column.shape or column.role is Role.NUMBER):
        return False
    numbers = np.isfinite(cells.as_numbers(level.array(column.name).filter(filled))).mean()
    return column.role is Role.NUMBER or bool(1 - MOST < numbers < MOST)


def _as_this_type_has_it(level: Level, column: Column, rows: np.ndarray) -> Column:
    table = table_of(level, [column.name], rows)
    same = column.role is Role.NUMBER and np.isfinite(cells.as_numbers(table[0].chunk(0))).mean() >= MOST
    if same and len(rows) < _ROWS_TO_CLOSE:
        return column
    return profile_columns(table, {column.name: Role.NUMBER} if same else {})[0]


def type_column(column: Column, types: RecordTypes) -> Column:
    """The type field as it is judged in a record of no known type, where a new value is a new type."""
    counts = dict(zip(column.values, column.counts))
    return replace(
        column,
        role=Role.CATEGORY,
        values=types.names,
        counts=tuple(counts.get(name, _LEAST_ROWS) for name in types.names),
        numbered=types.numbered,
        open=True,
        templates=(),
        shape=ANY_SHAPE,
    )


def with_bounds(columns: Sequence[Column], frame: Frame) -> list[Column]:
    """For a part with no networks: each number gets bounds far outside the values that it has had."""
    bounded = []
    for column, values in zip(columns, frame.values):
        values = values[np.isfinite(values)]
        if column.role is Role.NUMBER and not column.borrowed and len(values) >= _LEAST_ROWS and np.ptp(values):
            margin = _RANGE_MARGIN * np.ptp(values)
            low = 0 if values.min() >= 0 and len(values) >= _ROWS_FOR_SIGN else values.min() - margin
            low = max(low, values.min() - margin)
            column = replace(column, low=_outwards(low, np.floor), high=_outwards(values.max() + margin, np.ceil))
        bounded.append(column)
    return bounded


def _outwards(bound: float, rounding: np.ufunc) -> float:
    grid = 10.0 ** (np.floor(np.log10(abs(bound))) - _BOUND_DIGITS + 1) if bound else 1.0
    return float(rounding(bound / grid) * grid)
