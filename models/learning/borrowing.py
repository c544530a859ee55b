"""Choose the columns that a part borrows: fields of its items' parent, and counts and sums over its own arrays."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from dqwatch.models.data.cells import as_numbers
from dqwatch.models.data.columns import Column
from dqwatch.models.data.frame import Framer
from dqwatch.models.profiling.discovery import discover_relations
from dqwatch.models.profiling.relations import FunctionalDependency, Ordering, Product, Relation, Sum
from dqwatch.models.profiling.roles import profile_columns
from dqwatch.models.recipe import Role
from dqwatch.models.records.rows import ShreddedRecords
from dqwatch.models.structure.aggregates import Aggregate, candidate_aggregates
from dqwatch.models.structure.record_types import RecordTypes

# All of these are set by hand. Each borrowed column costs every item as much as one of its own.
_LEAST_ROWS = 100
_MOST_PRESENT_CANDIDATES = 16  # of the parent's columns are tried in relations
_LEAST_PRESENT = 0.5  # of the items must have a parent with a value there
_MOST_SETTINGS = 3  # small categories, such as a country, that are borrowed even with no relation
_MOST_SETTING_VALUES = 50
_SAME_SHARE = 0.9  # of the rows, for two sums to count as one
_SAMPLE_ROWS = 20_000


def with_borrowed(
    records: ShreddedRecords,
    level: str,
    rows: np.ndarray,
    own: list[Column],
    containers: Sequence[Column],
    by_level: Mapping[str, list[Column]],
    types: RecordTypes | None,
) -> tuple[list[Column], tuple[Aggregate, ...]]:
    """The `own` columns of some rows and those that they borrow, and which of the latter are aggregates."""
    if len(rows) < _LEAST_ROWS or not any(column.role in (Role.NUMBER, Role.CATEGORY, Role.TIME) for column in own):
        return own, ()
    rows = rows[:_SAMPLE_ROWS]
    inherited = [*_parents_columns(records, level, rows, by_level)][:_MOST_PRESENT_CANDIDATES]
    levels = (records.layout.containers[container.name].level for container in containers)
    aggregates = [one for name in levels if name for one in candidate_aggregates(name, by_level[name])]
    aggregates = aggregates if any(column.role is Role.NUMBER for column in own) else []
    if not inherited and not aggregates:
        return own, ()
    names = [column.name for column in (*own, *inherited)] + [one.name for one in aggregates]
    by_name = dict(zip(names, records.arrays(level, rows, names, aggregates)))
    sums = _distinct({one.name: by_name[one.name] for one in aggregates})
    summed = profile_columns(pa.table(sums), dict.fromkeys(sums, Role.NUMBER))
    columns = [*own, *(replace(column, borrowed=True) for column in (*inherited, *summed))]
    frame = Framer(columns).frame([by_name[column.name] for column in columns], trained_on=True)
    relations = discover_relations(columns, frame, np.random.default_rng(0))
    wanted = {
        columns[at].name
        for one in relations
        for at in one.members
        if _counts(one, columns[at], columns[at].name in sums)
    }
    settings = [column.name for column in inherited if _is_setting(column)]
    wanted.update(sorted(settings, key=lambda name: not types or name != types.field)[:_MOST_SETTINGS])
    kept = [column for column in columns if not column.borrowed or column.name in wanted]
    return kept, tuple(one for one in aggregates if one.name in wanted)


def _distinct(sums: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """Of sums that are the same, as those of amounts and of quantities times prices are, the first alone."""
    kept: dict[str, np.ndarray] = {}
    for name, array in sums.items():
        values = as_numbers(array)
        known = np.isfinite(values)
        if known.any() and all(np.isclose(values, other)[known].mean() < _SAME_SHARE for other in kept.values()):
            kept[name] = values
    return {name: sums[name] for name in kept}


def _parents_columns(
    records: ShreddedRecords, name: str, rows: np.ndarray, by_level: Mapping[str, list[Column]]
) -> Iterator[Column]:
    """The nearest parent's first."""
    level = records.levels[name]
    parent = level.parent
    while parent is not None:
        for column in by_level[parent.name]:
            if column.role in (Role.NUMBER, Role.CATEGORY, Role.TIME):
                array = level.array(column.name, rows)
                if array.null_count <= (1 - _LEAST_PRESENT) * len(array):
                    yield column
        parent = parent.parent


def _counts(relation: Relation, column: Column, is_aggregate: bool) -> bool:
    """An order between two amounts holds too often by chance to be worth a column."""
    if isinstance(relation, Sum | Product):
        return True
    ordered_times = isinstance(relation, Ordering) and column.role is Role.TIME
    return not is_aggregate and (ordered_times or isinstance(relation, FunctionalDependency))


def _is_setting(column: Column) -> bool:
    return column.role is Role.CATEGORY and 1 < len(column.values) <= _MOST_SETTING_VALUES
