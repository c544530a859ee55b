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
from dqwatch.monitor.formats.tables import edited, edits_of, flattened
from dqwatch.monitor.offline.files.base import CHUNK_CELLS, Chunk, DataFile, Rewriter

# All set by hand, to trade the cost of each chunk or read against memory.
_CHUNK_CELLS = 2 * CHUNK_CELLS  # Arrow's cells take less room than the Python strings of a CSV file
_LEAST_WIDTH = 18  # a narrower file is chunked as if it had so many columns, which bounds the rows
_BUFFER_BYTES = 2**20  # so that a column of a large row group is not read whole


class ParquetFile(DataFile):
    """Typed columns, with the fields of structs read by dotted path. No record of it is unreadable."""

    @cached_property
    def _file(self) -> pq.ParquetFile:
        with self._naming_damage():
            return pq.ParquetFile(self.path, buffer_size=_BUFFER_BYTES, pre_buffer=False)

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(f"{self.path} is damaged or is no Parquet file ({error})") from error

    def chunks(self) -> Iterator[Chunk]:
        """Each table has all the file's columns, also those that the model does not know."""
        names = flattened(self._file.schema_arrow.empty_table(), self.by_name).column_names
        self.check_names(names)
        with self._naming_damage():
            for records in self._file.iter_batches(_CHUNK_CELLS // max(len(names), _LEAST_WIDTH), use_threads=False):
                table = pa.table(records)
                yield Chunk(Batch(flattened(table, self.by_name)), table)

    @contextmanager
    def rewriter(self, path: Path, compressed: bool) -> Iterator[Rewriter]:
        """Keeps the schema, and withdraws a repair that its column's type cannot hold. `compressed` is ignored."""

        def write(chunk: Chunk, repairs: Mapping[int, list[Repair]]) -> dict[int, list[Repair]]:
            edits, written = edits_of(chunk.original, repairs)
            writer.write_table(edited(chunk.original, edits))
            return written

        with pq.ParquetWriter(path, self._file.schema_arrow) as writer:
            yield write
