"""The types of record on one topic, and how to tell which a record is."""

from functools import cached_property

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqwatch.models.data import cells
from dqwatch.models.structure.shredding import Level

UNKNOWN_TYPE = -1


class RecordTypes(msgspec.Struct, frozen=True, dict=True):
    """Types are told by the value of one field, or where there is none, by the fields that each has to itself."""

    names: tuple[str, ...]  # the commonest first
    field: str | None = None
    numbered: bool = False  # the field holds whole numbers
    markers: tuple[tuple[str, ...], ...] = ()  # by type, where there is no such field
    # The fields that belong to some types, each with those in which it has no place.
    misplaced_in: dict[str, tuple[int, ...]] = {}

    @cached_property
    def _names(self) -> pa.Array:
        return pa.array(self.names, pa.string())

    @cached_property
    def foreign_to(self) -> dict[str, np.ndarray]:
        """`misplaced_in` as masks by type, with a last place for `UNKNOWN_TYPE`."""
        return {name: np.isin(np.arange(len(self.names) + 1), own) for name, own in self.misplaced_in.items()}

    def describe(self, kind: int) -> str:
        """Words that follow "records": `whose type is "Pass"`, or `with click.url`."""
        return f'whose {self.field} is "{self.names[kind]}"' if self.field else self.names[kind]

    def of(self, records: Level) -> np.ndarray:
        """Each record's type, as its place among the `names`, or `UNKNOWN_TYPE`."""
        if self.field:
            array = records.array(self.field)
            texts = cells.as_codes(array) if self.numbered else cells.as_texts(array)
            return np.asarray(pc.index_in(texts.fill_null(""), self._names).fill_null(UNKNOWN_TYPE).to_numpy())
        votes = np.zeros((len(self.names), len(records)), np.int16)
        for own, markers in zip(votes, self.markers):
            for name in filter(records.has, markers):
                own += records.present(name)
        return np.where(votes.any(0), votes.argmax(0), UNKNOWN_TYPE)
