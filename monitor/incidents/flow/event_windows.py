"""Windows of event time over the whole stream, tumbling or sliding, each with the volume that was expected."""

import math

import msgspec

from dqwatch.models.stream.clock import MINUTE
from dqwatch.monitor.settings import Settings

_LEAST_LENGTH = 5 * MINUTE  # by default; set by hand


class EventWindow(msgspec.Struct):
    """The records of all partitions whose event time is from `start` up to `end`, but for those that came late."""

    start: float
    end: float
    records: int = 0
    flagged: int = 0
    expected: float | None = 0.0  # None while nothing is known of that time
    incident: bool = False  # of volume, at some time in it


def add_tick(panes: list[EventWindow], tick: EventWindow, settings: Settings) -> EventWindow | None:
    """Add the next tick to the `panes`, which are each one slide long. Gives the window that it completes, if any."""
    length = MINUTE * (settings.event_window or 0) or max(_LEAST_LENGTH, tick.end - tick.start)
    slide = MINUTE * (settings.event_slide or 0) or length
    if panes and panes[-1].end != tick.start:
        panes.clear()
    if tick.start % slide == 0:
        panes.append(tick)
    elif panes:
        panes[-1] = merged([panes[-1], tick])
    del panes[: -math.ceil(length / slide)]
    return merged(panes) if panes and tick.end - panes[0].start == length else None


def merged(windows: list[EventWindow]) -> EventWindow:
    """One for the time from the first to the last."""
    expected = [one.expected for one in windows if one.expected is not None]
    return EventWindow(
        windows[0].start,
        windows[-1].end,
        sum(one.records for one in windows),
        sum(one.flagged for one in windows),
        sum(expected) if len(expected) == len(windows) else None,
        any(one.incident for one in windows),
    )
