"""Judge each record by the earlier ones of its key, and find the keys that are stuck or have gone quiet."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np

from dqwatch.models.data.columns import Column
from dqwatch.models.data.findings import Reason
from dqwatch.models.stream.clock import WEEK
from dqwatch.models.stream.keys.rules import KeyProfile, KeyRule
from dqwatch.models.stream.keys.sequences import Sequences, follow_keys, unknown_keys
from dqwatch.models.stream.schedule import Schedule
from dqwatch.monitor.core.memory.lookup import Lookup, Writes
from dqwatch.monitor.core.origins import RecordAddress
from dqwatch.monitor.core.verdicts import QUIET, KeyEpisode

# These are set by hand.
MOST_EPISODES = 50  # that a window names as going on
RETIRED_AFTER = WEEK  # of quiet, a key is missed no more


def never_follows(last: str) -> str:
    """The words that name a key's last value in an `impossible_change`, by which `accept` finds it again."""
    return f'never follows "{last}", which'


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

    def check(self, lookup: Lookup, values: np.ndarray, times: np.ndarray, scanned: np.ndarray) -> KeyFindings:
        """`values` is [rule, position], with NaN for those that are not to be judged or remembered.

        `scanned` has the time at which each record's partition was last searched for quiet keys. A key is heard from no
        earlier, so that one which sends what it has stored up is back, however old those records are.
        """
        profile = self._profile
        states = unknown_keys(len(lookup.firsts), len(profile.rules))
        lookup.fetch(states)
        sequences = follow_keys(values[:, lookup.positions].T, times[lookup.positions], lookup.starts, states)
        intervals = profile.intervals(sequences)
        found = KeyFindings()
        stuck = np.zeros(len(intervals), np.uint32)  # a bit for each rule
        for at, rule in enumerate(profile.rules):
            own = rule.is_stuck(sequences, at)
            stuck |= own.astype(np.uint32) << at
            for row, reason in _broken(rule, sequences, at, intervals, own).items():
                text, explanation = self._explain(rule, reason, sequences, row, at)
                found.wrong.append((lookup.positions.item(row), rule.column, reason, text, explanation))
        found.episodes += self._stuck_episodes(lookup, sequences, stuck, lookup.previous(stuck, states["stuck"]))
        sequences.states["stuck"] = stuck[lookup.lasts]
        if self._schedule:
            heard = self._schedule.busy_time(np.maximum(sequences.newest, scanned[lookup.positions]))
            due = heard + profile.patience(sequences, self._schedule)
            was_due = lookup.previous(due, states["due"])
            back = np.flatnonzero(heard > was_due).tolist()
            found.episodes += _returns(
                lookup, sequences, states, {row: self._schedule.time_at(was_due[row]) for row in back}
            )
            sequences.states["due"] = due[lookup.lasts]
        found.episodes.sort(key=itemgetter(0))
        found.writes = lookup.writes(sequences.states)
        return found

    def _stuck_episodes(
        self, lookup: Lookup, sequences: Sequences, stuck: np.ndarray, was_stuck: np.ndarray
    ) -> Iterator[tuple[int, KeyEpisode]]:
        for row in np.flatnonzero(stuck | was_stuck).tolist():
            for at, rule in enumerate(self._profile.rules):
                if (stuck.item(row) | was_stuck.item(row)) >> at & 1:
                    since = sequences.run_since.item(row, at)
                    episode = KeyEpisode(lookup.hashes.item(row), rule.column, lookup.address(row), 0.0)
                    episode.since = 0.0 if math.isnan(since) else since
                    episode.over = not stuck.item(row) >> at & 1
                    yield lookup.positions.item(row), episode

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

    def _explain(self, rule: KeyRule, reason: Reason, sequences: Sequences, row: int, at: int) -> tuple[str, str]:
        """The value as text, and a sentence."""
        column = self._columns[rule.column]
        text, last = (
            f"{one:.15g}" if column.numeric else column.values[int(one)]
            for one in (sequences.values.item(row, at), sequences.last.item(row, at))
        )
        key = f"this {self._profile.field or 'key'}"
        return text, {
            Reason.WENT_BACK: f"{column.name} {text} is below the {last} that {key} had before, and it only ever grows",
            Reason.JUMP: f"{column.name} {text} is far from the {last} that {key} had before",
            Reason.IMPOSSIBLE_CHANGE: f'{column.name} "{text}" {never_follows(last)} {key} had before',
            Reason.STUCK: f"{column.name} has been {text} for {sequences.run[row, at] + 1:,.0f} records of {key}",
        }[reason]


def _returns(
    lookup: Lookup, sequences: Sequences, states: np.ndarray, missed_at: dict[int, float]
) -> Iterator[tuple[int, KeyEpisode]]:
    """Of the records, by row, that come after their key was missed."""
    offsets = lookup.previous(lookup.offsets, states["offset"])
    for row, due in missed_at.items():
        last = RecordAddress(lookup.address(row).partition, offsets.item(row))
        yield (
            lookup.positions.item(row),
            KeyEpisode(lookup.hashes.item(row), QUIET, last, sequences.time.item(row), due, over=True),
        )


def _broken(
    rule: KeyRule, sequences: Sequences, at: int, intervals: np.ndarray, stuck: np.ndarray
) -> dict[int, Reason]:
    """One reason for each row that has any."""
    values, last, before = sequences.values[:, at], sequences.last[:, at], sequences.before[:, at]
    masks = {Reason.STUCK: stuck & ~np.isnan(values)}
    if rule.most_step:
        masks[Reason.JUMP] = rule.jumps(values, last, before, intervals)
    if rule.rises:
        masks[Reason.WENT_BACK] = rule.goes_back(values, last, before)
    if rule.successors:
        masks[Reason.IMPOSSIBLE_CHANGE] = rule.never_follows(values, last, before)
    return {row: reason for reason, mask in masks.items() for row in np.flatnonzero(mask).tolist()}
