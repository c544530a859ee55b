"""The open incidents of one stream. All that it must remember is in `State`."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Literal

import msgspec

from dqwatch.models.drift import Spread
from dqwatch.models.model import Model, Usual
from dqwatch.monitor.incidents import changes, errors
from dqwatch.monitor.incidents.changes import Sightings, Wander
from dqwatch.monitor.incidents.errors import Suspicion
from dqwatch.monitor.incidents.events import Event, Incident
from dqwatch.monitor.incidents.ratio_test import RatioTest
from dqwatch.monitor.windows import Window

_MOST_OPEN = 20  # of each kind
_BIASED_RATIO = 0.1  # with this many records flagged, the rest are no fair sample of any column


class State(msgspec.Struct):
    rows: int = 0
    error_ratio: float = 0.0
    errors: list[Incident] = []
    changes: list[Incident] = []
    drifts: list[Incident] = []
    suspicion: Suspicion = msgspec.field(default_factory=Suspicion)
    sightings: Sightings = msgspec.field(default_factory=Sightings)
    wanders: dict[str, Wander] = {}


class Tracker:
    def __init__(self, stream: str, usual: Usual, spreads: Mapping[str, Spread], hold_seconds: float = 0) -> None:
        """An incident stays open for `hold_seconds` after it was last seen, so that a fast topic does not flap."""
        self.stream, self.spreads, self.hold_seconds = stream, spreads, hold_seconds
        self.test, self.state = RatioTest(usual), State()

    @classmethod
    def of(cls, model: Model, stream: str, hold_seconds: float = 0) -> "Tracker":
        return cls(stream, model.usual, dict(zip(model.names, model.spreads)), hold_seconds)

    @property
    def open(self) -> list[Incident]:
        return [*self.state.errors, *self.state.drifts, *self.state.changes]

    def observe(self, window: Window) -> list[Event]:
        return self.fire(window) + self.resolve(window.closed_at)

    def fire(self, window: Window) -> list[Event]:
        state = self.state
        state.rows, state.error_ratio = state.rows + window.rows, window.error_ratio
        for incident in state.errors:
            errors.follow(incident, window, self.test)
        events = []
        while len(state.errors) < _MOST_OPEN:
            state.suspicion, fault = errors.weigh(state.suspicion, window, state.errors, state.rows, self.test)
            if fault is None:
                break
            events += self._open(fault, state.errors)
        state.sightings, change = changes.sight(state.sightings, window, state.changes)
        events += self._open(change, state.changes)
        if window.error_ratio < _BIASED_RATIO + self.test.usual.ratio:
            events += self._open(changes.wander(state.wanders, window, self.spreads, state.drifts), state.drifts)
        return events

    def _open(self, incident: Incident | None, known: list[Incident]) -> list[Event]:
        if incident is None or len(known) >= _MOST_OPEN:
            return []
        identity = f"{self.stream} {self.state.rows} {incident.started_at} {incident.type} {incident.columns}"
        incident.id = hashlib.sha256(identity.encode()).hexdigest()[:16]
        known.append(incident)
        return [self._event(incident, "firing", incident.error_ratio, incident.started_at)]

    def resolve(self, now: float) -> list[Event]:
        state, events = self.state, []
        for known in (state.errors, state.changes, state.drifts):
            for incident in [incident for incident in known if now - incident.last_seen_at >= self.hold_seconds]:
                calm = incident.calm_rows >= changes.CALM_ROWS
                if errors.is_over(incident, self.test) if known is state.errors else calm:
                    known.remove(incident)
                    events.append(self._event(incident, "resolved", state.error_ratio, now))
        return events

    def _event(self, incident: Incident, status: Literal["firing", "resolved"], ratio: float, now: float) -> Event:
        return Event(
            version=1,
            type=incident.type,
            status=status,
            incident=incident.id,
            topic=self.stream,
            columns=incident.columns,
            reasons=[*incident.reasons],
            cause=incident.cause,
            error_ratio=ratio,
            examples=incident.examples,
            started_at=_timestamp(incident.started_at),
            time=_timestamp(now),
        )


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
