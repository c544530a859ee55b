"""Warn of a history that is too short or too one-sided to stand for the stream."""

from collections.abc import Iterator

import numpy as np

from dqwatch.models.history.faults import Timeline
from dqwatch.models.stream.clock import DAY, WEEK, spoken

# These are set by hand.
_FEW_RECORDS = 1000  # with fewer, a value that one record in a thousand has is more likely missed than seen twice
_SPAN_QUANTILES = (0.005, 0.995)  # so that a few wrong times do not stretch the span
_MOSTLY_SNAPSHOT = 0.95
_NEARLY = 0.9  # of a day or a week counts as a whole one


def coverage_warnings(timeline: Timeline, snapshot_share: float) -> Iterator[str]:
    """Sentences for the user. `snapshot_share` is that of change events which only read a table as it stood."""
    if snapshot_share >= _MOSTLY_SNAPSHOT:
        yield (
            "The records are a snapshot of a table, with hardly any changes. Rows that are new or in progress may look "
            "unlike them: refresh once the connector has streamed for a while."
        )
    if len(timeline.rows) < _FEW_RECORDS:
        yield f"With only {len(timeline.rows):,} records, rare right values will be flagged, and subtle errors missed."
    if timeline.times is not None and np.isfinite(timeline.times).any():
        span = float(np.ptp(np.nanquantile(timeline.times, _SPAN_QUANTILES)))
        if span < _NEARLY * DAY:
            yield f"The records span only {spoken(span)}, so those of other hours may look wrong."
        elif span < _NEARLY * WEEK:
            yield f"The records span only {spoken(span)}, so those of other weekdays may look wrong."
