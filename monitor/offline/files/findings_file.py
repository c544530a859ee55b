"""Write findings as CSV, Parquet or JSON Lines."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pyarrow.parquet as pq

from dqwatch.models.atomic import replacing
from dqwatch.models.data.cells import NUMBER_PATTERN
from dqwatch.models.data.findings import ReportedFinding
from dqwatch.models.errors import InputError
from dqwatch.monitor.formats.tabular.tables import FINDINGS, findings_rows, findings_table
from dqwatch.monitor.offline.files.base import create_bytes, create_text
from dqwatch.monitor.offline.files.csv_file import CsvFile
from dqwatch.monitor.offline.files.json_file import JsonLinesFile
from dqwatch.monitor.offline.files.opening import format_of
from dqwatch.monitor.offline.files.parquet.parquet_file import ParquetFile
from dqwatch.monitor.offline.files.source import extension_of, is_compressed


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{cell}" if risky and not re.match(NUMBER_PATTERN, str(cell)) else cell


@contextmanager
def findings_writer(path: Path, model: str) -> Iterator[Callable[[Sequence[ReportedFinding]], object]]:
    """A function that adds findings to `path`, in the format of its extension. `model` is the model's id.

    The file appears whole or not at all. In CSV, text that a spreadsheet would run gets an apostrophe before it.
    """
    kind = format_of(path)
    if kind not in (CsvFile, ParquetFile, JsonLinesFile):
        raise InputError(f"findings cannot be written as {path}: the name should end in .csv, .parquet or .jsonl")
    with replacing(path) as scratch:
        if kind is ParquetFile:
            with pq.ParquetWriter(scratch, FINDINGS) as writer:
                yield lambda found: found and writer.write_table(findings_table(found, model))
        elif kind is CsvFile:
            with create_text(scratch, is_compressed(path), "utf-8") as text:
                rows = csv.writer(text, delimiter="\t" if extension_of(path) == ".tsv" else ",")
                rows.writerow(FINDINGS.names)
                yield lambda found: rows.writerows(map(_inert, row) for row in findings_rows(found, model))
        else:
            with create_bytes(scratch, is_compressed(path)) as file:
                encode = msgspec.json.Encoder().encode_lines
                yield lambda found: file.write(
                    encode(dict(zip(FINDINGS.names, row)) for row in findings_rows(found, model))
                )
