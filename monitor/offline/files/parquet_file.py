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
        names = flattened(self._file.schema_arrow.empty_table()).column_names
        self.check_names(names)
        with self._naming_damage():
            for records in self._file.iter_batches(2 * CHUNK_CELLS // max(len(names), 18), use_threads=False):
                table = pa.table(records)
                yield Chunk(Batch(flattened(table)), table)

    @contextmanager
    def rewriter(self, path: Path, compressed: bool) -> Iterator[Rewriter]:
        def write(chunk: Chunk, repairs: Mapping[int, list[Repair]]) -> dict[int, list[Repair]]:
            edits, written = edits_of(chunk.original, chunk.batch, repairs)
            writer.write_table(edited(chunk.original, edits))
            return written

        with pq.ParquetWriter(path, self._file.schema_arrow) as writer:
            yield write
