"""Find the stretches of a table in which no incident is open."""

from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa

from dqwatch.models.model import TrainedModel
from dqwatch.models.policy import RepairMode, RepairPolicy
from dqwatch.models.profiling.histograms import STRETCH
from dqwatch.monitor.core.memory.stream_memory import StreamMemory
from dqwatch.monitor.core.origins import Origins
from dqwatch.monitor.core.verdicts import judge
from dqwatch.monitor.core.windower import Windower
from dqwatch.monitor.core.windows import Window
from dqwatch.monitor.formats.batch import Batch
from dqwatch.monitor.incidents.drift import DRIFTED_STRETCHES
from dqwatch.monitor.incidents.tracker import Tracker
from dqwatch.monitor.offline.sampling import Sample
from dqwatch.monitor.settings import Settings

_WINDOW_ROWS = 100  # set by hand: smaller windows cut an incident out more finely, and take longer
_ROWS_AT_ONCE = 20_000  # set by hand: large enough to be checked quickly, and a bound on the memory for findings


def incident_free_rows(model: TrainedModel, sample: Sample) -> tuple[np.ndarray, list[str]]:
    """A mask of the rows outside any incident, and each incident's description, as its event gives it.

    An incident begins with its first evidence, not with its event. Volume and keys are not judged, as a sample may have
    gaps, and training passes over a few bad days or keys by itself.
    """
    table = sample.table
    if model.stream:
        stream = msgspec.structs.replace(model.stream, volume=None, groups=(), keys=None, lateness=None)
        model = replace(model, stream=stream)
    free = np.ones(table.num_rows, bool)
    descriptions = []
    start = 0
    for observation in Tracker.of(model, "").feed(_windows(model, table)).observations:
        for event in (event for event in observation.events if event.status == "firing"):
            drifted = event.type == "drift"
            lead = (DRIFTED_STRETCHES + 1) * STRETCH if drifted else observation.suspected_rows + _WINDOW_ROWS
            free[max(start - lead, 0) : start] = False
            descriptions.append(event.cause)
        end = start + observation.window.rows
        free[start:end] = not observation.active
        start = end
    return free, descriptions


def _windows(model: TrainedModel, table: pa.Table) -> list[Window]:
    memory = StreamMemory(model, Settings.key_memory)
    windower = Windower(model, Settings(window_size=_WINDOW_ROWS), memory)
    closed = []
    for start in range(0, table.num_rows, _ROWS_AT_ONCE):
        verdicts = judge(model, Batch(table.slice(start, _ROWS_AT_ONCE)), RepairPolicy(RepairMode.NONE))
        origins = Origins.counted(start, len(verdicts.batch))
        for window in windower.add(memory.keep(memory.recall(verdicts, origins)), origins, 0):
            closed.append(msgspec.structs.replace(window, ticks={}, progress={}))
    return closed + windower.close(0)
