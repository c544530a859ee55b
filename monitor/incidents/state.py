"""All that a tracker must remember, as the state topic keeps it."""

from collections.abc import Container

import msgspec

from dqwatch.monitor.incidents.cusum import Cusum
from dqwatch.monitor.incidents.drift import ColumnDrift
from dqwatch.monitor.incidents.events import Incident
from dqwatch.monitor.incidents.flow.keys import KeyState
from dqwatch.monitor.incidents.flow.volume import VolumeState
from dqwatch.monitor.incidents.rates import PartSums
from dqwatch.monitor.incidents.schema_changes import SchemaSightings


class TrackerState(msgspec.Struct):
    """The `name`s are those of state format 1, to which format 2 only adds."""

    rows: int = 0
    error_ratio: float = 0.0
    errors: list[Incident] = []  # of rates
    changes: list[Incident] = []  # of the schema
    drifts: list[Incident] = []
    cusum: Cusum = msgspec.field(default_factory=Cusum, name="suspicion")
    sightings: SchemaSightings = msgspec.field(default_factory=SchemaSightings)
    column_drifts: dict[str, ColumnDrift] = msgspec.field(default_factory=dict, name="wanders")
    model: str = ""  # whose buckets the column drifts count
    gaps: list[Incident] = []
    silences: list[Incident] = []
    heard_at: float = 0.0
    past: list[Incident] = []  # of rates, lately resolved
    newest: float = 0.0  # the latest event time of any window
    parts: PartSums = msgspec.field(default_factory=PartSums)
    volumes: list[Incident] = []
    volume: VolumeState = msgspec.field(default_factory=VolumeState)
    of_keys: list[Incident] = []
    keys: KeyState = msgspec.field(default_factory=KeyState)

    @property
    def open(self) -> list[Incident]:
        """The open incidents of every kind, those of errors first."""
        return [incident for known in self._lists for incident in known]

    @property
    def _lists(self) -> tuple[list[Incident], ...]:
        return self.errors, self.of_keys, self.volumes, self.drifts, self.changes, self.gaps, self.silences

    def forget(self, resolved: Container[str]) -> None:
        """Drop the incidents of these ids with no event, as they have had theirs."""
        for known in self._lists:
            known[:] = [incident for incident in known if incident.id not in resolved]
