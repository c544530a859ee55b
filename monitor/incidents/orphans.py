"""Resolve the incidents that fired and that nobody tracks any more, as after a trial or a lost state topic."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from dqwatch.monitor.incidents.events import AlertEvent, timestamp

# Set by hand: longer than a group takes to move its incidents after a crash, and several times as long as between its
# reports.
ORPHAN_SECONDS = 60.0


class Orphans:
    """The incidents that are firing on the alerts topic, and when some group last said that it tracks each.

    Times are those at which this instance heard of something, so no other machine's clock matters.
    """

    def __init__(self, stream: str) -> None:
        self._stream = stream
        self._firing: dict[str, AlertEvent] = {}
        self._tracked_at: dict[str, float] = {}

    def see(self, event: AlertEvent, now: float) -> None:
        """Take the next event of the alerts topic."""
        if event.topic == self._stream and event.status == "firing":
            self._firing[event.incident] = event
            self._tracked_at[event.incident] = now
        elif self._firing.pop(event.incident, None):
            del self._tracked_at[event.incident]

    def tracked(self, incidents: Iterable[str], now: float) -> None:
        """Note that some group has the incidents of these ids open."""
        self._tracked_at |= {incident: now for incident in incidents if incident in self._firing}

    def resolve(self, own: Collection[str], now: float) -> list[AlertEvent]:
        """A resolved event for each incident that is untracked for `ORPHAN_SECONDS`. `own` are this group's ids."""
        self.tracked(own, now)
        due = [self._firing[incident] for incident, at in self._tracked_at.items() if now - at >= ORPHAN_SECONDS]
        events = [replace(event, status="resolved", error_ratio=0.0, time=timestamp(now)) for event in due]
        for event in events:
            self.see(event, now)
        return events
