"""What a subscriber to the demo's topics and metrics sees."""

import json
from collections import deque
from http.client import HTTPConnection
from urllib.parse import urlsplit

from confluent_kafka import Message
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Group
from rich.panel import Panel
from rich.text import Text

_BARS = "▁▂▃▄▅▆▇█"
# Set by hand, to fit a small terminal and make the demo's incident stand out.
_SHOWN_WINDOWS = 50
_SHOWN_REPAIRS = 5
_SHOWN_EVENTS = 4
_BAR_STEPS = 16  # in an error ratio of 1
_RED_RATIO = 0.05
_SCRAPE_SECONDS = 10  # set by hand, with room for a busy machine


class View:
    """The demo's live panels, which Rich draws: error ratios, the latest repairs and alerts."""

    def __init__(self, metrics_address: str) -> None:
        self.address = metrics_address
        self.records: dict[str, int] = {}
        self.ratios: deque[float] = deque(maxlen=_SHOWN_WINDOWS)
        self.repairs: deque[str] = deque(maxlen=_SHOWN_REPAIRS)
        self.events: deque[dict[str, str]] = deque(maxlen=_SHOWN_EVENTS)
        self.resolved = 0
        self._windows = 0.0

    def scrape(self) -> None:
        """Read /metrics for the counts of records, and add a bar if a window has closed since the last time."""
        connection = HTTPConnection(urlsplit(self.address).netloc, timeout=_SCRAPE_SECONDS)
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
        connection.close()
        samples = [sample for family in families for sample in family.samples]
        values = {sample.name: sample.value for sample in samples}
        self.records = {s.labels["status"]: int(s.value) for s in samples if s.name == "dqwatch_records_total"}
        if values["dqwatch_windows_total"] > self._windows:
            self._windows = values["dqwatch_windows_total"]
            self.ratios.append(values["dqwatch_window_error_ratio"])

    def see_record(self, message: Message) -> None:
        """List the repairs that the headers of a message on the repaired topic tell of."""
        findings = json.loads(dict(message.headers() or ()).get("dq-findings") or "[]")
        for finding in (finding for finding in findings if finding["applied"]):
            change = f"{finding['column']} {finding['observed']} → {finding['suggested']}"
            self.repairs.append(f"{(message.key() or b'').decode()}  {change}  ({finding['reason']})")

    def see_event(self, message: Message) -> None:
        """List a message of the alerts topic, and count it if it resolves an incident."""
        self.events.append(json.loads(message.value() or b""))
        self.resolved += self.events[-1]["status"] == "resolved"

    def __rich__(self) -> Group:
        chart = Text()
        for ratio in list(self.ratios):
            chart.append(_BARS[min(int(ratio * _BAR_STEPS), len(_BARS) - 1)], "red" if ratio > _RED_RATIO else "green")
        chart.append(f"  {self.ratios[-1]:.1%}" if self.ratios else "waiting for the first window", "bold")
        counts = "   ".join(f"{self.records.get(status, 0):,} {status}" for status in ("clean", "repaired", "flagged"))
        alerts = [
            Text(f"FIRING    {event['incident']}  {event['cause']}", "bold red")
            if event["status"] == "firing"
            else Text(f"RESOLVED  {event['incident']}", "bold green")
            for event in list(self.events)
        ]
        return Group(
            Panel(Group(chart, Text(counts)), title=f"Error ratio by window, from {self.address}/metrics"),
            Panel(Text("\n".join(self.repairs) or "none yet"), title="Latest repairs, from orders.repaired"),
            Panel(Group(*alerts) if alerts else Text("none yet"), title="Alerts, from orders.alerts"),
        )
