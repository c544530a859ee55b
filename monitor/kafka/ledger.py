"""Incidents for a whole consumer group, through the state topic.

Every instance writes its closed windows there. The one that holds partition 0 of the source leads: it reads them,
tracks the incidents, and writes the tracker's state in the same transaction as any event.
"""

import uuid

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from dqwatch.models.model import Model
from dqwatch.monitor.incidents.events import Event, Gap
from dqwatch.monitor.incidents.tracker import State, Tracker
from dqwatch.monitor.kafka.cluster import Cluster
from dqwatch.monitor.windows import Window

_SNAPSHOT_SECONDS = 10


class _Counts(msgspec.Struct, tag="window.1"):
    window: Window


class _Skipped(msgspec.Struct, tag="gap.1"):
    gap: Gap


class _Snapshot(msgspec.Struct, tag="state.1"):
    state: State
    next_offset: int  # of the first window that the state does not include


class _Marker(msgspec.Struct, tag="marker.1"):
    """Once a new leader reads its own marker, it has read all that earlier leaders committed."""

    leader: str


decode_entry = msgspec.json.Decoder(_Counts | _Skipped | _Snapshot | _Marker).decode

Entry = tuple[bytes, bytes]  # key and value


def window_entry(group: str, partition: int, window: Window) -> Entry:
    return f"{group}/window/{partition}".encode(), msgspec.json.encode(_Counts(window))


def gap_entry(group: str, gap: Gap) -> Entry:
    return f"{group}/gap/{gap.start.partition}".encode(), msgspec.json.encode(_Skipped(gap))


class Leader:
    def __init__(self, cluster: Cluster, topic: str, group: str, tracker: Tracker) -> None:
        self.group, self.tracker = group, tracker
        self._marker, self._announced, self._caught_up = _Marker(uuid.uuid4().hex), False, False
        self._unread: list[tuple[int, _Counts | _Skipped]] = []
        self._next_offset, self._saved_offset, self._saved_at = 0, 0, 0.0
        fixed = {"group.id": group, "enable.auto.commit": False, "isolation.level": "read_committed"}
        fixed |= {"auto.offset.reset": "earliest"}
        defaults = {"fetch.wait.max.ms": 100, "fetch.queue.backoff.ms": 10, "queued.max.messages.kbytes": 8 * 1024}
        self._consumer = cluster.client(Consumer, defaults, fixed)
        self._consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])

    def close(self) -> None:
        self._consumer.close()

    def advance(self, model: Model, now: float) -> tuple[list[Event], list[Entry]]:
        """The events and state entries to publish. If that fails, this leader is to be dropped."""
        if not self._announced:
            self._announced = True
            return [], [(f"{self.group}/marker".encode(), msgspec.json.encode(self._marker))]
        self._read()
        if not self._caught_up:
            return [], []
        tracker, events = self.tracker, []
        tracker.use(model)
        for offset, entry in self._unread:
            events += tracker.observe(entry.window) if isinstance(entry, _Counts) else tracker.lose(entry.gap, now)
            self._next_offset = offset + 1
        self._unread = []
        events += tracker.tick(now)
        # Windows that led to no event can be read again to the same effect, so they need no snapshot at once.
        if not events and (self._next_offset == self._saved_offset or now - self._saved_at < _SNAPSHOT_SECONDS):
            return [], []
        self._saved_offset, self._saved_at = self._next_offset, now
        snapshot = _Snapshot(self.tracker.state, self._next_offset)
        return events, [(f"{self.group}/state".encode(), msgspec.json.encode(snapshot))]

    def _read(self) -> None:
        for message in self._consumer.consume(10_000, 0):
            value, offset = message.value(), message.offset()
            if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            if error or not value or not (message.key() or b"").startswith(f"{self.group}/".encode()):
                continue
            assert offset is not None
            entry = decode_entry(value)
            if isinstance(entry, _Counts | _Skipped):
                self._unread.append((offset, entry))
            elif isinstance(entry, _Snapshot) and not self._caught_up:
                self.tracker.state, self._next_offset = entry.state, entry.next_offset
                self._unread = [unread for unread in self._unread if unread[0] >= entry.next_offset]
            elif entry == self._marker:
                self._caught_up = True
