"""Prometheus metrics. Labels come from the model and from fixed lists, never from records."""

import collections
from collections.abc import Sequence
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, disable_created_metrics

from dqwatch.monitor.incidents.events import Incident, Kind
from dqwatch.monitor.relay import Relayed
from dqwatch.monitor.verdicts import Status
from dqwatch.monitor.windows import Window


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        cell = ["column", "reason"]
        self._records = Counter("dqwatch_records", "Committed records, by status.", ["status"], registry=registry)
        self._findings = Counter("dqwatch_findings", "Wrong cells found.", cell, registry=registry)
        self._repairs = Counter("dqwatch_repairs", "Cells repaired.", cell, registry=registry)
        self._windows = Counter("dqwatch_windows", "Windows closed.", registry=registry)
        self._ratio = Gauge(
            "dqwatch_window_error_ratio",
            "Flagged, repaired and unreadable records over all but tombstones, in the latest window.",
            registry=registry,
        )
        self._open = Gauge("dqwatch_incidents_open", "Open incidents, by type.", ["type"], registry=registry)
        self._last_record = Gauge(
            "dqwatch_last_record_timestamp_seconds", "When a record was last committed.", registry=registry
        )
        for status in Status:
            self._records.labels(status)
        self.show_incidents([])

    def count_records(self, relayed: Relayed, now: float) -> None:
        for status, count in relayed.counts().items():
            self._records.labels(status).inc(count)
        found = [finding for findings in relayed.verdicts.findings.values() for finding in findings]
        for counter, findings in ((self._findings, found), (self._repairs, [f for f in found if f.applied])):
            for labels, count in collections.Counter((f.column, f.reason) for f in findings).items():
                counter.labels(*labels).inc(count)
        self._last_record.set(now)

    def count_windows(self, windows: Sequence[Window]) -> None:
        self._windows.inc(len(windows))
        if windows:
            self._ratio.set(windows[-1].error_ratio)

    def show_incidents(self, incidents: Sequence[Incident]) -> None:
        for kind in get_args(Kind):
            self._open.labels(kind).set(sum(incident.type == kind for incident in incidents))
