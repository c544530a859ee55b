"""Turn decoded records into Arrow columns, at the cost of the fields that each has, however many the others have."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from dqwatch.models.data.cells import scattered, to_array


class Tabulation:
    """Rows in the order they are added. Those with the same fields are kept together, row after row in one list."""

    def __init__(self, usual: tuple[str, ...] = ()) -> None:
        """Rows that have just the `usual` fields may be added to `usual_cells` directly."""
        self.usual_cells: list[Any] = []
        self._usual = usual
        self._others: dict[tuple[str, ...], tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
        self._other_rows = 0

    def __len__(self) -> int:
        return self._other_rows + len(self.usual_cells) // max(len(self._usual), 1)

    def add(self, record: Mapping[str, Any]) -> None:
        """One row, from its values by dotted path."""
        rows, cells = self._others[tuple(record)]
        rows.append(len(self))
        cells += record.values()
        self._other_rows += 1

    def fields(self) -> Iterator[tuple[str, np.ndarray | None, list[Any]]]:
        """Each field that any row has, with those rows, or None if that is all of them in order, and their values."""
        groups = [(names, np.array(rows), cells) for names, (rows, cells) in self._others.items()]
        if self.usual_cells:
            others = [*chain.from_iterable(rows for rows, _ in self._others.values())]
            groups.insert(0, (self._usual, np.delete(np.arange(len(self)), others), self.usual_cells))
        if len(groups) == 1:
            ((names, _, cells),) = groups
            yield from ((name, None, cells[at :: len(names)]) for at, name in enumerate(names))
            return
        having = defaultdict(list)
        values: dict[str, list[Any]] = defaultdict(list)
        for names, rows, cells in groups:
            for at, name in enumerate(names):
                having[name].append(rows)
                values[name] += cells[at :: len(names)]
        yield from ((name, np.concatenate(rows), values[name]) for name, rows in having.items())

    def column(self, rows: np.ndarray | None, values: list[Any], kinds: set[type]) -> pa.Array:
        """One of the `fields` as a cell for every row."""
        array = to_array(values, kinds)
        return array if rows is None else scattered(array, rows, len(self))
