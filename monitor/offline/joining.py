"""Join tables of records that have no schema, so that one may lack a field or have it in another form."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqwatch.models.data.cells import as_texts, is_number, plain, share_of, text_of
from dqwatch.models.profiling.categories import MOST
from dqwatch.models.structure.containers import parsed


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """All their rows and columns. Where one has text and another numbers, the column is text."""
    tables = _with_maps_whole(tables)
    fields: dict[str, list[pa.Field]] = {}
    for table in tables:
        for field in table.schema:
            fields.setdefault(field.name, []).append(field)
    parents = _parents(fields)
    by_name = [dict(zip(table.column_names, table.columns)) for table in tables]
    schema = []
    columns = []
    for name, forms in fields.items():
        parts = [_plain(own[name]) if name in own else pa.nulls(table.num_rows) for own, table in zip(by_name, tables)]
        types = {part.type for part in parts if part.null_count < len(part)}
        if name in parents and not types:
            continue  # a nested object that is null now and then
        if len(types) > 1 and not all(map(is_number, types)):
            parts = [as_texts(plain(part)) for part in parts]
            types = {pa.string()}
        kind = types.pop() if len(types) == 1 else pa.float64() if types else pa.string()
        parts = [p.cast(kind, safe=False) if p.null_count < len(p) else pa.nulls(len(p), kind) for p in parts]
        columns.append(pa.concat_arrays(parts))
        schema.append(pa.field(name, kind, metadata=next((form.metadata for form in forms if form.metadata), None)))
    return pa.table(columns, schema=pa.schema(schema))


def _plain(cells: pa.ChunkedArray) -> pa.Array:
    """A duration keeps its type, by which profiling knows it."""
    return cells.combine_chunks() if pa.types.is_duration(cells.type) else plain(cells)


def _parents(names: Iterable[str]) -> set[str]:
    return {name[:at] for name in names for at, character in enumerate(name) if character == "."}


def _with_maps_whole(tables: Sequence[pa.Table]) -> Sequence[pa.Table]:
    """An object that one batch showed to be a map is one cell in all of them, also where too few rows showed that."""
    parents = _parents({name for table in tables for name in table.column_names})
    maps = {
        name for table in tables for name in parents.intersection(table.column_names) if _holds_objects(table[name])
    }
    for name in sorted(maps, key=len, reverse=True):
        tables = [_folded(table, name) for table in tables]
    return tables


def _holds_objects(cells: pa.ChunkedArray) -> bool:
    return share_of(pc.starts_with(as_texts(plain(cells)), "{")) >= MOST


def _folded(table: pa.Table, name: str) -> pa.Table:
    inner = [column for column in table.column_names if column.startswith(f"{name}.")]
    if not inner:
        return table
    objects: list[dict[str, Any]] = [{} for _ in range(table.num_rows)]
    for column in inner:
        cells = plain(table[column])
        rows = np.flatnonzero(cells.is_valid().to_numpy(zero_copy_only=False))
        for row, value in zip(rows.tolist(), cells.take(rows).to_pylist()):
            objects[row][column.removeprefix(f"{name}.")] = parsed(value)
    texts = pa.array([text_of(one or None) for one in objects], pa.string())
    if name in table.column_names:
        texts = pc.coalesce(texts, as_texts(plain(table[name])))
    return table.drop_columns([*inner, *{name}.intersection(table.column_names)]).append_column(name, texts)
