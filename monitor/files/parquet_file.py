"""Parquet files. Structs are read by path; a repaired file keeps the schema."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dqwatch.models.cells import TYPED_AS_TEXT, is_text
from dqwatch.models.errors import InputError
from dqwatch.monitor.files.base import CHUNK_CELLS, Chunk, DataFile, Rewriter
from dqwatch.monitor.formats.batch import Batch, withdraw
from dqwatch.monitor.verdicts import Verdicts

Edits = dict[str, dict[int, pa.Array]]  # by path and row, the new cell as an array of one


def _flattened(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


class ParquetFile(DataFile):
    @cached_property
    def _file(self) -> pq.ParquetFile:
        with self._naming_damage():
            return pq.ParquetFile(self.path, buffer_size=2**20, pre_buffer=False)

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(f"{self.path} is damaged or is no Parquet file ({error})") from error

    def chunks(self) -> Iterator[Chunk]:
        schema = self._file.schema_arrow
        flat = _flattened(schema.empty_table()).schema
        # pandas saves the index of a filtered table as a column, which is no field of the records.
        kept = [at for at, name in enumerate(flat.names) if not name.startswith("__index_level_")]
        self.check_names([flat.names[at] for at in kept])
        marked = pa.schema(flat[at].with_metadata(TYPED_AS_TEXT if is_text(flat[at].type) else {}) for at in kept)
        with self._naming_damage():
            for records in self._file.iter_batches(2 * CHUNK_CELLS // max(len(flat), 18), use_threads=False):
                table = pa.table(records)
                yield Chunk(Batch(pa.table(_flattened(table).select(kept).columns, schema=marked)), table)

    @contextmanager
    def rewriter(self, path: Path, compressed: bool) -> Iterator[Rewriter]:
        def write(chunk: Chunk, verdicts: Verdicts) -> None:
            table, edits = chunk.original, _edits(chunk, verdicts)
            columns = [_edited(table[name].combine_chunks(), name, edits) for name in table.column_names]
            writer.write_table(pa.table(columns, schema=table.schema))

        with pq.ParquetWriter(path, self._file.schema_arrow) as writer:
            yield write


def _edits(chunk: Chunk, verdicts: Verdicts) -> Edits:
    """Withdraws each repair that its column's type cannot hold, such as 12.5 among integers."""
    edits: Edits = {}
    fields = {field.name: field for field in chunk.batch.table.schema}
    orphans = dict(path for name in chunk.original.column_names for path in _orphans(chunk.original[name], name))
    cast: dict[tuple[str, str | None], pa.Array | None] = {}
    for row, findings in verdicts.findings.items():
        for finding in (finding for finding in findings if finding.applied):
            key = finding.column, finding.suggested
            if key not in cast:
                cast[key] = _cast(finding.suggested, fields.get(finding.column))
            if cast[key] is None or (finding.column in orphans and orphans[finding.column][row]):
                withdraw(findings, finding)
        for finding in (finding for finding in findings if finding.applied):
            edits.setdefault(finding.column, {})[row] = cast[finding.column, finding.suggested]
    return edits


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
