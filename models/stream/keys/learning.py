"""Learn from training's keys which rules their records keep to."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from dqwatch.models.data.columns import Column
from dqwatch.models.recipe import Role
from dqwatch.models.stream.hashing import NO_HASH
from dqwatch.models.stream.keys.rules import LEAST_RECORDS, KeyProfile, KeyRule, mean_intervals
from dqwatch.models.stream.keys.sequences import LEAST_STUCK_RUN, Sequences, follow_keys, unknown_keys
from dqwatch.models.stream.schedule import Schedule

# All of these are set by hand: the fewer records a rule rests on, the more right ones break it.
MOST_RULES = 8  # columns; each costs 36 bytes for every key that is remembered
_LEAST_STEPS = 300  # for any rule
_EXCEPTIONS = 0.001  # of the steps, which leaves room for a few errors in the training data
_STEP_MARGIN = 4  # times the step that all but the exceptions keep to
_STEP_QUANTILES = (0.005, 0.995)  # of the values: a limit on steps that spans more says nothing of its own
_SLOW = 0.1  # of the steps change the value; a meter or a status that changes less often is a setting
_MOST_STATUSES = 30
_LEAST_SURPRISE = 50.0  # of a stuck run; real values repeat in spells, so chance alone would ask for far less
_SURPRISE_MARGIN = 3  # times that of training's second most surprising run
_MOST_RESTING = 3  # values
_RESTING_RUNS = 2  # long ones at one value make it a resting one
_LIVE_SHARE = 0.5  # of the records are from keys that live on, in a stream of such keys
_MOST_ENDED = 0.05  # of those keys have stopped by the end of training
_LEAST_QUIET = 12.0  # mean intervals
_QUIET_MARGIN = 2.5  # times training's second longest absence
_BUSIER = 2  # an absence counts for no more than this many times its length in the stream's records


@dataclass
class _History:
    """Training's records by key."""

    rows: np.ndarray  # in the order of the stream
    first_rows: np.ndarray  # of each one's key
    times: np.ndarray
    lasts: np.ndarray  # a mask of each key's last record


def can_follow(column: Column) -> bool:
    """Whether a key's values in it could keep to a rule. The parts of a date go round, and have their own range."""
    if column.role is Role.CATEGORY:
        return not column.inner and not column.open and 1 < len(column.values) <= _MOST_STATUSES
    return column.numeric and not column.inner and column.low is None


def learn_keys(
    field: str | None,
    hashes: np.ndarray,
    times: np.ndarray,
    columns: Sequence[tuple[Column, np.ndarray]],
    schedule: Schedule | None,
) -> KeyProfile | None:
    """None where nothing can be said by key. `columns` come with their values or codes, in the order of the stream."""
    keyed = np.flatnonzero(hashes != NO_HASH)
    order = keyed[np.argsort(hashes[keyed], kind="stable")]
    starts = np.diff(hashes[order], prepend=np.uint64(NO_HASH)) != 0
    if np.count_nonzero(~starts) < _LEAST_STEPS:
        return None
    history = _History(order, order[starts][np.cumsum(starts) - 1], times[order], np.roll(starts, -1))

    def sequences_of(values: np.ndarray) -> Sequences:
        return follow_keys(values, history.times, starts, unknown_keys(int(starts.sum()), values.shape[1]))

    timing = sequences_of(np.empty((len(order), 0)))
    gaps = history.times - timing.time
    profile = KeyProfile(field, (), float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else None, 0)
    profile = _with_lives(profile, history, timing, schedule)
    intervals = profile.intervals(timing)
    rules = []
    for column, values in columns:
        sequences = sequences_of(values[order, None])
        own = sequences.values[:, 0]
        if column.numeric:
            rule = _number_rule(column.name, own, sequences, intervals)
            rule = _with_stuck(rule, own, sequences) if profile.live_keys else rule
        else:
            rule = _status_rule(column, own, sequences.last[:, 0])
        rules += [rule] if rule != KeyRule(column.name) else []
    rules.sort(key=lambda rule: not (rule.rises or rule.successors))
    return msgspec.structs.replace(profile, rules=tuple(rules[:MOST_RULES])) if rules or profile.quiet_after else None


def _second_worst(scores: np.ndarray, spells: np.ndarray) -> float:
    """The highest score of any spell but the worst, which may have been a real fault. Spells are counted from 0."""
    worst = np.zeros(spells.max() + 2)
    np.fmax.at(worst, spells, scores)
    return float(np.sort(worst)[-2])


def _with_lives(profile: KeyProfile, history: _History, timing: Sequences, schedule: Schedule | None) -> KeyProfile:
    """Keys live on if most records are from keys that had many, and that were still sending at the end."""
    settled = history.lasts & (timing.records >= LEAST_RECORDS)
    if timing.records[settled].sum() < _LIVE_SHARE * len(history.rows):
        return profile
    if schedule is None or profile.interval is None:
        return msgspec.structs.replace(profile, live_keys=int(settled.sum()))
    busy = schedule.busy_time(timing.newest)
    means = mean_intervals(timing, schedule)
    # One is short in records if the whole stream was away, and then says nothing of the key.
    in_records = (
        (np.roll(history.rows, -1) - history.rows)
        * (timing.records - 1)
        / np.maximum(history.rows - history.first_rows, 1)
    )
    absences = np.where(history.lasts, np.nan, np.minimum((np.roll(busy, -1) - busy) / means, _BUSIER * in_records))
    quiet_after = max(_LEAST_QUIET, _QUIET_MARGIN * _second_worst(absences, np.arange(len(absences))))
    end = np.nanquantile(busy, 1 - _EXCEPTIONS)
    ended = np.count_nonzero(((end - busy) / means)[settled] > quiet_after)
    if ended > max(_MOST_ENDED * settled.sum(), settled.sum() > 2):
        return profile
    return msgspec.structs.replace(profile, live_keys=int(settled.sum()) - int(ended), quiet_after=quiet_after)


def _number_rule(name: str, values: np.ndarray, sequences: Sequences, intervals: np.ndarray) -> KeyRule:
    last, before = sequences.last[:, 0], sequences.before[:, 0]
    steps = (values - last) / intervals
    steps = steps[~np.isnan(steps)]
    if np.count_nonzero(steps) < max(_LEAST_STEPS, _SLOW * len(steps)):
        return KeyRule(name)
    back = KeyRule(name, rises=True).goes_back(values, last, before)
    rises = bool(back.sum() <= _EXCEPTIONS * np.count_nonzero(steps))
    limit = _STEP_MARGIN * float(np.quantile(np.abs(steps[steps != 0]), 1 - _EXCEPTIONS, method="higher"))
    rule = KeyRule(name, rises, float(f"{limit:.2g}"))
    telling = rises or limit < np.ptp(np.nanquantile(values, _STEP_QUANTILES))
    holds = rule.jumps(values, last, before, intervals).sum() <= _EXCEPTIONS / 2 * len(steps)
    return rule if telling and holds else KeyRule(name, rises)


def _with_stuck(rule: KeyRule, values: np.ndarray, sequences: Sequences) -> KeyRule:
    settled = sequences.changes[:, 0] >= LEAST_RECORDS
    if settled.sum() < _LEAST_STEPS:
        return rule
    surprises = np.where(settled & ~np.isnan(values), sequences.surprise[:, 0], 0)
    long = (sequences.run[:, 0] == LEAST_STUCK_RUN) & ~np.isnan(values)
    held, runs = np.unique(values[long], return_counts=True)
    resting = [held.item(at) for at in np.argsort(-runs)[:_MOST_RESTING] if runs[at] >= _RESTING_RUNS]
    surprises[np.isin(values, resting)] = 0
    limit = max(_LEAST_SURPRISE, _SURPRISE_MARGIN * _second_worst(surprises, np.cumsum(sequences.run[:, 0] == 0)))
    return msgspec.structs.replace(rule, stuck_surprise=round(limit, 1), resting=tuple(resting))


def _status_rule(column: Column, codes: np.ndarray, last: np.ndarray) -> KeyRule:
    """A status has all its successors known if it was common, and next to none of them came only once or twice."""
    size = len(column.values)
    paired = ~np.isnan(codes + last)
    pairs = np.bincount((last[paired] * size + codes[paired]).astype(int), minlength=size**2).reshape(size, size)
    np.fill_diagonal(pairs, 0)
    if pairs.sum() < max(_LEAST_STEPS, _SLOW * paired.sum()):
        return KeyRule(column.name)
    occurrences = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=size)
    rare = np.where(pairs <= 2, pairs, 0).sum(axis=1)
    complete = (occurrences >= _LEAST_STEPS) & (rare <= _EXCEPTIONS * occurrences)
    # A successor is ruled out only if chance would have brought it often.
    by_chance = np.outer(occurrences, pairs.sum(axis=0) + occurrences) / (pairs.sum() + occurrences.sum())
    possible = (pairs > 0) | (by_chance < LEAST_RECORDS) | np.eye(size, dtype=bool)
    successors = [
        tuple(np.flatnonzero(own).tolist()) if known and not own.all() else None
        for own, known in zip(possible, complete)
    ]
    return KeyRule(column.name, successors=tuple(successors) if any(successors) else ())
