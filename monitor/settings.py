"""How a stream is watched, whichever way its records arrive, and the numbers that the interfaces share."""

from dataclasses import dataclass

from dqwatch.models.policy import SAFE_REPAIRS, RepairPolicy

METRICS_PORT = 9474  # set by hand; the files in deploy/ name it too
# Set by hand: the least needs some 200,000 rows to train on, and the most flags half of the clean records.
LEAST_FALSE_FLAG_RATE = 1e-5
MOST_FALSE_FLAG_RATE = 0.5


@dataclass(frozen=True)
class Settings:
    """What to repair, and how windows and incidents are timed. The defaults are those of `dqwatch run`.

    Attributes:
        repair: Which repairs are written, for all columns and for single ones.
        quarantine_flagged: Whether records that are not wholly repaired go to quarantine, as they came.
        segment: A field whose values split the error ratio. They appear in metrics, events and logs.
        window_size: The records after which a window closes.
        window_seconds: The longest that a window stays open after its first record.
        resolve_seconds: The least time from when an incident was last seen until it resolves.
        silence_seconds: The time with no record that is an incident, or 0 for never.
    """

    repair: RepairPolicy = SAFE_REPAIRS
    quarantine_flagged: bool = False
    segment: str | None = None
    # Set by hand: smaller values alert and resolve sooner, and larger ones are steadier.
    window_size: int = 1000
    window_seconds: float = 10.0
    resolve_seconds: float = 5.0
    silence_seconds: float = 3600.0
