"""Work out how a table was saved as text: its separator, its header row and its decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dqwatch.models.data.cells import NUMBER_PATTERN
from dqwatch.models.data.columns import Column
from dqwatch.models.data.repairs import Repair
from dqwatch.models.errors import InputError

SNIFFED_ROWS = 200  # for the separator and the header; set by hand, so that records outnumber any title rows
# A first row in which more than one name in so many is a number is taken for a record. Set by hand: a header may have
# a few, such as years.
_NAMES_PER_NUMBER = 3
_SEPARATORS = ",;\t|"
_GROUPING = {".": r"[,'’ \x{a0}\x{202f}]", ",": r"[.'’ \x{a0}\x{202f}]"}  # noqa: RUF001 (Swiss grouping)
_EITHER = r"^\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*$"
# Cells looked at in each column of a chunk. Set by hand: enough to tell, at a small part of the cost of them all.
_CELLS_FOR_TYPE = 500
_CELLS_FOR_MARK = 2000
_NUMERIC_SHARE = 0.5  # of the filled cells; set by hand at a plain majority, as a column of numbers may have words too


def is_blank(cells: Sequence[str]) -> bool:
    """Whether a row has nothing but white space in its cells."""
    return not "".join(cells).strip()


def find_header(lines: list[str], known: Collection[str]) -> tuple[str, int]:
    """The separator, and the number of rows above the header, from a file's first lines."""

    def width(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if not is_blank(row))
        usual, count = max(widths.items(), key=lambda item: (item[1] * (item[0] > 1), item[0]), default=(0, 0))
        return count * (usual > 1), usual

    separator = max(_SEPARATORS, key=width)
    return separator, rows_above_header([*csv.reader(lines, delimiter=separator)], width(separator)[1], known)


def rows_above_header(rows: Sequence[Sequence[str]], width: int, known: Collection[str]) -> int:
    """The header is the row with most of the `known` names, or else the first to fill over half the table's `width`."""
    named = [sum(cell.strip() in known for cell in row) for row in rows]
    if any(named):
        return named.index(max(named))
    # A title fills one cell or a few, even where a spreadsheet has padded its row.
    filled = (at for at, row in enumerate(rows) if sum(bool(cell.strip()) for cell in row) > width / 2)
    return next((at for at in filled if not rows[at][0].startswith("#") or len(rows[at]) == width), 0)


def column_places(source: str, header: Sequence[str], known: Collection[str]) -> dict[str, int]:
    """Where the header has each `known` name. With none known, as in training, where it has each of its names.

    Raises `InputError`, naming `source`, if none are known and the header looks like a record.
    """
    names = [name for name in header if name]
    numeric = sum(bool(re.match(NUMBER_PATTERN, name)) for name in names) > len(names) / _NAMES_PER_NUMBER
    numbered = all(name.isdecimal() for name in names) and names == sorted(names, key=int)
    if not known and numeric and not numbered:
        raise InputError(f"{source} seems to have no header: its first row holds numbers")
    return {name: at for at, name in enumerate(header) if name in (known or names)}


def pads_cells(header: str, separator: str) -> bool:
    """Whether a space follows each separator, as people type it."""
    return 0 < header.count(separator) == header.count(separator + " ")


def _written_with(mark: str) -> str:
    return rf"^\s*[+-]?([1-9]\d{{0,2}}({_GROUPING[mark]}\d{{3}})+|\d*)(\{mark}\d+)?([eE][+-]?\d+)?\s*$"


def _matching(cells: pa.Array, pattern: str) -> pa.Array:
    return cells.filter(pc.match_substring_regex(cells, pattern))


def _signed(cells: pa.Array) -> pa.Array:
    """Spreadsheets also write a negative number in brackets, with its sign behind, or with a true minus sign."""
    return pc.replace_substring_regex(cells, r"^(?:\((\d.*)\)|(\d.*)-|\x{2212}(\d.*))$", r"-\1\2\3")


def holds_numbers(cells: pa.Array) -> bool:
    """Whether most of the filled cells at a column's start are numbers, with either decimal mark."""
    filled = _matching(_signed(cells[:_CELLS_FOR_TYPE]), r"\S")
    either = "|".join([NUMBER_PATTERN, *map(_written_with, ".,")])
    return len(_matching(filled, either)) > _NUMERIC_SHARE * len(filled)


def _find_decimal_mark(columns: dict[str, pa.Array], separator: str) -> str | None:
    """The mark, "." or ",", that most numbers in these columns show; None while no number has shown it."""
    votes = dict.fromkeys(".,", 0)
    doubtful = None
    for name, cells in columns.items():
        cells = _matching(_signed(cells[:_CELLS_FOR_MARK]), r"[.,]")
        unclear = pc.match_substring_regex(cells, _EITHER)
        for mark in votes:
            votes[mark] += len(_matching(cells.filter(pc.invert(unclear)), _written_with(mark)))
        for text in cells.filter(unclear).to_pylist():
            if "," in text or separator == ";":
                doubtful = doubtful or (name, text)
    if doubtful and not any(votes.values()):
        name, text = doubtful
        raise InputError(f"{text!r} in column {name!r} may have a decimal or a thousands mark: give --decimal . or ,")
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def _with_decimal_point(cells: pa.Array, mark: str) -> pa.Array:
    """Numbers in the form that the model reads; anything else as it is."""
    body = cells.buffers()[2].to_pybytes()
    if mark == "." and not body.translate(None, b"0123456789.-") and not pc.any(pc.ends_with(cells, "-")).as_py():
        return cells
    signed = _signed(cells)
    plain = pc.replace_substring(pc.replace_substring_regex(signed, _GROUPING[mark], ""), mark, ".")
    return pc.if_else(pc.match_substring_regex(signed, _written_with(mark)), plain, cells)


class NumberTexts:
    """Numbers as one file writes them in text. With no decimal `mark`, the first that show one settle it."""

    def __init__(self, known: Mapping[str, Column], mark: str | None, separator: str = ",") -> None:
        self._known = known
        self._mark = mark
        self._separator = separator

    def read(self, columns: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        """Those of the columns of text that hold numbers, in the form that the model reads.

        Raises `InputError` where no number has shown the mark, and one such as 1,234 could be read either way.
        """
        numbers = {
            name: cells
            for name, cells in columns.items()
            if (self._known[name].holds_numbers if self._known else holds_numbers(cells))
        }
        self._mark = self._mark or _find_decimal_mark(numbers, self._separator)
        return {name: _with_decimal_point(cells, self._mark or ".") for name, cells in numbers.items()}

    def written(self, repair: Repair) -> str:
        """The repair's text, with the file's decimal mark if it is a number."""
        text = repair.text or ""
        return text.replace(".", self._mark or ".") if isinstance(repair.value, float) else text
