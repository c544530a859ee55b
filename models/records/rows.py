"""Gather the rows of one part from records that have been taken apart."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from dqwatch.models.data.columns import Column
from dqwatch.models.structure.aggregates import Aggregate, summands
from dqwatch.models.structure.layout import RECORDS, Layout
from dqwatch.models.structure.record_types import UNKNOWN_TYPE, RecordTypes
from dqwatch.models.structure.shredding import Level, shred


class ShreddedRecords:
    """Some records as levels, with each record's type. `columns` are the model's, by name."""

    def __init__(
        self,
        table: pa.Table,
        layout: Layout,
        types: RecordTypes | None,
        columns: Mapping[str, Column],
        withheld: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.shreds = shred(layout, table, withheld)
        self.levels = self.shreds.levels
        self.levels[RECORDS].known = columns
        self.layout = layout
        self.columns = columns
        self.kinds = types.of(self.levels[RECORDS]) if types else None
        self._summands: dict[str, np.ndarray] = {}

    def rows(self, level: str, record_type: int | None) -> np.ndarray:
        """A level's rows of one type. With None, those of all known types."""
        records = self.levels[level].records
        if self.kinds is None:
            return np.arange(len(records))
        kinds = self.kinds[records]
        return np.flatnonzero(kinds != UNKNOWN_TYPE if record_type is None else kinds == record_type)

    def summands(self, aggregates: Iterable[Aggregate]) -> dict[str, np.ndarray]:
        """The numbers of the item columns in these aggregates, among others."""
        for one in aggregates:
            for name in (name for name in one.factors if name not in self._summands):
                self._summands[name] = summands(self.levels[one.level], self.columns[name])
        return self._summands

    def arrays(
        self, level: str, rows: np.ndarray, names: Sequence[str], aggregates: Sequence[Aggregate]
    ) -> list[pa.Array]:
        """The cells of these columns in some rows of a level. An aggregate that is not known is null."""
        own: Level = self.levels[level]
        numbers = self.summands(aggregates)
        sums = {one.name: one.of(self.levels[one.level], numbers)[rows] for one in aggregates}
        cells = own.columns([name for name in names if name not in sums], rows)
        return [pa.array(sums[name], from_pandas=True) if name in sums else cells[name] for name in names]
