"""pandas data frames, as Arrow tables and back."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from dqwatch.models.data.columns import Column
from dqwatch.models.data.repairs import Repair
from dqwatch.monitor.formats.batch import to_array
from dqwatch.monitor.formats.tables import Edits


def arrow_table_of(frame: pd.DataFrame) -> pa.Table:
    """The data frame's columns, named as text. The index is left out, as it is no field of the records."""
    return pa.Table.from_arrays([_array(series) for _, series in frame.items()], [*map(str, frame.columns)])


def _array(series: "pd.Series[Any]") -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError):  # values of several types
        values = series.astype(object).where(series.notna(), None).tolist()
        return to_array(values, set(map(type, values)))


def edited_dataframe(
    frame: pd.DataFrame, edits: Edits, repairs: Mapping[int, list[Repair]], columns: Mapping[str, Column]
) -> pd.DataFrame:
    """A copy of the data frame with the `edits` of these `repairs` made, in which every column keeps its type."""
    repaired = frame.copy()
    places = {str(name): at for at, name in enumerate(frame.columns)}
    changes: dict[str, dict[int, Any]] = {}
    for row, path in ((row, repair.column) for row, own in repairs.items() for repair in own):
        name, *inner = [path] if path in places else path.split(".")
        value = edits[path][row][0].as_py()
        own = changes.setdefault(name, {})
        if frame.dtypes.iloc[places[name]] == "object":
            if isinstance(value, str) and columns[path].unquoted:
                value = float(value) if columns[path].decimals else round(float(value))
            value = _with(own.get(row, frame.iat[row, places[name]]), inner, value)
        own[row] = value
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
