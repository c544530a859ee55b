"""How a stream is watched, whichever way its records arrive."""

from dataclasses import dataclass

from dqwatch.models.data.repairs import SAFE_REPAIRS, RepairPolicy


@dataclass(frozen=True)
class Settings:
    repair: RepairPolicy = SAFE_REPAIRS
    quarantine_flagged: bool = False
    segment: str | None = None  # a field whose values split the ratios
    window_size: int = 1000
    window_seconds: float = 10.0
    resolve_seconds: float = 5.0
    silence_seconds: float = 3600.0  # 0 for never
