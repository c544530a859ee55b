"""A batch of records as two matrices, rows innermost: what each cell holds, and how it reads."""

import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from dqwatch.models.data import cells
from dqwatch.models.data.backend import Array
from dqwatch.models.data.columns import CellState, Column
from dqwatch.models.data.forms.catalogue import CLOCK, Form
from dqwatch.models.data.shapes import misshapen
from dqwatch.models.data.spelling import Speller, template_of
from dqwatch.models.data.vocabulary import Vocabulary, category_texts
from dqwatch.models.recipe import Role

UNSEEN = -1.0  # the code of a category that training did not show
_MICROSECONDS = 1e6  # in a second
_LARGEST = 1e60  # set by hand: beyond any real value, and keeps powers and products of cells finite
_BATCH_ROWS = 8192  # set by hand: spreads the cost of each call, and bounds the memory that encoding takes
# Two categories hold different things if they share at most this much of their commonest values. Set by hand: more
# overlap would find more misplaced values, and take more new ones for misplaced.
_COMMON_VALUES = 1000
_MOST_OVERLAP = 0.1
# Columns are read side by side in a block as large as only a GPU takes, which would otherwise wait for one core.
_LEAST_ROWS_FOR_THREADS = 32_768
_THREADS = min((os.cpu_count() or 1) // 2, 8)


@dataclass
class Frame:
    """Some records as numbers, in the model's column order. Its length is the number of rows.

    Identifiers and free text have the value 0 unless null: only their states say anything. An ignored column is all 0.
    """

    values: Array  # [column, row]: a number, UTC seconds or a category's code; NaN if null or invalid
    states: Array  # [column, row] of CellState

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def take(self, rows: np.ndarray) -> Frame:
        """A copy of the rows at these indices, in that order."""
        return Frame(self.values.take(rows, 1), self.states.take(rows, 1))

    def batches(self, rows: int = _BATCH_ROWS) -> Iterator[Frame]:
        """Consecutive runs of at most that many rows, as views of this frame."""
        for start in range(0, len(self), rows):
            yield Frame(self.values[:, start : start + rows], self.states[:, start : start + rows])

    def sample(self, rows: int) -> Frame:
        """At most that many rows, evenly spread."""
        return self.take(np.linspace(0, len(self) - 1, min(rows, len(self))).astype(int))


def is_unseen(states: np.ndarray) -> np.ndarray:
    """A mask of the cells whose text training did not show: new, near a known one, or odd."""
    return (states >= CellState.NEW) & (states <= CellState.ODD)


def measure(array: pa.Array, role: Role, form: Form | None) -> np.ndarray:
    """The cells of a number, counter or time as a frame holds them, with NaN for those that do not read as one."""
    if form and not cells.is_time(array.type):
        return form.read(cells.as_texts(array))
    return cells.as_times(array) if role is Role.TIME else cells.as_numbers(array)


def readable(source: pa.Array | pa.ChunkedArray, column: Column | None) -> pa.Array:
    """A table's cells as one plain array. Durations become clocks, unless the column knows them as numbers."""
    if pa.types.is_duration(source.type) and (column is None or column.form):
        seconds = cells.as_numbers(cells.plain(source.cast(pa.duration("us"), safe=False))) / _MICROSECONDS
        return pa.array([None if math.isnan(one) else CLOCK.write(one) for one in seconds.tolist()], pa.string())
    return cells.plain(source)


class Framer:
    """Turns Arrow tables into frames of one model's columns."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        categories = {at: column for at, column in enumerate(columns) if column.role is Role.CATEGORY}
        self.spellers = {at: Speller(column.values, column.look_alikes) for at, column in categories.items()}
        self._vocabularies = {at: Vocabulary(column) for at, column in categories.items()}
        self.codes = {at: vocabulary.by_text for at, vocabulary in self._vocabularies.items()}
        common = {at: set(column.values[:_COMMON_VALUES]) for at, column in categories.items()}
        # For each category, the columns that hold other things: a new origin may well be an old destination.
        self._strangers = {
            at: {
                other: theirs
                for other, theirs in common.items()
                if other != at and len(own & theirs) <= _MOST_OVERLAP * min(len(own), len(theirs))
            }
            for at, own in common.items()
        }

    def arrays(self, table: pa.Table) -> list[pa.Array]:
        """The table's cells in the model's column order; a column that it lacks is null."""
        names = set(table.column_names)
        return [readable(table[c.name], c) if c.name in names else pa.nulls(table.num_rows) for c in self.columns]

    def frame(self, arrays: Sequence[pa.Array], trained_on: bool = False) -> Frame:
        """Read the cells that `arrays` gave, each by its column's role.

        With `trained_on`, each row is read as if it alone had been left out of the training data.
        """
        shape = (len(self.columns), len(arrays[0]))
        frame = Frame(np.zeros(shape), np.zeros(shape, np.uint8))
        read = partial(self._read, frame, trained_on)
        if len(frame) >= _LEAST_ROWS_FOR_THREADS and _THREADS > 1:
            with ThreadPoolExecutor(_THREADS) as pool:
                unusual = [*pool.map(read, range(len(arrays)), arrays)]
        else:
            unusual = [*map(read, range(len(arrays)), arrays)]
        if sum(unusual) > 1:
            self._mark_misplaced(arrays, frame.states)
        frame.values.clip(-_LARGEST, _LARGEST, out=frame.values)
        return frame

    def _read(self, frame: Frame, trained_on: bool, at: int, array: pa.Array) -> bool:
        """Fills in one column, and says whether any of its cells is in another state than OK."""
        column = self.columns[at]
        if column.role is Role.IGNORE:
            return False
        values = frame.values[at]
        states = frame.states[at]
        is_category = column.role is Role.CATEGORY
        if is_category or not column.shape:
            values[:] = self._vocabularies[at].codes(array) if is_category else measure(array, column.role, column.form)
            if not (trained_on or column.blanks or np.count_nonzero(np.isnan(values))):
                return False
        missing = cells.nulls(array, column.blanks)
        if is_category:
            self._read_unseen(at, array, missing, values, states, trained_on)
        elif column.shape:
            states[misshapen(cells.as_texts(array), column.shape)] = CellState.ODD
            if column.form:
                states[np.isnan(column.form.read(cells.as_texts(array)))] = CellState.INVALID
        else:
            states[np.isnan(values)] = CellState.INVALID
        if np.count_nonzero(missing):
            states[missing] = CellState.NULL
            values[missing] = np.nan
        return bool(np.count_nonzero(states))

    def _read_unseen(
        self, at: int, array: pa.Array, missing: np.ndarray, codes: np.ndarray, states: np.ndarray, trained_on: bool
    ) -> None:
        """Gives a code and a state to each cell of a category that has a value, and none of the known `codes`."""
        column = self.columns[at]
        # Without its own row, a value that training held twice would be a one-off, and so unknown.
        known = sum(count > 2 for count in column.counts) if trained_on else len(column.values)
        unseen = np.flatnonzero(~(codes < known) & ~missing)
        if not len(unseen):
            return
        assert column.shape
        codes[unseen] = np.fmax(codes[unseen], UNSEEN)
        encoded = category_texts(array.take(unseen), column).dictionary_encode()
        distinct = encoded.dictionary.to_pylist()
        kinds = np.where(misshapen(encoded.dictionary, column.shape), CellState.ODD, CellState.NEW)
        for i, (text, matches) in enumerate(zip(distinct, self.spellers[at].matches(distinct))):
            if text in column.accepted:
                kinds[i] = CellState.MASKED
            elif matches and matches[0].evident:
                kinds[i] = CellState.NEAR
            elif column.templates and template_of(text) not in column.templates:
                kinds[i] = CellState.ODD
        states[unseen] = kinds[encoded.indices.to_numpy()]
        codes[states == CellState.MASKED] = np.nan

    def reconsider_misplaced(self, arrays: Sequence[pa.Array], rows: np.ndarray, repaired: Frame) -> None:
        """Once the other column is repaired, a misplaced value is merely new, as in a record that came so.

        `rows` says which of the `arrays`' each of the frame's is. Its states are changed in place.
        """
        odd = repaired.states == CellState.ODD
        if not (columns := self._strangers.keys() & np.flatnonzero(odd.any(1)).tolist()):
            return
        own = [array.take(rows) for array in arrays]
        alone = Frame(np.zeros_like(repaired.values), np.zeros_like(repaired.states))
        for at in columns:
            self._read(alone, False, at, own[at])
            repaired.states[at, odd[at]] = alone.states[at, odd[at]]
        self._mark_misplaced(own, repaired.states)

    def _mark_misplaced(self, arrays: Sequence[pa.Array], states: np.ndarray) -> None:
        """A new value that belongs to another column is misplaced if that column's own value is unknown too.

        By itself it is no sign of an error: IL is a state and a country, and Brittany a breed and a name.
        """
        unknown = is_unseen(states)
        unknown &= unknown.sum(0) > 1
        for at in (at for at in np.flatnonzero(unknown.any(1)).tolist() if at in self._strangers):
            rows = np.flatnonzero(unknown[at] & (states[at] == CellState.NEW))
            for row, text in zip(rows.tolist(), cells.as_texts(arrays[at].take(rows)).to_pylist()):
                if any(unknown[other, row] and text in theirs for other, theirs in self._strangers[at].items()):
                    states[at, row] = CellState.ODD
