"""What all data files offer."""

import gzip
import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

from dqwatch.models.data.columns import Column
from dqwatch.models.data.repairs import Repair
from dqwatch.models.errors import InputError
from dqwatch.monitor.formats.batch import Batch, check_names
from dqwatch.monitor.offline.files.source import DataSource, split_sheet

# Bounds on a chunk; each format uses those that it can count. Set by hand: large batches cost the least for each
# record, and these keep the memory in bounds however long or wide the file is.
CHUNK_ROWS = 16_384
CHUNK_CELLS = 600_000
CHUNK_BYTES = 16 * 2**20
_LEAST_WIDTH = 36  # a narrower table is chunked as if it had so many columns; set by hand, for about `CHUNK_ROWS` rows


@dataclass(frozen=True)
class TextOptions:
    """What a CSV file, or the text in a workbook's cells, cannot say about itself."""

    encoding: str = "utf-8"
    decimal: str | None = None


@dataclass
class Chunk:
    """Consecutive records of a file: decoded, and as they were read."""

    batch: Batch
    original: Any  # what the format needs to write these records again


# Writes a chunk with its repairs made, and gives those that the format could hold. Both are by position.
Rewriter = Callable[[Chunk, Mapping[int, list[Repair]]], dict[int, list[Repair]]]


class DataFile(ABC):
    """A file of records in one format, which is read in chunks and can be written again with repairs."""

    extensions: tuple[str, ...]  # that a file of this format may have
    compressible = True  # it may add .gz

    def __init__(self, source: DataSource, columns: Sequence[Column] | None, options: TextOptions) -> None:
        """With a model's `columns` it reads those; with None, all that the file has."""
        self.source = source
        self.columns = columns
        self.options = options
        self.by_name = {column.name: column for column in columns or ()}
        self.extra_columns: list[str] = []
        self.notes: list[str] = []  # for the user, on what the rewriter could not keep

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]:
        """Read the file from its start. Raises `InputError` if it is damaged, or does not fit the model's columns."""

    @abstractmethod
    def rewriter(self, path: Path, compressed: bool) -> AbstractContextManager[Rewriter]:
        """A function that writes this file's chunks to `path`, in the same format and with repairs made."""

    def check_names(self, names: Sequence[str]) -> None:
        """Note the file's `extra_columns`. Raises `InputError` if a name repeats or a required column is missing."""
        self.extra_columns = check_names(str(self.source), names, self.columns)


def rows_in_chunk(width: int) -> int:
    """How many rows a chunk holds of a table that has `width` columns, and whose cells are Python's objects."""
    return CHUNK_CELLS // max(width, _LEAST_WIDTH)


def create_bytes(path: Path, compressed: bool) -> IO[bytes]:
    """Open for writing, through gzip if `compressed`."""
    return cast(IO[bytes], gzip.open(path, "wb") if compressed else path.open("wb"))


def create_text(path: Path, compressed: bool, encoding: str) -> IO[str]:
    """Like `create_bytes`, but as text, whose line endings are not translated."""
    return io.TextIOWrapper(create_bytes(path, compressed), encoding, newline="")


def require_distinct(inputs: Sequence[Path], outputs: Sequence[Path | None]) -> None:
    """Raise `InputError` if writing an output would change an input or destroy another output. None is no output."""
    taken = {split_sheet(path)[0].resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice: each output needs a file of its own")
        if any(folder in taken and folder.is_dir() for folder in path.resolve().parents):
            raise InputError(f"{path} is inside the input folder, where it would be read as a part: put it elsewhere")
        taken.add(path.resolve())
