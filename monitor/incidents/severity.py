"""How urgent an incident is, and for one that may be no fault, how to say so."""

from dqwatch.models.data.findings import Reason
from dqwatch.monitor.incidents.events import Incident, Severity
from dqwatch.monitor.incidents.schema_changes import is_schema_change

# The records may all be right.
_WARNINGS = {"shifted", "all_null", "silence", "volume_high"}
_REFRESH = "If this is meant, run `dqwatch refresh MODEL --include-incidents` on records since it began."


def severity_of(incident: Incident) -> Severity:
    """An incident of drift names no record, and is never critical."""
    drifted = incident.reasons.keys() <= {*_WARNINGS, Reason.STUCK} and not incident.examples
    only_warnings = incident.reasons.keys() <= _WARNINGS
    return "warning" if incident.mild or drifted or is_schema_change(incident) or only_warnings else "critical"


def advice_on(incident: Incident) -> str | None:
    """A sentence for the event of a change that may be intended. It quotes no column, so that it is safe to paste."""
    if severity_of(incident) == "critical" or "silence" in incident.reasons:
        return None
    if next(iter(incident.reasons)) == Reason.NEW_VALUE:
        return "If the new values are right, run `dqwatch accept MODEL --value COLUMN=VALUE` for each."
    if incident.members and incident.members[0].startswith("key "):
        return None
    return _REFRESH
