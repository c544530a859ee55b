"""Learn what is usual for the stream as a whole, from training's records in the order they came."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa

from dqwatch.models.data import cells
from dqwatch.models.data.columns import Column
from dqwatch.models.data.findings import Finding
from dqwatch.models.history.faults import History, Timeline
from dqwatch.models.learning.plan import Plan
from dqwatch.models.profiling.histograms import NULL_BUCKET, UNCOUNTED, Histogram
from dqwatch.models.recipe import Role
from dqwatch.models.stream.clock import HOUR, credible
from dqwatch.models.stream.hashing import combined
from dqwatch.models.stream.identity import Identity, candidates, never_repeats
from dqwatch.models.stream.keys.learning import can_follow, learn_keys
from dqwatch.models.stream.lateness import Lateness, learn_lateness
from dqwatch.models.stream.mixes import learn_mixes
from dqwatch.models.stream.profile import (
    ALL_TYPES,
    StreamProfile,
    UsualNulls,
    WatchedGroup,
    fingerprints_of,
    hashes_of,
    members,
    values_of,
)
from dqwatch.models.stream.rates import share_by_stretch, usual_share
from dqwatch.models.stream.volume_history import learn_volume, worst_fall

# All of these are set by hand.
_MOST_GROUPS = 100  # each costs a little in every window and in the tracker's state
_MOST_GROUP_VALUES = 50  # of a category whose values are groups
_MOST_GROUP_FIELDS = 8
_LEAST_IN_GROUP = 100  # training records
_STEADY_PARTS = 8  # of the history, each of which must have a group's records; those of a month or a campaign do not
_MOST_DISORDER = 0.05  # of the history's span; records that are further out of order are not sorted by time
_LEAST_WITH_NULLS = 100  # records of a type, for its share of nulls to be known
_MOST_NULLS = 0.9  # a column that is null more often has little to lose
_MOST_NULL_TESTS = 500
_MOSTLY_SNAPSHOT = 0.5  # of change events; then training does not show what a row's updates are like
_RISING = 0.9  # of its steps, in a column that shows the records to be in the order of a stream
_UUID_LENGTH = 32  # characters at least


@dataclass(frozen=True)
class Source:
    """What is known of all the source's messages, of which training may have only a sample."""

    change_share: float = 0.0  # of the records are change events
    snapshot_share: float = 0.0  # and of them, those that only read a row as it stood
    deletes: Sequence[tuple[int, int]] = ()  # for each stretch of messages: its deletes and tombstones, and its size
    by_key: tuple[pa.Table, Timeline] | None = None  # all the records of some keys, where the sample has gaps


@dataclass(frozen=True)
class Reading:
    """What the trained model makes of some of training's records."""

    buckets: np.ndarray
    kinds: np.ndarray
    row_hashes: np.ndarray
    findings: Mapping[int, Sequence[Finding]]


def learn_flow(plan: Plan, kinds: np.ndarray, source: Source) -> StreamProfile:
    """The part that needs no network: volume, lateness, deletes and the rules by key."""
    columns = {column.name: column for column in plan.columns}
    time_field = plan.recipe.time_field
    times = _event_times(plan.table, plan.timeline, columns, time_field)
    lateness = _lateness(plan.timeline, times, time_field)
    profile = StreamProfile(time_field, groups=tuple(_groups(plan, kinds))[:_MOST_GROUPS])
    codes = np.array([values_of(plan.table, columns[name]) for name in profile.group_fields])
    ordinals = plan.timeline.rows if plan.timeline.ordinals is None else plan.timeline.ordinals
    volume = lateness and learn_volume(times, ordinals, dict(members(profile, kinds, codes)))
    table, timeline = source.by_key or (plan.table, plan.timeline)
    key_field = plan.recipe.key_field
    hashes = hashes_of(table, columns[key_field]) if key_field else timeline.keys
    keys = None
    if hashes is not None:
        if timeline.partitions is not None:  # a key is followed within its partition
            hashes = np.where(hashes, combined(hashes, timeline.partitions.astype(np.uint64)), hashes)
        followed = [(one, values_of(table, one)) for one in plan.columns if can_follow(one) and one.name != key_field]
        own_times = _event_times(table, timeline, columns, time_field)
        keys = learn_keys(key_field, hashes, own_times, followed, volume.schedule if volume else None)
    deletes = usual_share(*np.array(source.deletes or [(0, plan.table.num_rows)]).T)
    return msgspec.structs.replace(profile, volume=volume, lateness=lateness, keys=keys, deletes=deletes)


def _event_times(table: pa.Table, timeline: Timeline, columns: Mapping[str, Column], field: str | None) -> np.ndarray:
    """As a monitor will have them: from the time field, or else from the messages."""
    produced = np.full(table.num_rows, np.nan) if timeline.produced is None else timeline.produced
    return credible(values_of(table, columns[field]), produced) if field else produced


def _lateness(timeline: Timeline, times: np.ndarray, field: str | None) -> Lateness | None:
    """None unless the records have times, and came in about that order."""
    if np.isnan(times).mean() > 0.5:
        return None
    partitions = np.zeros(len(times), int) if timeline.partitions is None else timeline.partitions
    span = float(np.ptp(np.nanquantile(times, (0.01, 0.99))))
    disorder = learn_lateness(times, None, partitions)
    if disorder.allowance > max(_MOST_DISORDER * span, HOUR / 60):
        return None
    if not field or timeline.produced is None:
        return disorder
    # Records that were loaded into the topic afterwards say nothing of how late the live ones will be.
    delay = learn_lateness(times, timeline.produced, partitions)
    return delay if np.ptp(np.nanquantile(timeline.produced, (0.01, 0.99))) > span / 2 else disorder


def _groups(plan: Plan, kinds: np.ndarray) -> Iterator[WatchedGroup]:
    """The types, and then the values of the categories that every record has, the smallest category first."""
    types = plan.types
    for code, name in enumerate(types.names if types else ()):
        if types and _is_steady(kinds == code):
            own = kinds == code
            yield WatchedGroup(f"type #{code + 1}", types.field, name, code, True, float(own.mean()), worst_fall(own))
    small = [
        column
        for column in plan.columns
        if column.role is Role.CATEGORY and column.required and not (column.inner or column.boolean)
        if 1 < len(column.values) <= _MOST_GROUP_VALUES
        if column.name not in (types and types.field, plan.recipe.key_field)
    ]
    for column in sorted(small, key=lambda column: len(column.values))[:_MOST_GROUP_FIELDS]:
        codes = values_of(plan.table, column)
        for code, value in enumerate(column.values):
            if _is_steady(codes == code):
                yield WatchedGroup(f"{column.name} #{code + 1}", column.name, value, code, False)


def _is_steady(mask: np.ndarray) -> bool:
    return mask.sum() >= _LEAST_IN_GROUP and all(part.any() for part in np.array_split(mask, _STEADY_PARTS))


def with_rates(
    profile: StreamProfile, plan: Plan, source: Source, histograms: Sequence[Histogram], checked: Reading
) -> StreamProfile:
    """With what needs the model's reading of all the plan's records: the identity, nulls and daily mixes."""
    times = plan.timeline.times
    mixes = {}
    for column, histogram, buckets in zip(plan.columns, histograms, checked.buckets):
        if times is not None and (own := learn_mixes(histogram, buckets, times, profile.lateness is not None)):
            mixes[column.name] = own
    nulls = sorted(_nulls(plan, checked), key=lambda one: one.record_type)[:_MOST_NULL_TESTS]
    identity = _identity(plan, source, checked.row_hashes)
    return msgspec.structs.replace(profile, identity=identity, nulls=tuple(nulls), mixes=mixes)


def _nulls(plan: Plan, checked: Reading) -> Iterator[UsualNulls]:
    places = {column.name: at for at, column in enumerate(plan.columns)}
    for part in plan.parts:
        kind = ALL_TYPES if part.record_type is None else part.record_type
        own = np.ones(len(checked.kinds), bool) if kind == ALL_TYPES else checked.kinds == kind
        for column in (column for column in part.columns if not (column.required or column.borrowed)):
            buckets = checked.buckets[places[column.name]]
            among = own & (buckets != UNCOUNTED)
            if among.sum() >= _LEAST_WITH_NULLS:
                share = share_by_stretch(buckets == NULL_BUCKET, among)
                if share.high <= _MOST_NULLS:
                    yield UsualNulls(column.name, kind, share)


def _identity(plan: Plan, source: Source, row_hashes: np.ndarray) -> Identity | None:
    """Only a stream has retries. The rows of a table in no order may be drawn twice, as in a sample."""
    if source.snapshot_share > _MOSTLY_SNAPSHOT:
        return None
    columns = {column.name: column for column in plan.columns}
    streamed = plan.timeline.times is not None or plan.recipe.key_field
    time = plan.recipe.time_field
    if plan.timeline.produced is not None:
        time = time or next((one.name for one in plan.columns if one.role is Role.TIME and not one.inner), None)
    for identity in candidates(plan.columns, plan.recipe.key_field, time, source.change_share > 0):
        of_stream = streamed or _is_a_streams_id(plan.table, columns[identity.column])
        if of_stream and never_repeats(
            fingerprints_of(identity, columns, plan.table, row_hashes), identity.column != time
        ):
            return identity
    return None


def _is_a_streams_id(table: pa.Table, column: Column) -> bool:
    """A UUID, or one that rises with the rows."""
    if column.shape and column.shape.shortest >= _UUID_LENGTH:
        return True
    array = cells.plain(table[column.name]).drop_null()
    ids = array.to_numpy(zero_copy_only=False)
    return bool(np.mean(ids[1:] > ids[:-1]) >= _RISING)


def with_flag_rates(profile: StreamProfile, plan: Plan, history: History, held_out: Reading) -> StreamProfile:
    """With how often held-out records are flagged, by column and by type. Training's stray errors will go on too."""
    rows = len(held_out.kinds)
    counts = Counter(name for own in held_out.findings.values() for name in {one.column for one in own})
    by_column = {name: count / rows for name, count in counts.items()}
    for stray in history.strays:
        by_column[stray.column] = by_column.get(stray.column, 0) + stray.records / plan.table.num_rows
    stray_share = sum(stray.records for stray in history.strays) / plan.table.num_rows
    flagged = held_out.kinds[[*held_out.findings]]
    by_type = []
    for kind in range(len(plan.types.names) if plan.types else 0):
        size = int(np.count_nonzero(held_out.kinds == kind))
        # A type with few held-out records leans to the rate that it was calibrated for.
        ratio = (np.count_nonzero(flagged == kind) + 1) / (size + 1 / plan.recipe.false_flag_rate)
        by_type.append((size / rows, min(float(ratio) + stray_share, _MOST_NULLS)))
    return msgspec.structs.replace(profile, flagged_by_column=by_column, flagged_by_type=tuple(by_type))
