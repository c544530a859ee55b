"""Parquet files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dqwatch.models.data.repairs import Repair
from dqwatch.models.errors import InputError
from dqwatch.monitor.formats.batch import Batch
from dqwatch.monitor.formats.tabular.tables import edited, edits_of, flattened
from dqwatch.monitor.offline.files.base import CHUNK_CELLS, Chunk, DataFile, Rewriter

# All set by hand, to trade the cost of each chunk or read against memory.
_CHUNK_CELLS = 2 * CHUNK_CELLS  # Arrow's cells take less room than the Python strings of a CSV file
_LEAST_WIDTH = 18  # a narrower file is chunked as if it had so many columns, which bounds the rows
_BUFFER_BYTES = 2**20  # so that a column of a large row group is not read whole


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    """The file, for reading in batches. Damage that shows at any time in the block raises `InputError`."""
    try:
        with pq.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            yield file
    except (pa.ArrowInvalid, OSError) as error:
        raise InputError(f"{path} is damaged or is no Parquet file ({error})") from error


def read_tables(path: Path, rows: int) -> Iterator[pa.Table]:
    """The file's rows, in tables of at most so many."""
    with open_parquet(path) as file:
        yield from map(pa.table, file.iter_batches(rows, use_threads=False))


class ParquetFile(DataFile):
    """Typed columns, with the fields of structs read by dotted path. No record of it is unreadable."""

    extensions = (".parquet", ".pq")
    compressible = False

    @cached_property
    def _schema(self) -> pa.Schema:
        with open_parquet(self.source.path) as file:
            return file.schema_arrow

    def _tables(self, rows: int) -> Iterator[pa.Table]:
        return read_tables(self.source.path, rows)

    def _fields(self, table: pa.Table) -> pa.Table:
        return flattened(table, self.by_name)

    def chunks(self) -> Iterator[Chunk]:
        """Each table has all the file's columns, also those that the model does not know."""
        names = self._fields(self._schema.empty_table()).column_names
        self.check_names(names)
        for table in self._tables(_CHUNK_CELLS // max(len(names), _LEAST_WIDTH)):
            yield Chunk(Batch(self._fields(table)), table)

    @contextmanager
    def rewriter(self, path: Path, compressed: bool) -> Iterator[Rewriter]:
        """Keeps the schema, and withdraws a repair that its column's type cannot hold. `compressed` is ignored."""

        def write(chunk: Chunk, repairs: Mapping[int, list[Repair]]) -> dict[int, list[Repair]]:
            edits, written = edits_of(chunk.original, repairs)
            writer.write_table(edited(chunk.original, edits))
            return written

        with pq.ParquetWriter(path, self._schema) as writer:
            yield write
