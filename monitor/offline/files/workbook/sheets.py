"""Find the sheet that holds the records, and read its rows."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import Any

from openpyxl import Workbook
from openpyxl.utils.escape import unescape

from dqwatch.models.data.cells import text_of
from dqwatch.models.data.columns import Column
from dqwatch.models.errors import InputError
from dqwatch.monitor.formats.batch import check_names, listed
from dqwatch.monitor.offline.files import csv_dialect
from dqwatch.monitor.offline.files.source import DataSource
from dqwatch.monitor.offline.files.workbook.package import naming_damage

_LAST_ROW = 1_048_576  # Excel's own limit
_DIGITS = 15  # that Excel shows and exports; those past them are noise from its formulas
# Filled rows that make a sheet one with data: a header and a record.
_LEAST_ROWS = 2


@dataclass(frozen=True)
class SheetHeader:
    """Where a sheet's table starts."""

    sheet: str
    row: int  # from 1, as Excel counts
    cells: list[str]  # from column A to the last that has a name
    has_data: bool

    @property
    def names(self) -> list[str]:
        """The columns that have one."""
        return [name for name in self.cells if name]


def plain_value(value: Any) -> Any:
    """A cell's value as the other formats would give it. A duration is a number of seconds."""
    if isinstance(value, float):
        return float(f"{value:.{_DIGITS}g}")
    if isinstance(value, str):
        return unescape(value)
    return value.total_seconds() if isinstance(value, timedelta) else value


def is_empty(values: Sequence[Any]) -> bool:
    """Whether a row has nothing but white space in its cells."""
    return all(value is None or (isinstance(value, str) and not value.strip()) for value in values)


def numbered_rows(book: Workbook, sheet: str, first: int = 1, width: int | None = None) -> Iterator[tuple[int, Any]]:
    """The cells of each row from the `first`, with its number. Read them within `naming_damage`."""
    book[sheet].reset_dimensions()  # some writers state too few rows, and the others would be lost
    for number, cells in enumerate(book[sheet].iter_rows(min_row=first, max_col=width), first):
        if number > _LAST_ROW:
            raise ValueError(f"a sheet has at most {_LAST_ROW:,} rows")
        yield number, cells


def _header(book: Workbook, sheet: str, known: Collection[str]) -> SheetHeader | None:
    """None for an empty sheet."""
    rows = ((number, [plain_value(cell.value) for cell in cells]) for number, cells in numbered_rows(book, sheet))
    start = [*islice(((number, row) for number, row in rows if not is_empty(row)), csv_dialect.SNIFFED_ROWS)]
    if not start:
        return None
    texts = [{at: text for at, value in enumerate(row) if (text := (text_of(value) or "").strip())} for _, row in start]
    used = sorted({at for row in texts for at in row})
    above = csv_dialect.rows_above_header([[row.get(at, "") for at in used] for row in texts], len(used), known)
    cells = [texts[above].get(at, "") for at in range(max(texts[above]) + 1)]
    return SheetHeader(sheet, start[above][0], cells, len(start) - above >= _LEAST_ROWS)


def _fits(header: SheetHeader, columns: Sequence[Column] | None) -> bool:
    with suppress(InputError):
        check_names(header.sheet, header.names, columns)
        return True
    return False


def find_table(book: Workbook, source: DataSource, columns: Sequence[Column] | None) -> SheetHeader:
    """On the sheet that `source` names, or else on the only visible one with data, or with the model's `columns`.

    Raises `InputError` if there is no such sheet, or more than one.
    """
    titles = [sheet.title for sheet in book.worksheets]
    if source.sheet is None:
        wanted = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    elif not (wanted := [title for title in titles if title.casefold() == source.sheet.casefold()]):
        raise InputError(f"{source} has no sheet {source.sheet!r}; it has {listed(titles)}")
    known = {column.name for column in columns or ()}
    with naming_damage(source.path):
        filled = [header for title in wanted if (header := _header(book, title, known))]
    if not filled:
        raise InputError(f"{source} is empty: nothing is on {listed(wanted)}")
    with_data = [header for header in filled if header.has_data] or filled
    fitting = [header for header in with_data if columns and _fits(header, columns)]
    if len(found := fitting or with_data) == 1:
        return found[0]
    sheets = [header.sheet for header in found]
    what = "the model's columns" if fitting else "data, none with the model's columns" if columns else "data"
    advice = f"name one, as in '{source}#{sheets[0]}'"
    raise InputError(f"{source} has several sheets with {what} ({listed(sheets)}): {advice}")
