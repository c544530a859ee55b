"""CSV files. Rows that need no repair are written again character for character."""

import codecs
import csv
import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from operator import add
from pathlib import Path

import pyarrow as pa

from dqwatch.models.data.repairs import Repair
from dqwatch.models.errors import InputError
from dqwatch.monitor.formats.batch import MAX_RECORD_BYTES, Batch, UnreadableReason
from dqwatch.monitor.formats.embedded import edited_string
from dqwatch.monitor.formats.tabular.values import repaired_values
from dqwatch.monitor.offline.files import csv_dialect
from dqwatch.monitor.offline.files.base import CHUNK_BYTES, Chunk, DataFile, Rewriter, create_text, rows_in_chunk

_BOM = "\ufeff"


@dataclass
class _Part:
    """The text of one chunk, line by line as it was read, and the rows that it holds."""

    lines: list[str] = field(default_factory=list)
    size: int = 0
    rows: list[list[str]] = field(default_factory=list)
    spans: list[tuple[int, int]] = field(default_factory=list)  # each row's lines


class CsvFile(DataFile):
    """Delimited text, whose separator, header row and decimal mark are worked out from the file itself."""

    extensions = (".csv", ".tsv", ".txt")
    _separator: str
    _padded: bool
    _places: dict[str, int]
    _numbers: csv_dialect.NumberTexts
    _part: _Part

    def chunks(self) -> Iterator[Chunk]:
        """Every cell is text, and numbers get a decimal point. A row of the wrong width is unreadable."""
        csv.field_size_limit(MAX_RECORD_BYTES)
        encoding = self.options.encoding
        try:
            with self.source.open() as data, io.TextIOWrapper(data, encoding, newline="") as file:
                yield from self._read(iter(lambda: file.readline(MAX_RECORD_BYTES), ""))
        except UnicodeError as error:
            advice = "save it as UTF-8, or name its encoding with --encoding"
            raise InputError(f"{self.source} is not {encoding} text: {advice}") from error
        except LookupError as error:
            raise InputError(f"--encoding {encoding} is no known text encoding") from error

    def _noted(self, lines: Iterator[str]) -> Iterator[str]:
        for line in lines:
            self._part.lines.append(line)
            self._part.size += len(line)
            if len(line) == MAX_RECORD_BYTES:
                raise InputError(f"{self.source} has a line of over {MAX_RECORD_BYTES // 2**20} MiB")
            yield line

    def _read(self, lines: Iterator[str]) -> Iterator[Chunk]:
        start = list(islice(lines, csv_dialect.SNIFFED_ROWS))
        if not "".join(start).strip():
            raise InputError(f"{self.source} is empty")
        self._part = part = _Part([_BOM] if start[0].startswith(_BOM) else [])
        start[0] = start[0].removeprefix(_BOM)
        self._separator, above = csv_dialect.find_header(start, self.by_name)
        self._padded = csv_dialect.pads_cells(start[above], self._separator)
        self._numbers = csv_dialect.NumberTexts(self.by_name, self.options.decimal, self._separator)
        noted = self._noted(chain(start, lines))
        reader = csv.reader(noted, delimiter=self._separator, skipinitialspace=self._padded, strict=True)
        try:
            header = [name.strip() for name in next(islice(reader, above, None))]
            self._places = csv_dialect.column_places(str(self.source), header, self.by_name)
            self.check_names([name for name in header if name])
            begin = len(part.lines)
            most_rows = rows_in_chunk(len(header))
            for row in reader:
                if (row and row[0].strip()) or not csv_dialect.is_blank(row):
                    part.rows.append(row)
                    part.spans.append((begin, len(part.lines)))
                if len(part.rows) == most_rows or part.size > CHUNK_BYTES:
                    yield Chunk(self._batch(part.rows, len(header)), part)
                    self._part = part = _Part()
                begin = len(part.lines)
        except csv.Error as error:
            raise InputError(f"{self.source}, line {reader.line_num}: a quote is out of place ({error})") from error
        yield Chunk(self._batch(part.rows, len(header)), part)

    def _batch(self, rows: list[list[str]], width: int) -> Batch:
        least = max(self._places.values(), default=0) + 1
        ragged = {
            at: UnreadableReason.FIELD_COUNT
            for at, row in enumerate(rows)
            if len(row) != width and (len(row) < least or not csv_dialect.is_blank(row[width:]))
        }
        cells = list(zip(*(row for at, row in enumerate(rows) if at not in ragged))) or [()] * width
        arrays = {name: pa.array(cells[at], pa.string()) for name, at in self._places.items()}
        return Batch(pa.table(arrays | self._numbers.read(arrays)), ragged)

    @contextmanager
    def rewriter(self, path: Path, compressed: bool) -> Iterator[Rewriter]:
        """Keeps the file's dialect and encoding, and withdraws a repair that the encoding cannot hold."""

        def write(chunk: Chunk, repairs: Mapping[int, list[Repair]]) -> dict[int, list[Repair]]:
            part: _Part = chunk.original
            written = {}
            for position, own in repairs.items():
                row = part.rows[position]
                cells, written[position] = repaired_values(own, partial(self._make, row))
                if cells:
                    begin, end = part.spans[position]
                    text = self._repaired("".join(part.lines[begin:end]), row, cells)
                    part.lines[begin:end] = [text] + [""] * (end - begin - 1)
            file.write("".join(part.lines))
            return written

        with create_text(path, compressed, self.options.encoding) as file:
            yield write

    def _make(self, row: list[str], cells: dict[str, str | int], repair: Repair) -> None:
        """Gives a cell its new text, or the place of the cell that it is to take over as that is written."""
        name = repair.path.field
        text = repair.text or ""
        encoding = self.options.encoding
        if name not in self._places or codecs.decode(text.encode(encoding, "ignore"), encoding) != text:
            raise ValueError("the file cannot hold it")
        if repair.path.steps:
            cells[name] = edited_string(str(cells.get(name, row[self._places[name]])), repair.path.steps, repair)
        elif repair.source and not repair.source.steps and repair.source.field in self._places:
            cells[name] = self._places[repair.source.field]
        else:
            cells[name] = self._numbers.written(repair)

    def _repaired(self, text: str, row: list[str], cells: Mapping[str, str | int]) -> str:
        """The other cells keep their quotes, and the row its line ending."""
        written = []
        padding = []
        at = 0
        for cell in row:
            padding.append(" " * (len(text) - at - len(text[at:].lstrip(" "))) if self._padded else "")
            at += len(padding[-1])
            length = len(cell) + (2 + cell.count('"') if text.startswith('"', at) else 0)
            written.append(text[at : at + length])
            at += length + 1
        new = list(written)
        for name, new_cell in cells.items():
            place = self._places[name]
            if isinstance(new_cell, int):
                new[place] = written[new_cell]
                continue
            cell = new_cell
            quoted = (cell and written[place].startswith('"')) or any(c in cell for c in '"\r\n' + self._separator)
            new[place] = '"' + cell.replace('"', '""') + '"' if quoted else cell
        return self._separator.join(map(add, padding, new)) + text[at - 1 :]
