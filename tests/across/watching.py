"""Take tables through the core as `check` does, with the tracker's state stored and loaded after each."""

from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

import msgspec
import pytest

from dqwatch.models import training
from dqwatch.models.learning import cleaning, fitting
from dqwatch.models.policy import SAFE_REPAIRS
from dqwatch.models.recipe import Recipe
from dqwatch.monitor.core.verdicts import judge
from dqwatch.monitor.formats.batch import Batch
from dqwatch.monitor.incidents.state import TrackerState
from dqwatch.monitor.offline.summary import Summary
from dqwatch.monitor.settings import FOR_FILES


@contextmanager
def without_networks():
    """Training then gives rules alone, which is quick, where only the checks across records matter."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (training, fitting, cleaning):
            patch.setattr(module, "has_networks", lambda plan, part: False)
        yield


def train_rules(table, *more, **recipe):
    with without_networks():
        return training.train(training.draft(table, Recipe(**recipe), None, *more))


class Watched:
    def __init__(self, model, tables, **settings):
        self.events, self.findings, self.event_windows = [], [], []
        self.summary = summary = Summary(
            model,
            replace(FOR_FILES, **settings),
            announce=lambda event, row: self.events.append(event),
            log_event_window=self.event_windows.append,
        )
        for table in tables:
            batch = table if isinstance(table, Batch) else Batch(table)
            self.findings += summary.add(summary.recall(judge(model, batch, SAFE_REPAIRS)))
            summary.tracker.state = msgspec.json.decode(msgspec.json.encode(summary.tracker.state), type=TrackerState)
        summary.finish()

    @property
    def fired(self):
        return [event for event in self.events if event.status == "firing"]

    def only_incident(self):
        """The firing event of the one incident, which must have resolved."""
        assert [event.status for event in self.events] == ["firing", "resolved"], [one.cause for one in self.events]
        return self.events[0]

    def rows_with(self, reason):
        return [finding.row for finding in self.findings if finding.reason == reason]


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()
