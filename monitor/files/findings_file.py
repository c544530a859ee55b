"""Write findings as CSV, Parquet or JSON Lines."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from dqwatch.models.atomic import replacing
from dqwatch.models.cells import NUMBER_PATTERN
from dqwatch.models.findings import Finding
from dqwatch.monitor.files.base import is_compressed, open_bytes, open_text
from dqwatch.monitor.files.csv_file import CsvFile
from dqwatch.monitor.files.opening import format_of
from dqwatch.monitor.files.parquet_file import ParquetFile

SCHEMA = pa.schema(
    {
        "row": pa.int64(),
        **dict.fromkeys(("column", "reason", "explanation", "observed", "suggested"), pa.string()),
        "p_value": pa.float64(),
        "applied": pa.bool_(),
        "expected": pa.string(),
        "expected_size": pa.float64(),
    }
)
_fields = attrgetter(*SCHEMA.names)


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{cell}" if risky and not re.match(NUMBER_PATTERN, str(cell)) else cell


@contextmanager
def findings_writer(path: Path) -> Iterator[Callable[[Sequence[Finding]], object]]:
    kind = format_of(path)
    with replacing(path) as scratch:
        if kind is ParquetFile:
            with pq.ParquetWriter(scratch, SCHEMA) as writer:
                yield lambda found: found and writer.write_table(pa.table([*zip(*map(_fields, found))], schema=SCHEMA))
        elif kind is CsvFile:
            with open_text(scratch, "w", is_compressed(path), "utf-8") as text:
                rows = csv.writer(text, delimiter="\t" if ".tsv" in path.suffixes else ",")
                rows.writerow(SCHEMA.names)
                yield lambda found: rows.writerows(map(_inert, _fields(finding)) for finding in found)
        else:
            with open_bytes(scratch, "w", is_compressed(path)) as file:
                encode = msgspec.json.Encoder().encode_lines
                yield lambda found: file.write(encode(dict(zip(SCHEMA.names, _fields(finding))) for finding in found))
