"""Arrow tables. Structs are read by path, and a repaired table keeps its schema."""

from collections.abc import Container, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import cache, partial
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from dqwatch.models.data.cells import TYPED_AS_TEXT, is_text
from dqwatch.models.data.findings import ReportedFinding
from dqwatch.models.data.forms.catalogue import CLOCK
from dqwatch.models.data.repairs import Repair
from dqwatch.monitor.formats.tabular.values import repaired_values, with_repair

Edits = dict[str, dict[int, pa.Array]]  # by path and row, the new cell as an array of one
FINDINGS = pa.schema(
    {
        "row": pa.int64(),
        **dict.fromkeys(("column", "reason", "explanation", "observed", "suggested"), pa.string()),
        "p_value": pa.float64(),
        "applied": pa.bool_(),
        "expected": pa.string(),
        "expected_size": pa.float64(),
        "model": pa.string(),
        "item": pa.list_(pa.int64()),
    }
)
_own_fields = attrgetter(*FINDINGS.names[:-2])


def findings_rows(findings: Sequence[ReportedFinding], model: str) -> Iterator[tuple[object, ...]]:
    """Each finding's values in the order of `FINDINGS`. `model` is the model's id."""
    return ((*_own_fields(finding), model, finding.item and [*finding.item]) for finding in findings)


def findings_table(findings: Sequence[ReportedFinding], model: str) -> pa.Table:
    """A row for each finding, with the schema `FINDINGS` also when there are none. `model` is the model's id."""
    return pa.table([*zip(*findings_rows(findings, model))], schema=FINDINGS) if findings else FINDINGS.empty_table()


def flattened(table: pa.Table, whole: Container[str] = ()) -> pa.Table:
    """The table as a model reads it: a column for each field of a struct, by dotted path, and no pandas index.

    The structs that are named in `whole` stay one column each. Text columns are marked `TYPED_AS_TEXT`.
    """

    def leaves(field: pa.Field, cells: pa.ChunkedArray) -> Iterator[tuple[pa.Field, pa.ChunkedArray]]:
        if pa.types.is_struct(field.type) and field.name not in whole:
            for inner in zip(field.flatten(), cells.flatten()):
                yield from leaves(*inner)
        # pandas and Dask save the index of a filtered table as a column, which is no field of the records.
        elif not field.name.startswith(("__index_level_", "__null_dask_index__")):
            yield field.with_metadata(TYPED_AS_TEXT if is_text(field.type) else {}), cells

    found = [leaf for column in zip(table.schema, table.columns) for leaf in leaves(*column)]
    return pa.table([cells for _, cells in found], schema=pa.schema(field for field, _ in found))


def edits_of(table: pa.Table, repairs: Mapping[int, list[Repair]]) -> tuple[Edits, dict[int, list[Repair]]]:
    """The new cells, and by row the repairs that they make: none that a type cannot hold, as 12.5 among integers."""
    flat = flattened(table, {repair.path.field for own in repairs.values() for repair in own})
    fields = {field.name: field for field in flat.schema}
    orphans = dict(path for name in table.column_names for path in _orphans(table[name], name))

    @cache
    def new_cell(name: str, text: str | None) -> pa.Array:
        return cast_cell(text, fields[name])

    def make(cells: dict[str, Any], repair: Repair, row: int) -> None:
        name = repair.path.field
        if name not in fields or (name in orphans and orphans[name][row]):
            raise ValueError("the record has no such field")
        if not repair.path.steps:
            cells[name] = new_cell(name, repair.text)
            return
        container = cells[name] if name in cells else flat[name][row].as_py(maps_as_pydicts="lossy")
        convert = partial(_converted, fields[name], repair)
        cells[name] = with_repair(container, repair, convert)

    edits: Edits = {}
    written = {}
    for row, own in repairs.items():
        cells, written[row] = repaired_values(own, partial(make, row=row))
        for name, cell in cells.items():
            edits.setdefault(name, {})[row] = (
                cell if isinstance(cell, pa.Array) else pa.array([cell], _plain(fields[name]))
            )
    return edits, written


def _converted(field: pa.Field, repair: Repair, old: object) -> object:
    """The repair's value as the type at its path inside a nested field holds it."""
    for step in repair.path.steps:
        kind = field.type
        if pa.types.is_struct(kind) and kind.get_field_index(str(step)) < 0:
            raise ValueError("the struct has no such field")
        if pa.types.is_struct(kind):
            field = kind.field(step)
        else:
            field = kind.item_field if pa.types.is_map(kind) else kind.value_field
    return cast_cell(repair.text, field)[0].as_py()


def _orphans(cells: pa.ChunkedArray, path: str) -> Iterator[tuple[str, np.ndarray]]:
    """For each field of a struct, the rows in which the struct itself is null."""
    if pa.types.is_struct(cells.type):
        for field, child in zip(cells.type, cells.flatten()):
            yield f"{path}.{field.name}", cells.is_null().to_numpy()
            yield from _orphans(child, f"{path}.{field.name}")


def _plain(field: pa.Field) -> pa.DataType:
    return field.type.value_type if pa.types.is_dictionary(field.type) else field.type


def cast_cell(text: str | None, field: pa.Field) -> pa.Array:
    """An array of that one cell. Raises ValueError where the field cannot hold it."""
    if text is None and not field.nullable:
        raise ValueError("the field cannot be null")
    if pa.types.is_duration(field.type):
        return _duration(text).cast(field.type)
    try:
        return pa.array([text], pa.string()).cast(_plain(field))
    except pa.ArrowNotImplementedError as error:
        raise ValueError("no repair is written as this type") from error


def _duration(text: str | None) -> pa.Array:
    (seconds,) = CLOCK.read(pa.array([text], pa.string())).tolist()
    return pa.array([None if text is None else timedelta(seconds=seconds)], pa.duration("us"))  # NaN is a ValueError


def edited(table: pa.Table, edits: Edits) -> pa.Table:
    """A copy of a table that is not flattened, with the cells from `edits_of` put in. Its schema stays."""
    touched = {path[:end] for path in edits for end, character in enumerate(path + ".") if character == "."}
    columns = (
        _edited(cells.combine_chunks(), name, edits) if name in touched else cells
        for name, cells in zip(table.column_names, table.columns)
    )
    return pa.table([*columns], schema=table.schema)


def _edited(cells: pa.Array, path: str, edits: Edits) -> pa.Array:
    kind = cells.type
    if pa.types.is_struct(kind) and any(name.startswith(path + ".") for name in edits):
        children = [_edited(cells.field(at), f"{path}.{field.name}", edits) for at, field in enumerate(kind)]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=cells.is_null())
    if path not in edits:
        return cells
    order = np.arange(len(cells))
    order[[*edits[path]]] = len(cells) + np.arange(len(edits[path]))
    new = pa.concat_arrays([*edits[path].values()])
    new = new.dictionary_encode().cast(kind) if pa.types.is_dictionary(kind) else new
    return pa.concat_arrays([cells, new]).take(order)
