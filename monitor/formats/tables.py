"""Arrow tables. Structs are read by path, and a repaired table keeps its schema."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from operator import attrgetter

import numpy as np
import pyarrow as pa

from dqwatch.models.data.cells import TYPED_AS_TEXT, is_text
from dqwatch.models.data.findings import ReportedFinding
from dqwatch.models.data.repairs import Repair, withdraw
from dqwatch.monitor.formats.batch import Batch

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
    }
)
_own_fields = attrgetter(*FINDINGS.names[:-1])


def findings_rows(findings: Sequence[ReportedFinding], model: str) -> Iterator[tuple[object, ...]]:
    """Each finding's values in the order of `FINDINGS`. `model` is the model's id."""
    return ((*_own_fields(finding), model) for finding in findings)


def findings_table(findings: Sequence[ReportedFinding], model: str) -> pa.Table:
    """A row for each finding, with the schema `FINDINGS` also when there are none. `model` is the model's id."""
    return pa.table([*zip(*findings_rows(findings, model))], schema=FINDINGS) if findings else FINDINGS.empty_table()


def flattened(table: pa.Table) -> pa.Table:
    """The table as a model reads it: a column for each field of a struct, by dotted path, and no pandas index.

    Text columns are marked `TYPED_AS_TEXT`.
    """
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    # pandas saves the index of a filtered table as a column, which is no field of the records.
    table = table.select([at for at, name in enumerate(table.column_names) if not name.startswith("__index_level_")])
    marked = pa.schema(field.with_metadata(TYPED_AS_TEXT if is_text(field.type) else {}) for field in table.schema)
    return pa.table(table.columns, schema=marked)


def edits_of(
    table: pa.Table, batch: Batch, repairs: Mapping[int, list[Repair]]
) -> tuple[Edits, dict[int, list[Repair]]]:
    """The new cells, and by row the repairs that they make: none that a type cannot hold, as 12.5 among integers."""
    fields = {field.name: field for field in batch.table.schema}
    orphans = dict(path for name in table.column_names for path in _orphans(table[name], name))

    @cache
    def new_cell(column: str, text: str | None) -> pa.Array | None:
        return _cast(text, fields.get(column))

    def fits(repair: Repair, row: int) -> bool:
        orphaned = repair.column in orphans and orphans[repair.column][row]
        return not orphaned and new_cell(repair.column, repair.text) is not None

    edits: Edits = {}
    written = {}
    for row, own in repairs.items():
        written[row] = withdraw(own, [repair for repair in own if not fits(repair, row)])
        for repair in written[row]:
            edits.setdefault(repair.column, {})[row] = new_cell(repair.column, repair.text)
    return edits, written


def _orphans(cells: pa.ChunkedArray, path: str) -> Iterator[tuple[str, np.ndarray]]:
    """For each field of a struct, the rows in which the struct itself is null."""
    if pa.types.is_struct(cells.type):
        for field, child in zip(cells.type, cells.flatten()):
            yield f"{path}.{field.name}", cells.is_null().to_numpy()
            yield from _orphans(child, f"{path}.{field.name}")


def _cast(text: str | None, field: pa.Field | None) -> pa.Array | None:
    if field is None or (text is None and not field.nullable):
        return None
    try:
        return pa.array([text], pa.string()).cast(getattr(field.type, "value_type", field.type))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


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
