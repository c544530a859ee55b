"""Find the stretches of a table in which no incident is open."""

import numpy as np
import pyarrow as pa

from dqwatch.models.data.repairs import RepairMode, RepairPolicy
from dqwatch.models.model import TrainedModel
from dqwatch.models.profiling.histograms import STRETCH
from dqwatch.monitor.core.verdicts import judge
from dqwatch.monitor.core.windows import RecordAddress, Windower
from dqwatch.monitor.formats.batch import Batch
from dqwatch.monitor.incidents.drift import DRIFTED_STRETCHES
from dqwatch.monitor.incidents.tracker import Tracker

_WINDOW, _ROWS_AT_ONCE = 100, 20_000


def incident_free_rows(model: TrainedModel, table: pa.Table) -> tuple[np.ndarray, list[str]]:
    """A mask, and the causes of the incidents. An incident begins with its first evidence, not with its event."""
    windows, closed = Windower(model, _WINDOW), []
    for start in range(0, table.num_rows, _ROWS_AT_ONCE):
        verdicts = judge(model, Batch(table.slice(start, _ROWS_AT_ONCE)), RepairPolicy(RepairMode.NONE))
        closed += windows.add(verdicts, lambda at: RecordAddress(0, at), 0)
    tracker, calm, causes, end = Tracker.of(model, ""), np.ones(table.num_rows, bool), [], 0
    for window in closed + windows.close(0):
        start, end, suspected = end, end + window.rows, tracker.state.cusum.rows
        for event in tracker.fire(window):
            lead = (DRIFTED_STRETCHES + 1) * STRETCH if event.type == "drift" else suspected + _WINDOW
            calm[max(start - lead, 0) : start] = False
            causes.append(event.cause)
        calm[start:end] = not tracker.open
        tracker.resolve(0)
    return calm, causes
