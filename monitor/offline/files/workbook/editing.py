"""Change single cells of a workbook, and save it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, MergedCell
from openpyxl.worksheet.cell_range import CellRange

from dqwatch.monitor.offline.files.workbook.package import editable

_LONGEST_TEXT = 32_767  # Excel's own limit for a cell
_FORMULA = "f"
_NUMBER = "n"
_TEXT = "s"


class WorkbookEditor:
    """One sheet of a workbook that is held in memory. Rows and columns count from 1."""

    def __init__(self, path: Path, sheet: str) -> None:
        self._book, self._left_out = editable(path)
        self._sheet = self._book[sheet]
        # Only the first cell of an array formula holds it.
        cells = self._sheet._cells.values()
        self._arrays = [CellRange(cell.value.ref) for cell in cells if hasattr(cell.value, "ref")]

    def require_writable(self, row: int, column: int, value: Any) -> None:
        """Raise ValueError if a formula gives the cell's value, a merged cell covers it, or it cannot hold `value`."""
        cell = self._sheet.cell(row, column)
        in_array = any(cell.coordinate in array for array in self._arrays)
        if cell.data_type == _FORMULA or in_array or isinstance(cell, MergedCell):
            raise ValueError("the cell has no value of its own")
        if isinstance(value, str) and (len(value) > _LONGEST_TEXT or ILLEGAL_CHARACTERS_RE.search(value)):
            raise ValueError("a cell cannot hold the text")

    def write(self, row: int, values: Mapping[int, Any]) -> None:
        """Set cells of a row, by column. They keep their formats, and text stays text."""
        for column, value in values.items():
            cell = self._sheet.cell(row, column)
            cell.value = value
            if isinstance(value, str) and cell.data_type != _TEXT:  # openpyxl took it for a formula or an error
                cell.data_type = _TEXT
                cell.quotePrefix = True

    def losses(self) -> list[str]:
        """What the saved workbook will lack, as far as that is known, in words for the user."""
        notes = ["the repaired workbook keeps cells and their formats, but may lack shapes and the styles of charts"]
        if any(cell.data_type == _FORMULA for cell in self._cells()):
            notes.append("the repaired workbook's formulas have no results until a spreadsheet program saves it again")
        return notes + [f"in the repaired workbook: {warning}" for warning in self._left_out]

    def _cells(self) -> Iterator[Any]:
        """`iter_rows` would also make a cell for each gap."""
        return (cell for sheet in self._book.worksheets for cell in sheet._cells.values())

    def save(self, path: Path) -> None:
        """Write the workbook. It cannot be edited after that."""
        for cell in self._cells():
            if type(cell.value) in (int, float):
                cell.value = repr(cell.value)  # openpyxl would write 16 digits, and a float may need 17
                cell.data_type = _NUMBER
        self._book.calculation.fullCalcOnLoad = True
        self._book.save(path)
