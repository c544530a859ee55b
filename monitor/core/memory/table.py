"""A bounded table of the latest row for each hash, for one partition."""

from itertools import repeat

import numpy as np

# These are set by hand. They trade memory against how often the table is copied.
_GROWTH = 1.5
_SLACK = 1.25  # times the horizon, in rows, at which the forgotten ones are cleared out
_LEAST_UNSORTED = 4096
_UNSORTED_ONE_IN = 32
_INDEX_BYTES = 16  # for each row
_PEAK_COPIES = 3  # of the rows are held at once, while the table is cleared out or saved
_LEAST_HORIZON = 1000


def horizon_for(memory: float, row: np.dtype) -> int:
    """How many offsets back a table of such rows can remember within so many bytes."""
    return max(int(memory / (_PEAK_COPIES * (row.itemsize + _INDEX_BYTES))), _LEAST_HORIZON)


class RecentTable:
    """Rows with a `hash` and an `offset`. One is forgotten once it is more than `horizon` offsets old.

    So what is remembered follows from the offsets alone, and not from when the table happened to be cleared out.
    """

    def __init__(self, row: np.dtype, horizon: int) -> None:
        self.horizon = horizon
        self.unsaved: list[np.ndarray] | None = None  # the rows put since they were last taken, where they are saved
        self._rows: np.ndarray = np.zeros(0, row)
        self._rebuild(self._rows)

    @property
    def rows(self) -> np.ndarray:
        """All that it holds, of which some may be past the horizon."""
        return self._rows[: self._size]

    def get(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A mask of the hashes that it holds, and their rows."""
        places = self._places(hashes)
        held = places >= 0
        return held, self._rows[places[held]]

    def remembers(self, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """A mask of the rows that the records at these offsets may know of. One read again knows no later one."""
        return np.asarray((rows["offset"] < offsets) & (offsets - rows["offset"] <= self.horizon))

    def put(self, rows: np.ndarray) -> None:
        """Add or replace rows, whose hashes all differ."""
        if self.unsaved is not None:
            self.unsaved.append(rows)
        places = self._places(rows["hash"])
        new = np.flatnonzero(places < 0)
        places[new] = np.arange(self._size, self._size + len(new))
        if self._size + len(new) > len(self._rows):
            room = max(min(_GROWTH * self._size, _SLACK * self.horizon), self._size) + len(new)
            larger = np.empty(int(room), rows.dtype)
            larger[: self._size] = self.rows
            self._rows = larger
        self._size += len(new)
        self._rows[places] = rows
        self._unsorted.update(zip(rows["hash"][new].tolist(), places[new].tolist()))
        if self._size > _SLACK * self.horizon:
            age = rows["offset"].max() - self.rows["offset"]
            self._rebuild(self.rows[(age >= 0) & (age <= self.horizon)])
        elif len(self._unsorted) > max(_LEAST_UNSORTED, self._size // _UNSORTED_ONE_IN):
            self._sort_in()

    def _places(self, hashes: np.ndarray) -> np.ndarray:
        places = np.fromiter(map(self._unsorted.get, hashes.tolist(), repeat(-1)), int, len(hashes))
        if len(self._hashes):
            at = np.minimum(self._hashes.searchsorted(hashes), len(self._hashes) - 1)
            return np.where(self._hashes[at] == hashes, self._sorted_places[at], places)
        return places

    def _rebuild(self, rows: np.ndarray) -> None:
        """The index is a sorted array, which is small, and a dict of the latest hashes, which is quick to add to."""
        self._rows = rows
        self._size: int = len(rows)
        self._sorted_places = np.argsort(rows["hash"]).astype(np.int32)
        self._hashes = rows["hash"][self._sorted_places]
        self._unsorted: dict[int, int] = {}

    def _sort_in(self) -> None:
        first = len(self._hashes)
        places = first + np.argsort(self.rows["hash"][first:])
        hashes = self.rows["hash"][places]
        at = self._hashes.searchsorted(hashes)
        self._hashes = np.insert(self._hashes, at, hashes)
        self._sorted_places = np.insert(self._sorted_places, at, places)
        self._unsorted = {}
