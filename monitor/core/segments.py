"""Name each record's segment, with a limit on how many names there are."""

from collections import Counter

import numpy as np
import pyarrow as pa

from dqwatch.models.data.cells import as_texts, plain
from dqwatch.monitor.formats.batch import Batch

OTHER = "(other)"
NONE = "(none)"
# Each name becomes a label in Prometheus. Set by hand, to keep the series few and short; docs/inputs.md states both.
MOST_SEGMENTS = 50
_LONGEST_NAME = 100  # characters
_LEAST_SIGHTINGS = 10  # set by hand, so that typos and stray values use up no names
_MOST_CANDIDATES = 5000  # values being counted; set by hand, to bound the memory where the field is an id


class Segmenter:
    """Sorts records into segments by the value of one field, such as a producer or a country."""

    def __init__(self, field: str) -> None:
        self.field = field
        self._named: set[str] = set()
        self._sightings: Counter[str] = Counter()

    def of(self, batch: Batch) -> list[str]:
        """Each record's segment, by position: `OTHER` if its value has no name yet, `NONE` if it has no value."""
        cells = batch.table[self.field] if self.field in batch.table.schema.names else pa.nulls(batch.table.num_rows)
        encoded = as_texts(plain(cells)).fill_null("").dictionary_encode()
        codes = encoded.indices.to_numpy()
        names = [*map(self._name, encoded.dictionary.to_pylist(), np.bincount(codes).tolist())]
        found = np.full(len(batch), NONE, object)
        found[batch.positions() if batch.unreadable else slice(None)] = np.array(names, object)[codes]
        segments: list[str] = found.tolist()
        return segments

    def _name(self, value: str, count: int) -> str:
        value = value[:_LONGEST_NAME]
        if value and value not in self._named and len(self._named) < MOST_SEGMENTS:
            if len(self._sightings) >= _MOST_CANDIDATES:
                self._sightings.clear()
            self._sightings[value] += count
            if self._sightings[value] >= _LEAST_SIGHTINGS:
                self._named.add(value)
        return value if value in self._named else OTHER if value else NONE
