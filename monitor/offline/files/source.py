"""Where records come from: a file, a folder, a sheet of a workbook, or a pipe."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from dqwatch.models.errors import InputError

_START_BYTES = 4096  # that tell a format; set by hand, far above the white space that a file may start with
_STANDARD_INPUT = (Path("-"), Path("/dev/stdin"))
_GZIP_START = b"\x1f\x8b"
_WITH_SHEET = re.compile(r"(.+?\.xls[xm])#(.+)", re.IGNORECASE)


def is_compressed(path: Path) -> bool:
    """Whether the name ends in .gz. The content is not looked at."""
    return path.suffix.lower() == ".gz"


def extension_of(path: Path) -> str:
    """In lower case, and less any .gz."""
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower()


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """The file and the sheet of a path such as `book.xlsx#Orders`. A file that has the whole name comes first."""
    named = _WITH_SHEET.fullmatch(path.name)
    return (path.with_name(named[1]), named[2]) if named and not path.exists() else (path, None)


class DataSource:
    """A file or folder. As text, it is its name in messages."""

    def __init__(self, path: Path, sheet: str | None = None) -> None:
        self.path = path
        self.sheet = sheet

    def __str__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        """Its name without any folders, for reports and events."""
        return Path(str(self)).name or self.path.resolve().name

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Its bytes, unpacked. Damaged gzip data raises `InputError`."""
        with self._naming_damage(), gzip.open(self.path) if is_compressed(self.path) else self.path.open("rb") as file:
            yield cast(IO[bytes], file)

    def start(self) -> bytes:
        """Its first bytes, unpacked, which `open` still gives."""
        with self.open() as file:
            return file.read(_START_BYTES)

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self} is damaged or is no gzip file ({error})") from error


class PipeSource(DataSource):
    """Standard input or a named pipe, which can be opened once. Raises `InputError` for a terminal or no input."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        stream = sys.stdin and sys.stdin.buffer if path in _STANDARD_INPUT else path.open("rb")
        if not stream or stream.isatty():
            raise InputError(f"nothing is piped to {self}: pipe the records in, or give the name of a file")
        self._start, self._stream = _peeked(stream)
        if self._start.startswith(_GZIP_START):
            with self._naming_damage():
                self._start, self._stream = _peeked(cast(IO[bytes], gzip.GzipFile(fileobj=self._stream)))
        if not self._start.strip():
            raise InputError(f"{self} is empty")

    def __str__(self) -> str:
        return "standard input" if self.path in _STANDARD_INPUT else str(self.path)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The bytes as they arrive."""
        with self._naming_damage(), self._stream:
            yield self._stream

    def start(self) -> bytes:
        """As read when the pipe was opened."""
        return self._start


class _Replay(io.RawIOBase):
    """Bytes that were taken from a stream, and then the rest of it."""

    def __init__(self, taken: bytes, rest: IO[bytes]) -> None:
        self._taken = io.BytesIO(taken)
        self._rest = cast(io.BufferedIOBase, rest)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._taken.readinto(buffer) or self._rest.readinto(buffer)

    def close(self) -> None:
        self._rest.close()
        super().close()


def _peeked(stream: IO[bytes]) -> tuple[bytes, IO[bytes]]:
    """A stream's start, and all of it. `peek` would give only what a pipe's writer has sent so far."""
    start = stream.read(_START_BYTES)
    return start, io.BufferedReader(_Replay(start, stream))


def source_at(path: Path) -> DataSource:
    """What the path names, where `-` is standard input. Raises `InputError` if there is nothing."""
    if path in _STANDARD_INPUT or path.is_fifo() or path.is_char_device():
        return PipeSource(path)
    file, sheet = split_sheet(path)
    if not file.exists():
        raise InputError(f"there is no file at {file}")
    return DataSource(file, sheet)
