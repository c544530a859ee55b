"""What an output topic needs in order to keep all that the source holds. No I/O."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

SIZE_LIMIT = "max.message.bytes"
REPLICAS = "replication.factor"
_POLICY = "cleanup.policy"
_TIME_TYPE = "message.timestamp.type"
_TIERED = "remote.storage.enable"
_IN_SYNC = "min.insync.replicas"
_RETENTION = ("retention.ms", "retention.bytes")
_COMPACTION = ("delete.retention.ms", "min.compaction.lag.ms")
_LATEST_TIME = "message.timestamp.after.max.ms"
_OLDEST_TIME = ("message.timestamp.before.max.ms", "message.timestamp.difference.max.ms")  # since and until Kafka 3.6
_NO_LIMIT = 2**63 - 1
# Window counts stay long enough to be read, and then only the latest of each key. Both times are set by hand: longer
# ones allow a longer change of leader, and give a new leader more to read.
_STATE = {_POLICY: "compact", "min.compaction.lag.ms": "1800000", "segment.ms": "600000"}
# What is remembered of keys is read at each rebalance, so it is compacted soon. Set by hand.
_KEYS = {
    _POLICY: "compact",
    "segment.bytes": str(32 * 2**20),
    "segment.ms": "600000",
    "min.cleanable.dirty.ratio": "0.2",
}
# Services that fix the other settings, as MSK Serverless does, let users choose these.
_COMMONLY_SETTABLE = (_POLICY, SIZE_LIMIT, _TIME_TYPE, *_RETENTION)

TopicConfig = dict[str, str]


@dataclass(frozen=True)
class TopicDescription:
    """A topic as the broker describes it. A setting that the broker does not have is not compared."""

    partitions: int
    replicas: int
    settings: Mapping[str, str]

    def has_policy(self, policy: str) -> bool:
        """Whether `cleanup.policy` includes this one. Where it is not given, it is Kafka's default, `delete`."""
        return policy in self.settings.get(_POLICY, "delete")

    def limit(self, name: str) -> float:
        """A numeric setting's value. Infinite where nothing is ever deleted or refused by it."""
        number = int(self.settings.get(name, -1))
        unused = name in _RETENTION and not self.has_policy("delete")
        return math.inf if unused or number < 0 or number == _NO_LIMIT else number


class Shortfall(NamedTuple):
    """A setting in which an output is weaker than it needs to be, and the harm that could come of it."""

    setting: str
    found: str
    needed: str
    harm: str


def for_records(source: TopicDescription) -> TopicConfig:
    """The settings to create the repaired and quarantine topics with, which are mostly the source's.

    Records keep their own timestamps, which may be older than the broker takes by default.
    """
    tiering = (_TIERED, "local.retention.ms", "local.retention.bytes") if source.settings.get(_TIERED) == "true" else ()
    inherited = (_POLICY, *_RETENTION, *_COMPACTION, SIZE_LIMIT, _LATEST_TIME, _IN_SYNC, *tiering)
    own = {_TIME_TYPE: "CreateTime", **dict.fromkeys(_OLDEST_TIME, str(_NO_LIMIT))}
    wanted = {name: source.settings.get(name, "") for name in inherited} | own
    return {name: value for name, value in wanted.items() if name in source.settings}


def for_alerts(source: TopicDescription) -> TopicConfig:
    """The settings to create the alerts topic with: only the source's `min.insync.replicas`."""
    return {name: source.settings[name] for name in (_IN_SYNC,) if name in source.settings}


def for_state(source: TopicDescription) -> TopicConfig:
    """The settings to create the state topic with: those of the alerts topic, and compaction."""
    return for_alerts(source) | _STATE


def for_keys(source: TopicDescription) -> TopicConfig:
    """The settings to create the keys topic with."""
    return for_alerts(source) | _KEYS


def commonly_settable(settings: TopicConfig) -> TopicConfig:
    """Those of the settings that hosted services, too, let users choose."""
    return {name: value for name, value in settings.items() if name in _COMMONLY_SETTABLE}


def alerts_shortfalls(output: TopicDescription, source: TopicDescription) -> Iterator[Shortfall]:
    """Where an output is replicated less than the source, which is all that is asked of the alerts topic."""
    harm = "the loss of a broker could lose what the source survives"
    if output.replicas < source.replicas:
        yield Shortfall(REPLICAS, str(output.replicas), str(source.replicas), harm)
    yield from _below(output, source, _IN_SYNC, harm)


def state_shortfalls(output: TopicDescription, source: TopicDescription) -> Iterator[Shortfall]:
    """Where the state or keys topic is replicated less than the source, or deletes by age or size."""
    yield from alerts_shortfalls(output, source)
    if _POLICY in output.settings and any(output.limit(name) < math.inf for name in _RETENTION):
        yield Shortfall(
            _POLICY, output.settings[_POLICY], "compact", "open incidents and what is known of keys would be deleted"
        )


def record_shortfalls(output: TopicDescription, source: TopicDescription) -> Iterator[Shortfall]:
    """Where a repaired or quarantine topic could lose, refuse or change a record that the source holds."""
    yield from alerts_shortfalls(output, source)
    for name in _RETENTION:
        yield from _below(output, source, name, "it would delete records that the source still holds")
    if output.has_policy("compact") and not source.has_policy("compact"):
        yield Shortfall(_POLICY, output.settings[_POLICY], "delete", "it would keep only each key's last record")
    elif output.has_policy("compact"):
        for name in _COMPACTION:
            yield from _below(output, source, name, "it would compact records away sooner than the source")
    yield from _below(output, source, SIZE_LIMIT, "it would refuse the source's largest records")
    if source.settings.get(_TIERED) == "true" != output.settings.get(_TIERED):
        yield Shortfall(_TIERED, "false", "true", "the brokers' own disks would have to hold the whole history")
    yield from _timestamp_shortfalls(output, source)


def _timestamp_shortfalls(output: TopicDescription, source: TopicDescription) -> Iterator[Shortfall]:
    if output.settings.get(_TIME_TYPE) == "LogAppendTime":  # then it refuses no timestamp
        if source.settings.get(_TIME_TYPE) != "LogAppendTime":
            yield Shortfall(_TIME_TYPE, "LogAppendTime", "CreateTime", "it would overwrite the records' timestamps")
        return
    yield from _below(output, source, _LATEST_TIME, "it would refuse timestamps that the source took")
    name = next((name for name in _OLDEST_TIME if name in output.settings), None)
    if name and output.limit(name) < source.limit("retention.ms") + source.limit(name):
        yield Shortfall(name, output.settings[name], str(_NO_LIMIT), "it would refuse the source's oldest records")


def _below(output: TopicDescription, source: TopicDescription, name: str, harm: str) -> Iterator[Shortfall]:
    if name in output.settings and name in source.settings and output.limit(name) < source.limit(name):
        unlimited = name in _RETENTION and source.limit(name) == math.inf
        yield Shortfall(name, output.settings[name], "-1" if unlimited else source.settings[name], harm)
