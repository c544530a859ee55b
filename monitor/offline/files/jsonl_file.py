"""JSON Lines files. Blank lines are no records, and are kept when writing."""

import codecs
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from dqwatch.models.data.repairs import Repair
from dqwatch.models.errors import InputError
from dqwatch.monitor.formats.batch import MAX_RECORD_BYTES, UNREADABLE_TEXTS, Batch
from dqwatch.monitor.formats.json.codec import JSON
from dqwatch.monitor.formats.paths import Paths, flatten
from dqwatch.monitor.formats.records import RecordReader, read_all_fields
from dqwatch.monitor.offline.files.base import (
    CHUNK_BYTES,
    CHUNK_ROWS,
    Chunk,
    DataFile,
    Rewriter,
    is_compressed,
    open_bytes,
)

_BLANK_LINE_BYTES = len(codecs.BOM_UTF8 + b"\r\n")  # an empty first line, with a byte order mark


def _is_record(line: bytes) -> bool:
    return not line.isspace() and (len(line) > _BLANK_LINE_BYTES or bool(line.removeprefix(codecs.BOM_UTF8).strip()))


class JsonLinesFile(DataFile):
    """One JSON object a line, each read like a message of a topic, with any envelope."""

    def chunks(self) -> Iterator[Chunk]:
        """A bad line is an unreadable record, but a file that starts as no JSON Lines of the model is refused."""
        read = read_all_fields if self.columns is None else RecordReader(self.columns).read
        for index, lines in enumerate(self._line_groups()):
            bodies = [line for line in lines if _is_record(line)]
            batch = read(bodies)
            if index == 0 and bodies:
                self._check_start(batch, bodies)
            yield Chunk(batch, lines)

    def _line_groups(self) -> Iterator[list[bytes]]:
        lines: list[bytes] = []
        size = 0
        with open_bytes(self.path, "r", is_compressed(self.path)) as file:
            while line := file.readline(MAX_RECORD_BYTES + 1):
                if len(line) > MAX_RECORD_BYTES:
                    raise InputError(f"{self.path} has a line of over {MAX_RECORD_BYTES // 2**20} MiB")
                lines.append(line)
                size += len(line)
                if len(lines) == CHUNK_ROWS or size > CHUNK_BYTES:
                    yield lines
                    lines = []
                    size = 0
        if lines:
            yield lines

    def _check_start(self, batch: Batch, bodies: list[bytes]) -> None:
        if len(batch.unreadable) == len(bodies) or (0 in batch.unreadable and bodies[0].strip() in (b"[", b"{")):
            reason = UNREADABLE_TEXTS[batch.unreadable[0]]
            raise InputError(f"{self.path} is not JSON Lines, with one UTF-8 object a line: in the first, {reason}")
        if batch.foreign and len(batch.foreign) + len(batch.unreadable) == len(batch):
            self.check_names([*flatten(JSON.decode(bodies[batch.places()[min(batch.foreign)]]), Paths(self.by_name))])

    @contextmanager
    def rewriter(self, path: Path, compressed: bool) -> Iterator[Rewriter]:
        """Only the bytes of the repaired fields change."""
        reader = RecordReader(self.columns or ())

        def write(chunk: Chunk, repairs: Mapping[int, list[Repair]]) -> dict[int, list[Repair]]:
            lines = chunk.original
            record_lines = [at for at, line in enumerate(lines) if _is_record(line)]
            places = chunk.batch.places()
            written = {}
            for position, own in repairs.items():
                at = record_lines[places[position]]
                record = reader.open(lines[at], chunk.batch, position)
                lines[at], written[position] = record.repaired(own)
            file.writelines(lines)
            return written

        with open_bytes(path, "w", compressed) as file:
            yield write
