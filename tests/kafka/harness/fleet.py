"""A fleet of electricity meters that report every two minutes, in simulated time, and the faults that it can have."""

import json
import uuid
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from heapq import heappop, heappush
from itertools import count, takewhile
from random import Random

import msgspec
import numpy as np

from dqwatch.models.stream.volume_history import learn_volume
from tests.helpers import encode, table_of, train

MINUTE, HOUR, WEEK = 60, 3600, 604_800
DEVICES, INTERVAL = 24, 2 * MINUTE
RECORDS_AN_HOUR = DEVICES * HOUR // INTERVAL
TRAINED_UNTIL = datetime(2025, 3, 4, tzinfo=UTC).timestamp()
KEEPS_OLD_RECORDS = {"retention.ms": "-1"}
SITES = ("Lisbon", "Rotterdam", "Hamburg")
STUCK_DEVICE, QUIET_DEVICE = 7, 10
MOST_TOTAL = 120
DELAY = HOUR  # of a late record
LIVE_START_ERROR = 15 * MINUTE
# In a backlog, one window holds hours of one partition, and a fault's first few records there may pass for noise.
BACKLOG_START_ERROR = 90 * MINUTE
# The columns and the reason that each fault's incident names
SIGNS = {
    "drop": ((), "volume_low"),
    "stuck": (("temperature",), "stuck"),
    "quiet": (("device",), "volume_low"),
    "duplicates": (("event_id",), "duplicate"),
    "late": ((), "late"),
    "scaled": (("total",), "scale"),
    "mistyped": (("site",), "typo"),
}


@dataclass(frozen=True)
class Fault:
    kind: str
    hour: float  # after training
    hours: float = 2

    @property
    def start(self):
        return TRAINED_UNTIL + self.hour * HOUR

    def covers(self, time):
        """Late records are on their way before the fault can be seen."""
        time += DELAY * (self.kind == "late")
        return self.start <= time < self.start + self.hours * HOUR


def _readings(start, random):
    meters = [10_000.0 + 1000 * device for device in range(DEVICES)]
    for turn in count():
        for device in range(DEVICES):
            time = start + (turn + (device + random.random()) / DEVICES) * INTERVAL
            heating, lighting = round(random.uniform(20, 90), 2), round(random.uniform(5, 30), 2)
            meters[device] += (heating + lighting) / 100
            record = {
                "event_id": str(uuid.UUID(int=random.getrandbits(128), version=4)),
                "device": f"meter-{device:03}",
                "at": datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
                "site": SITES[device % len(SITES)],
                "temperature": round(random.gauss(20, 2), 2),
                "heating": heating,
                "lighting": lighting,
                "total": round(heating + lighting, 2),
                "meter": round(meters[device], 2),
            }
            yield time, device, record


def _deliveries(time, device, record, kinds, random):
    """When each copy of the record is sent, under faults of these kinds."""
    chance = random.random()
    if ("drop" in kinds and chance < 0.9) or ("quiet" in kinds and device == QUIET_DEVICE):
        return []
    if "stuck" in kinds and device == STUCK_DEVICE:
        record["temperature"] = 20.5
    if "scaled" in kinds and chance < 0.25:
        record["total"] = round(100 * record["total"])
    if "mistyped" in kinds and chance < 0.25:
        record["site"] = record["site"][:3] + record["site"][4:]
    if "duplicates" in kinds and chance < 0.25:
        return [time, time + random.uniform(1, 10 * MINUTE)]
    return [time + DELAY * ("late" in kinds and chance < 0.25)]


def _in_sending_order(start, faults):
    random, waiting = Random(start), []
    for time, device, record in _readings(start, random):
        kinds = {fault.kind for fault in faults if fault.covers(time)}
        for sent_at in _deliveries(time, device, record, kinds, random):
            heappush(waiting, (sent_at, device, encode(record)))
        while waiting and waiting[0][0] <= time:
            yield heappop(waiting)


def endless_fleet(faults=(), partitions=1, start=TRAINED_UNTIL):
    """Keyed messages in the order they are sent, each with its number in the header `n`."""
    for number, (time, device, body) in enumerate(_in_sending_order(start, faults)):
        yield {
            "value": body,
            "key": b"meter-%03d" % device,
            "partition": device % partitions,
            "timestamp": int(1000 * time),
            "headers": {"n": b"%d" % number},
        }


def fleet(hours, faults=(), partitions=1, start=TRAINED_UNTIL):
    end = 1000 * (start + hours * HOUR)
    return [*takewhile(lambda message: message["timestamp"] < end, endless_fleet(faults, partitions, start))]


def history(hours, partitions=1):
    return fleet(hours, partitions=partitions, start=TRAINED_UNTIL - hours * HOUR)


def train_on_history():
    """It knows a week's volume, so that a fall is no closed hour. The rest is of four hours, to train quickly."""
    records = (json.loads(message["value"]) for message in history(4))
    model = train(table_of(records), key_field="device", time_field="at")
    rows = np.arange(WEEK // HOUR * RECORDS_AN_HOUR)
    times = TRAINED_UNTIL - WEEK + rows * INTERVAL / DEVICES
    sites = {group.name: rows % len(SITES) == SITES.index(group.value) for group in model.stream.groups}
    return replace(model, stream=msgspec.structs.replace(model.stream, volume=learn_volume(times, rows, sites)))


def number_of(message):
    return int(dict(message.headers())["n"])


def findings_of(message):
    return json.loads(dict(message.headers()).get("dq-findings", "[]"))


@dataclass
class Story:
    """All the events of one incident."""

    sign: tuple  # as in `SIGNS`
    start: float
    statuses: list


def stories_of(events):
    """In the order of their starts."""
    found = {}
    for event in events:
        sign, start = (tuple(event["columns"]), *event["reasons"]), datetime.fromisoformat(event["started_at"])
        found.setdefault(event["incident"], Story(sign, start.timestamp(), [])).statuses.append(event["status"])
    return sorted(found.values(), key=lambda story: story.start)


def assert_each_fired_and_resolved_once(events, faults, within=LIVE_START_ERROR):
    stories = stories_of(events)
    wanted = [(SIGNS[fault.kind], ["firing", "resolved"]) for fault in faults]
    assert [(story.sign, story.statuses) for story in stories] == wanted, "\n".join(map(str, stories))
    errors = {fault: round(story.start - fault.start) for story, fault in zip(stories, faults)}
    assert all(abs(seconds) <= within for seconds in errors.values()), errors
