"""Judge each record by the earlier ones of its key, and find the keys that are stuck or have gone quiet."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from dqwatch.models.data.columns import Column
from dqwatch.models.data.findings import Reason
from dqwatch.models.stream.clock import WEEK
from dqwatch.models.stream.key_rules import KeyProfile, KeyRule
from dqwatch.models.stream.schedule import Schedule
from dqwatch.models.stream.sequences import Sequences, follow_keys, unknown_keys
from dqwatch.monitor.core.memory.lookup import Lookup, Writes
from dqwatch.monitor.core.origins import Origins, RecordAddress
from dqwatch.monitor.core.verdicts import QUIET, KeyEpisode

# These are set by hand.
MOST_EPISODES = 50  # that a window names as going on
RETIRED_AFTER = WEEK  # of quiet, a key is missed no more


@dataclass
class KeyFindings:
    """What a batch's keys show, by position."""

    wrong: list[tuple[int, str, Reason, str, str]] = field(default_factory=list)  # with column, value and explanation
    episodes: list[tuple[int, KeyEpisode]] = field(default_factory=list)  # each with the record that shows or ends it
    writes: Writes = field(default_factory=list)


class KeyChecker:
    """Applies one model's rules by key. `schedule` tells when records are due, where quiet keys are looked for."""

    def __init__(self, profile: KeyProfile, columns: Mapping[str, Column], schedule: Schedule | None) -> None:
        self._profile = profile
        self._columns = columns
        self._schedule = schedule if profile.quiet_after else None

    def check(
        self, lookup: Lookup, origins: Origins, values: np.ndarray, times: np.ndarray, scanned: np.ndarray
    ) -> KeyFindings:
        """`values` is [rule, position], with NaN for those that are not to be judged or remembered.

        `scanned` has the time at which each record's partition was last searched for quiet keys. A key is heard from no
        earlier, so that one which sends what it has stored up is back, however old those records are.
        """
        profile = self._profile
        values = values[:, lookup.positions].T
        times = times[lookup.positions]
        states = unknown_keys(len(lookup.firsts), len(profile.rules))
        lookup.fetch(states)
        sequences = follow_keys(values, times, lookup.starts, states)
        intervals = profile.intervals(times, sequences)
        found = KeyFindings()
        stuck = np.zeros(len(times), np.uint32)  # a bit for each rule
        for at, rule in enumerate(profile.rules):
            stuck |= rule.is_stuck(values[:, at], sequences, at).astype(np.uint32) << at
            for row, reason in _broken(rule, values[:, at], sequences, at, intervals, stuck >> at & 1 == 1):
                text, explanation = self._explain(rule, reason, values.item(row, at), sequences, row, at)
                found.wrong.append((lookup.positions.item(row), rule.column, reason, text, explanation))
        heard = due = np.full(len(times), np.nan)
        if schedule := self._schedule:
            heard = schedule.busy_time(np.maximum(times, scanned[lookup.positions]))
            due = profile.due(times, sequences, schedule) + (heard - schedule.busy_time(times))
            due = _never_earlier(due, lookup.starts, states["due"])
        after = sequences.states
        after["stuck"] = stuck[lookup.lasts]
        after["due"] = due[lookup.lasts]
        found.writes = lookup.writes(after)
        keys = after["hash"][np.cumsum(lookup.starts) - 1]

        def previous(own: np.ndarray, name: str) -> np.ndarray:
            shifted = np.roll(own, 1)
            shifted[lookup.firsts] = states[name]
            return shifted

        was_stuck = previous(stuck, "stuck")
        for row in np.flatnonzero(stuck | was_stuck).tolist():
            position = lookup.positions.item(row)
            for at, rule in enumerate(profile.rules):
                if (stuck.item(row) | was_stuck.item(row)) >> at & 1:
                    since = np.nan_to_num(sequences.run_since[row, at]).item()
                    over = not stuck.item(row) >> at & 1
                    episode = KeyEpisode(keys.item(row), rule.column, origins.address(position), since, over=over)
                    found.episodes.append((position, episode))
        if self._schedule:
            was_due = previous(due, "due")
            for row in np.flatnonzero(heard > was_due).tolist():
                position = lookup.positions.item(row)
                offset = lookup.offsets.item(row - 1) if not lookup.starts[row] else None
                offset = states["offset"].item(lookup.firsts.searchsorted(row)) if offset is None else offset
                last = RecordAddress(origins.partitions.item(position), offset)
                missed = self._schedule.time_at(was_due.item(row))
                episode = KeyEpisode(keys.item(row), QUIET, last, sequences.time.item(row), missed, over=True)
                found.episodes.append((position, episode))
        found.episodes.sort(key=lambda one: one[0])
        return found

    def quiet(self, states: np.ndarray, partition: int, clock: float) -> list[KeyEpisode]:
        """Those of a partition's keys that are missed by this time; of many, the last to have gone."""
        if not self._schedule:
            return []
        missed = states[states["due"] < self._schedule.busy_time(np.array(clock))]
        missed = missed[missed["time"] > clock - RETIRED_AFTER]
        latest = missed[np.argsort(missed["due"])[-MOST_EPISODES:]]
        return [
            KeyEpisode(key, QUIET, RecordAddress(partition, offset), time, self._schedule.time_at(due))
            for key, offset, time, due in latest[["hash", "offset", "time", "due"]].tolist()
        ]

    def _explain(
        self, rule: KeyRule, reason: Reason, value: float, sequences: Sequences, row: int, at: int
    ) -> tuple[str, str]:
        """The value as text, and a sentence."""
        column = self._columns[rule.column]
        text, last = (
            f"{one:.15g}" if column.numeric else column.values[int(one)]
            for one in (value, sequences.last.item(row, at))
        )
        key = f"this {self._profile.field or 'key'}"
        return text, {
            Reason.WENT_BACK: f"{column.name} {text} is below the {last} that {key} had before, and it only ever grows",
            Reason.JUMP: f"{column.name} {text} is far from the {last} that {key} had before",
            Reason.IMPOSSIBLE_CHANGE: f'{column.name} "{text}" never follows "{last}", which {key} had before',
            Reason.STUCK: f"{column.name} has been {text} for {sequences.run[row, at] + 1:,.0f} records of {key}",
        }[reason]


def _never_earlier(due: np.ndarray, starts: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Each key's latest so far, or else a late record would have its key missed at once."""
    key = np.cumsum(starts) - 1
    # Complex numbers are ordered by their real part first, so the maximum begins anew with each key.
    latest = np.maximum.accumulate(key + 1j * np.nan_to_num(np.fmax(due, before[key]))).imag
    return np.where(latest > 0, latest, np.nan)


def _broken(
    rule: KeyRule, values: np.ndarray, sequences: Sequences, at: int, intervals: np.ndarray, stuck: np.ndarray
) -> Iterator[tuple[int, Reason]]:
    """A record that is older than the one before it says nothing of steps."""
    last, before = sequences.last[:, at], sequences.before[:, at]
    masks = {Reason.STUCK: stuck & ~np.isnan(values)}
    in_order = ~np.isnan(intervals)
    if rule.most_step:
        masks[Reason.JUMP] = rule.jumps(values, last, before, intervals)
    if rule.rises:
        masks[Reason.WENT_BACK] = rule.goes_back(values, last, before) & in_order
    if rule.successors:
        masks[Reason.IMPOSSIBLE_CHANGE] = rule.never_follows(values, last, before) & in_order
    return iter({row: reason for reason, mask in masks.items() for row in np.flatnonzero(mask).tolist()}.items())
