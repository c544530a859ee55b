"""Set each record beside the earlier ones of its key, for a whole batch at once.

What is remembered of a key is one row of `key_state`. The result is the same however the records are cut into batches.
"""

from dataclasses import dataclass

import numpy as np

# Set by hand: a run of one value counts for no more repeats than this, so that a stuck spell does not become a habit.
LEAST_STUCK_RUN = 12
_MOST_COUNTED = 2**24  # up to which a float32 holds every whole number


def key_state(columns: int) -> np.dtype:
    """What is kept of one key, with arrays for the columns that are followed."""
    numbers = [(name, "<f8", (columns,)) for name in ("last", "before", "run_since")]
    counts = [(name, "<f4", (columns,)) for name in ("run", "repeats", "changes")]
    own = [("time", "<f8"), ("first_time", "<f8"), ("due", "<f8"), ("records", "<f4"), ("stuck", "<u4")]
    return np.dtype([("hash", "<u8"), ("offset", "<i8"), *own, *numbers, *counts])


def unknown_keys(count: int, columns: int) -> np.ndarray:
    """The state of keys that have had no record."""
    states = np.zeros(count, key_state(columns))
    for name in ("time", "first_time", "due", "last", "before"):
        states[name] = np.nan
    return states


@dataclass
class Sequences:
    """What came before each record, with its key. Matrices are [record, column]; NaN stands for nothing."""

    values: np.ndarray  # its own; one that is older than an earlier record of its key is passed over like a null
    last: np.ndarray  # the key's latest value, passing over nulls
    before: np.ndarray  # the one before that
    run: np.ndarray  # how many times in a row the value has now been repeated
    run_since: np.ndarray  # when that value first came
    repeats: np.ndarray  # how often the key has repeated a value, before this run
    changes: np.ndarray  # and how often it has changed it
    time: np.ndarray  # the latest of the key's earlier records
    newest: np.ndarray  # the same with this one
    first_time: np.ndarray
    records: np.ndarray  # of the key, with this one
    states: np.ndarray  # of each key after its last record, but for `hash`, `offset`, `due` and `stuck`

    @property
    def surprise(self) -> np.ndarray:
        """Minus the log of the chance of such a run, by the key's own habit."""
        return np.asarray(self.run * np.log((self.repeats + self.changes + 2) / (self.repeats + 1)))


def follow_keys(values: np.ndarray, times: np.ndarray, starts: np.ndarray, states: np.ndarray) -> Sequences:
    """The records are sorted by key, and in their own order within it. `starts` marks each key's first.

    `values` is [record, column], and `states` has a row for each key.
    """
    key = np.cumsum(starts) - 1
    firsts = np.flatnonzero(starts)
    lasts = np.append(firsts[1:], len(starts)) - 1
    places = np.arange(len(starts))[:, None]
    first = firsts[key][:, None]
    prior = states[key]
    # Complex numbers are ordered by their real part first, so the maximum begins anew with each key.
    newest = np.maximum.accumulate(key + 1j * np.nan_to_num(np.fmax(times, prior["time"]))).imag
    newest = np.where(newest > 0, newest, np.nan)
    values = np.where((times < newest)[:, None], np.nan, values)
    filled = ~np.isnan(values)

    def latest(mask: np.ndarray) -> np.ndarray:
        """The place of the key's last record up to each one for which the mask holds, or -1."""
        found = np.maximum.accumulate(np.where(mask, places, -1))
        return np.where(found >= first, found, -1)

    def at(matrix: np.ndarray, found: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        return np.where(found >= 0, np.take_along_axis(matrix, found, 0), otherwise)

    def counted(mask: np.ndarray) -> np.ndarray:
        """For how many of the key's records up to each one the mask holds."""
        sums = np.cumsum(mask, axis=0)
        return np.asarray(sums - (sums - mask)[firsts][key])

    current = latest(filled)
    previous = np.where(starts[:, None], -1, np.roll(current, 1, axis=0))
    last = at(values, previous, prior["last"])
    before = at(last, previous, prior["before"])
    repeated = values == last
    changed = filled & ~repeated
    change = latest(changed)
    all_repeats = counted(repeated)
    run = np.minimum(all_repeats - at(all_repeats, change, -prior["run"]), _MOST_COUNTED)
    repeats = np.minimum(prior["repeats"] + counted(repeated & (run <= LEAST_STUCK_RUN)), _MOST_COUNTED)
    changes = np.minimum(prior["changes"] + counted(changed), _MOST_COUNTED)
    run_since = at(np.broadcast_to(times[:, None], values.shape), change, prior["run_since"])
    records = np.minimum(prior["records"] + (places - first + 1)[:, 0], _MOST_COUNTED)
    first_time = np.where(prior["records"] > 0, prior["first_time"], times[firsts][key])

    after = states.copy()
    after["last"] = at(values, current, prior["last"])[lasts]
    after["before"] = at(last, current, prior["before"])[lasts]
    own = {"run": run, "run_since": run_since, "repeats": repeats, "changes": changes}
    for name, array in (own | {"time": newest, "first_time": first_time, "records": records}).items():
        after[name] = array[lasts]
    time = np.where(starts, prior["time"], np.roll(newest, 1))
    earlier_repeats = repeats - np.minimum(run, LEAST_STUCK_RUN)
    return Sequences(
        values, last, before, run, run_since, earlier_repeats, changes, time, newest, first_time, records, after
    )
