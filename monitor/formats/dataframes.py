"""pandas data frames, as Arrow tables and back."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from dqwatch.models.data.columns import Column
from dqwatch.models.data.findings import Finding
from dqwatch.monitor.formats.batch import to_array
from dqwatch.monitor.formats.tables import Edits


def arrow_table_of(frame: pd.DataFrame) -> pa.Table:
    """The index is no field of the records."""
    return pa.Table.from_arrays([_array(series) for _, series in frame.items()], [*map(str, frame.columns)])


def _array(series: "pd.Series[Any]") -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError):  # values of several types
        values = series.astype(object).where(series.notna(), None).tolist()
        return to_array(values, set(map(type, values)))


def edited_dataframe(
    frame: pd.DataFrame, edits: Edits, findings: Sequence[Finding], columns: Mapping[str, Column]
) -> pd.DataFrame:
    """A copy, in which every column keeps its type."""
    repaired, places = frame.copy(), {str(name): at for at, name in enumerate(frame.columns)}
    changes: dict[str, dict[int, Any]] = {}
    for finding in (finding for finding in findings if finding.applied):
        name, *inner = [finding.column] if finding.column in places else finding.column.split(".")
        value, own = edits[finding.column][finding.row][0].as_py(), changes.setdefault(name, {})
        if frame.dtypes.iloc[places[name]] == "object":
            column = columns[finding.column]
            if isinstance(value, str) and column.unquoted:
                value = float(value) if column.decimals else round(float(value))
            value = _with(own.get(finding.row, frame.iat[finding.row, places[name]]), inner, value)
        own[finding.row] = value
    for name, own in changes.items():
        cells = frame.iloc[:, places[name]].array.copy()
        if isinstance(cells, pd.Categorical):
            cells = cells.add_categories(sorted({*own.values()} - {None, *cells.categories}))
        for row, value in own.items():
            cells[row] = value
        repaired.isetitem(places[name], pd.Series(cells, frame.index, cells.dtype))
    return repaired


def _with(cell: Any, path: Sequence[str], value: object) -> object:
    return {**cell, path[0]: _with(cell.get(path[0]), path[1:], value)} if path else value
