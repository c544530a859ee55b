"""Gather training rows from a source of any length, in bounded memory."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dqwatch.models.data.cells import as_texts, is_number, plain
from dqwatch.models.errors import InputError
from dqwatch.models.profiling.histograms import STRETCH
from dqwatch.monitor.formats.batch import UNREADABLE_TEXTS, Batch, UnreadableReason

# The limits that docs/commands.md states. Set by hand: a larger sample costs training more time and memory.
_MOST_ROWS = 300_000
_MOST_CELLS = 10_000_000
_MOST_BYTES = 500 * 2**20
# A share of the records, also stated there. Set by hand: a few may be torn, but more suggest the wrong format or data.
_MOST_UNREADABLE = 0.05


@dataclass
class Sample:
    """The rows kept for training, with counts of all the readable and unreadable records that they came from."""

    table: pa.Table
    rows_read: int
    unreadable: int
    schemaless: bool  # some are change events that do not say what their fields' types are


def gather(batches: Iterable[Batch], most_unreadable: float = _MOST_UNREADABLE) -> Sample:
    """Join the batches' rows. Raises `InputError` if the share of unreadable records is above `most_unreadable`.

    Past the limits on size it keeps whole stretches, evenly spread, so that bursts and trends stay visible.
    """
    kept: list[tuple[int, pa.Table]] = []
    reasons: Counter[UnreadableReason] = Counter()
    seen = rows_read = rows = size = 0
    stride = 1
    schemaless = False
    for batch in batches:
        table = batch.table
        reasons.update(batch.unreadable.values())
        rows_read += table.num_rows
        schemaless |= batch.schemaless
        for start in range(0, table.num_rows, STRETCH):
            if seen % stride == 0:
                copy = table.take(np.arange(start, min(start + STRETCH, table.num_rows)))
                kept.append((seen, copy))
                rows += copy.num_rows
                size += copy.nbytes
            seen += 1
            if len(kept) > 1 and (rows > min(_MOST_ROWS, _MOST_CELLS / table.num_columns) or size > _MOST_BYTES):
                stride *= 2
                kept = [(index, part) for index, part in kept if index % stride == 0]
                rows = sum(part.num_rows for _, part in kept)
                size = sum(part.nbytes for _, part in kept)
    if reasons.total() > most_unreadable * (rows_read + reasons.total()):
        share = f"{reasons.total():,} of {rows_read + reasons.total():,} records"
        raise InputError(
            f"{share} are unreadable, too many for clean data: {UNREADABLE_TEXTS[reasons.most_common(1)[0][0]]}"
        )
    return Sample(_joined([part for _, part in kept]), rows_read, reasons.total(), schemaless)


def _joined(tables: list[pa.Table]) -> pa.Table:
    """JSON has no schema, so one stretch may lack a field, or have text where another has numbers."""
    fields: dict[str, list[pa.Field]] = {}
    for table in tables:
        for field in table.schema:
            fields.setdefault(field.name, []).append(field)
    parents = {name[:at] for name in fields for at, character in enumerate(name) if character == "."}
    schema = []
    columns = []
    for name, forms in fields.items():
        parts = [plain(table[name]) if name in table.schema.names else pa.nulls(table.num_rows) for table in tables]
        types = {part.type for part in parts if part.null_count < len(part)}
        if name in parents and not types:
            continue  # a nested object that is null now and then
        if len(types) > 1 and not all(map(is_number, types)):
            parts = [as_texts(part) for part in parts]
            types = {pa.string()}
        kind = types.pop() if len(types) == 1 else pa.float64() if types else pa.string()
        parts = [p.cast(kind, safe=False) if p.null_count < len(p) else pa.nulls(len(p), kind) for p in parts]
        columns.append(pa.chunked_array(parts, kind))
        schema.append(pa.field(name, kind, metadata=next((form.metadata for form in forms if form.metadata), None)))
    return pa.table(columns, schema=pa.schema(schema))
