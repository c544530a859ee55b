"""What all data files offer."""

import gzip
import io
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

from dqwatch.models.data.columns import Column
from dqwatch.models.data.repairs import Repair
from dqwatch.models.errors import InputError
from dqwatch.monitor.formats.batch import Batch, check_names

# Bounds on a chunk; each format uses those that it can count. Set by hand: large batches cost the least for each
# record, and these keep the memory in bounds however long or wide the file is.
CHUNK_ROWS = 16_384
CHUNK_CELLS = 600_000
CHUNK_BYTES = 16 * 2**20


@dataclass(frozen=True)
class TextOptions:
    """What a CSV file cannot say about itself."""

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

    def __init__(self, path: Path, columns: Sequence[Column] | None, options: TextOptions) -> None:
        """With a model's `columns` it reads those; with None, all that the file has."""
        self.path = path
        self.columns = columns
        self.options = options
        self.by_name = {column.name: column for column in columns or ()}
        self.extra_columns: list[str] = []

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]:
        """Read the file from its start. Raises `InputError` if it is damaged, or does not fit the model's columns."""

    @abstractmethod
    def rewriter(self, path: Path, compressed: bool) -> AbstractContextManager[Rewriter]:
        """A function that writes this file's chunks to `path`, in the same format and with repairs made."""

    def check_names(self, names: Sequence[str]) -> None:
        """Note the file's `extra_columns`. Raises `InputError` if a name repeats or a required column is missing."""
        self.extra_columns = check_names(str(self.path), names, self.columns)


def is_compressed(path: Path) -> bool:
    """Whether the name ends in .gz. The content is not looked at."""
    return path.suffix.lower() == ".gz"


@contextmanager
def open_bytes(path: Path, mode: str, compressed: bool) -> Iterator[IO[bytes]]:
    """Open with the `mode` "r" or "w", through gzip if `compressed`. Damaged gzip data raises `InputError`."""
    try:
        with gzip.open(path, mode + "b") if compressed else path.open(mode + "b") as file:
            yield cast(IO[bytes], file)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged or is no gzip file ({error})") from error


@contextmanager
def open_text(path: Path, mode: str, compressed: bool, encoding: str) -> Iterator[IO[str]]:
    """Like `open_bytes`, but as text, whose line endings are not translated."""
    with open_bytes(path, mode, compressed) as file, io.TextIOWrapper(file, encoding, newline="") as text:
        yield text


def require_distinct(inputs: Sequence[Path], outputs: Sequence[Path | None]) -> None:
    """Raise `InputError` if writing an output would destroy an input or another output. None is no output."""
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice: each output needs a file of its own")
        taken.add(path.resolve())
