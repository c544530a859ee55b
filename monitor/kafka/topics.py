"""Name the output topics, and make sure that they can take what the source holds."""

import time
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, ConfigResource, NewPartitions, NewTopic, ResourceType

from dqwatch.models.errors import InputError, OutsideError
from dqwatch.monitor.kafka.cluster import CONTACT_SECONDS, Cluster, error_of

_SIZE_LIMIT = "max.message.bytes"
_USUAL_SIZE_LIMIT = 1_048_588
_INHERITED = (
    "cleanup.policy",
    "retention.ms",
    "retention.bytes",
    "delete.retention.ms",
    "min.compaction.lag.ms",
    "message.timestamp.after.max.ms",
    _SIZE_LIMIT,
)
# Window counts stay long enough to be read, and then only the latest of each key.
_STATE_SETTINGS = {"cleanup.policy": "compact", "min.compaction.lag.ms": "1800000", "segment.ms": "600000"}
_REQUEST_SECONDS = 15


@dataclass(frozen=True)
class Topics:
    source: str
    repaired: str
    quarantine: str
    alerts: str
    state: str

    @classmethod
    def named_after(cls, source: str, **given: str | None) -> "Topics":
        names = {kind: given.get(kind) or f"{source}.{kind}" for kind in ("repaired", "quarantine", "alerts", "state")}
        if len({source, *names.values()}) < 5:
            raise InputError("the watched topic and each output topic need names of their own")
        return cls(source, **names)


@dataclass(frozen=True)
class Layout:
    partitions: int
    size_limit: int  # of a message, on the record topics


def prepare(cluster: Cluster, topics: Topics, writes_records: bool) -> Layout:
    admin = cluster.admin()
    partitions, metadata = cluster.partitions(admin, topics.source), cluster.metadata(admin, topics.source)
    # A broker without a controller, such as the embedded one, takes no requests to describe or create.
    managed = metadata.controller_id in metadata.brokers
    source = _settings(admin, topics.source) if managed else {}
    inherited = {name: source[name] for name in _INHERITED if name in source}
    records = [topics.repaired, topics.quarantine] if writes_records else []
    wanted = [NewTopic(name, partitions, config=inherited) for name in records]
    wanted += [NewTopic(topics.alerts, 1), NewTopic(topics.state, 1, config=_STATE_SETTINGS)]
    for topic in wanted:
        _ensure(cluster, admin, topic, managed)
    limits = [(_settings(admin, name) if managed else {}).get(_SIZE_LIMIT) for name in records]
    return Layout(partitions, min((int(limit or _USUAL_SIZE_LIMIT) for limit in limits), default=_USUAL_SIZE_LIMIT))


def _settings(admin: AdminClient, topic: str) -> dict[str, str]:
    """Empty where dqwatch may not look."""
    resource = ConfigResource(ResourceType.TOPIC, topic)
    try:
        entries = admin.describe_configs([resource], request_timeout=_REQUEST_SECONDS)[resource].result()
    except KafkaException as exception:
        if error_of(exception).code() != KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise
        return {}
    return {name: entry.value for name, entry in entries.items() if entry.value is not None}


def _ensure(cluster: Cluster, admin: AdminClient, wanted: NewTopic, managed: bool) -> None:
    name, needed = wanted.topic, wanted.num_partitions

    def count() -> int:
        return len(cluster.metadata(admin, name).topics[name].partitions)

    present = count()
    if present >= needed:
        return
    cause = "the broker gave it fewer"
    try:
        if not managed:
            cluster.client(Producer, {}, {}).list_topics(name, timeout=CONTACT_SECONDS)
        elif present:
            admin.create_partitions([NewPartitions(name, needed)], request_timeout=_REQUEST_SECONDS)[name].result()
        else:
            admin.create_topics([wanted], request_timeout=_REQUEST_SECONDS)[name].result()
    except KafkaException as exception:
        cause = error_of(exception).str()
        # Another instance may have just done the same.
        if error_of(exception).code() not in (KafkaError.TOPIC_ALREADY_EXISTS, KafkaError.INVALID_PARTITIONS):
            raise OutsideError(_advice(wanted, present, cause)) from exception
    deadline = time.monotonic() + CONTACT_SECONDS
    while count() < needed:
        if time.monotonic() > deadline:
            raise OutsideError(_advice(wanted, present, cause))
        time.sleep(0.05)


def _advice(wanted: NewTopic, present: int, cause: str) -> str:
    compacted = ", compacted" if wanted.config == _STATE_SETTINGS else ""
    return (
        f"cannot {'add partitions to' if present else 'create'} topic {wanted.topic!r} ({cause}): "
        f"have it set up with {wanted.num_partitions} partition(s){compacted}, and allow dqwatch to write to it"
    )
