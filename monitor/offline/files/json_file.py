"""Files of JSON records, and JSON Lines as the plainest of them. What lies between records is kept when writing."""

import codecs
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from dqwatch.models.data.repairs import Repair
from dqwatch.models.errors import InputError
from dqwatch.monitor.formats.batch import MAX_RECORD_BYTES, UNREADABLE_TEXTS, Batch
from dqwatch.monitor.formats.json.codec import JSON
from dqwatch.monitor.formats.paths import Paths, flatten
from dqwatch.monitor.formats.records import RecordReader, read_all_fields
from dqwatch.monitor.offline.files.base import CHUNK_BYTES, CHUNK_ROWS, Chunk, DataFile, Rewriter, create_bytes

_BLANK_LINE_BYTES = len(codecs.BOM_UTF8 + b"\r\n")  # an empty first line, with a byte order mark


@dataclass
class _Part:
    """The bytes of one chunk, and which of their pieces are records."""

    pieces: list[bytes] = field(default_factory=list)
    records: list[int] = field(default_factory=list)


class JsonFile(DataFile):
    """JSON objects, each read like a message of a topic, with any envelope."""

    _layout: str  # what the file should be, for a refusal

    @abstractmethod
    def _pieces(self) -> Iterator[tuple[bytes, bool]]:
        """All of the file's bytes, piece by piece, and whether each piece is a record."""

    def chunks(self) -> Iterator[Chunk]:
        """A bad record is unreadable, but a file that starts with no record of the model is refused."""
        read = read_all_fields if self.columns is None else RecordReader(self.columns).read
        for index, part in enumerate(self._parts()):
            bodies = [part.pieces[at] for at in part.records]
            batch = read(bodies)
            if index == 0 and bodies:
                self._check_start(batch, bodies)
            yield Chunk(batch, part)

    def _parts(self) -> Iterator[_Part]:
        part = _Part()
        size = 0
        for piece, is_record in self._pieces():
            if is_record:
                part.records.append(len(part.pieces))
            part.pieces.append(piece)
            size += len(piece)
            if len(part.records) == CHUNK_ROWS or size > CHUNK_BYTES:
                yield part
                part = _Part()
                size = 0
        if part.pieces:
            yield part

    def _check_start(self, batch: Batch, bodies: list[bytes]) -> None:
        if len(batch.unreadable) == len(bodies) or (0 in batch.unreadable and bodies[0].strip() in (b"[", b"{")):
            reason = UNREADABLE_TEXTS[batch.unreadable[0]]
            raise InputError(f"{self.source} is not {self._layout}: in the first, {reason}")
        if batch.foreign and len(batch.foreign) + len(batch.unreadable) == len(batch):
            self.check_names([*flatten(JSON.decode(bodies[batch.places()[min(batch.foreign)]]), Paths(self.by_name))])

    @contextmanager
    def rewriter(self, path: Path, compressed: bool) -> Iterator[Rewriter]:
        """Only the bytes of the repaired fields change."""
        reader = RecordReader(self.columns or ())

        def write(chunk: Chunk, repairs: Mapping[int, list[Repair]]) -> dict[int, list[Repair]]:
            part: _Part = chunk.original
            places = chunk.batch.places()
            written = {}
            for position, own in repairs.items():
                at = part.records[places[position]]
                record = reader.open(part.pieces[at], chunk.batch, position)
                part.pieces[at], written[position] = record.repaired(own)
            file.writelines(part.pieces)
            return written

        with create_bytes(path, compressed) as file:
            yield write


def _is_record(line: bytes) -> bool:
    return not line.isspace() and (len(line) > _BLANK_LINE_BYTES or bool(line.removeprefix(codecs.BOM_UTF8).strip()))


class JsonLinesFile(JsonFile):
    """One JSON object a line. Blank lines are no records."""

    extensions = (".jsonl", ".ndjson", ".json")
    _layout = "JSON Lines, with one UTF-8 object a line"

    def _pieces(self) -> Iterator[tuple[bytes, bool]]:
        with self.source.open() as file:
            while line := file.readline(MAX_RECORD_BYTES + 1):
                if len(line) > MAX_RECORD_BYTES:
                    raise InputError(f"{self.source} has a line of over {MAX_RECORD_BYTES // 2**20} MiB")
                yield line, _is_record(line)
