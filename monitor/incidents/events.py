"""Incidents and their events. alert.schema.json describes an event to its readers."""

from typing import Literal

import msgspec

from dqwatch.monitor.windows import Source

Kind = Literal["errors", "drift", "schema"]
MOST_EXAMPLES = 5


class Incident(msgspec.Struct):
    type: Kind
    columns: list[str]
    reasons: dict[str, int]  # records for each reason, the most first
    cause: str
    error_ratio: float
    examples: list[Source]
    started_at: float
    last_seen_at: float
    id: str = ""
    # Since it was last clearly going on
    calm_rows: int = 0
    calm_flagged: int = 0
    # Records flagged in other columns by the same fault, for each one flagged in its own
    spillover: float = 0.0


class Event(msgspec.Struct):
    version: int
    type: Kind
    status: Literal["firing", "resolved"]
    incident: str
    topic: str
    columns: list[str]
    reasons: list[str]
    cause: str
    error_ratio: float
    examples: list[Source]
    started_at: str
    time: str
