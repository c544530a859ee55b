"""Write a command's own output as JSON Lines."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from dqwatch.models.atomic import replacing
from dqwatch.monitor.offline.files.base import create_bytes
from dqwatch.monitor.offline.files.source import is_compressed


@contextmanager
def json_lines_writer(path: Path | None) -> Iterator[Callable[[object], object]]:
    """A function that writes an object as a line of `path`. With no path, the lines go nowhere.

    The file appears whole or not at all, also when it is empty.
    """
    if path is None:
        yield lambda line: None
        return
    with replacing(path) as scratch, create_bytes(scratch, is_compressed(path)) as file:
        yield lambda line: file.write(msgspec.json.encode(line) + b"\n")
