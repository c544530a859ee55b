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
    batch: Batch
    original: Any  # what the format needs to write these records again


# Writes a chunk with its repairs made, and gives those that the format could hold. Both are by position.
Rewriter = Callable[[Chunk, Mapping[int, list[Repair]]], dict[int, list[Repair]]]


class DataFile(ABC):
    def __init__(self, path: Path, columns: Sequence[Column] | None, options: TextOptions) -> None:
        """With a model's `columns` it reads those; with None, all that the file has."""
        self.path, self.columns, self.options = path, columns, options
        self.by_name = {column.name: column for column in columns or ()}
        self.extra_columns: list[str] = []

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]: ...

    @abstractmethod
    def rewriter(self, path: Path, compressed: bool) -> AbstractContextManager[Rewriter]:
        """A function that writes this file's chunks to `path`, in the same format and with repairs made."""

    def check_names(self, names: Sequence[str]) -> None:
        self.extra_columns = check_names(str(self.path), names, self.columns)


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def open_bytes(path: Path, mode: str, compressed: bool) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path, mode + "b") if compressed else path.open(mode + "b") as file:
            yield cast(IO[bytes], file)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged or is no gzip file ({error})") from error


@contextmanager
def open_text(path: Path, mode: str, compressed: bool, encoding: str) -> Iterator[IO[str]]:
    with open_bytes(path, mode, compressed) as file, io.TextIOWrapper(file, encoding, newline="") as text:
        yield text


def require_distinct(inputs: Sequence[Path], outputs: Sequence[Path | None]) -> None:
    """Writing an output must destroy no input and no other output."""
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice: each output needs a file of its own")
        taken.add(path.resolve())
