"""Findings on what a record has at all: a container that is missing or empty, or a field that its type never has."""

from collections.abc import Iterator

import numpy as np

from dqwatch.models.causes.base import quoted
from dqwatch.models.data.cells import as_texts, text_of
from dqwatch.models.data.columns import Column
from dqwatch.models.data.findings import Finding, Reason
from dqwatch.models.data.paths import FieldPath
from dqwatch.models.recipe import Role
from dqwatch.models.structure.record_types import RecordTypes
from dqwatch.models.structure.shredding import ABSENT, INVALID, Level

_NOUNS = {Role.ARRAY: "an array", Role.TUPLE: "a point or an array", Role.MAP: "an object", Role.JSON: "a JSON object"}


def container_findings(level: Level, column: Column, rows: np.ndarray, p_value: float) -> Iterator[tuple[int, Finding]]:
    """Those of one container in these rows of its level, each with its row."""
    sizes = level.sizes[column.name][rows]
    outside = (sizes >= 0) & ((sizes < (column.low or 0)) | (sizes > (np.inf if column.high is None else column.high)))
    wrong = np.flatnonzero((sizes == INVALID) | ((sizes == ABSENT) & column.required) | outside)
    for row, size in zip(rows[wrong].tolist(), sizes[wrong].tolist()):
        observed = text_of(level.strangers.get((column.name, row)))
        if size == INVALID:
            reason = Reason.WRONG_TYPE
            rest = f"{quoted(observed)} is not {_NOUNS[column.role]}"
        elif size in (ABSENT, 0):
            reason = Reason.MISSING
            rest = "is missing, and clean records have it" if size else "is empty, which it never is in clean records"
        else:
            reason = Reason.ODD_SHAPE
            rest = f"has {size:,} value{'s' * (size > 1)}, and in clean records it has {column.high:g}"
        yield (
            row,
            Finding(column.name, FieldPath(column.name), reason, f"{column.name} {rest}", observed, None, p_value),
        )


def misplaced_findings(
    records: Level, types: RecordTypes, kinds: np.ndarray, p_value: float
) -> Iterator[tuple[int, Finding]]:
    """Of the fields that belong to other types than their record's, each with its row. `kinds` are the rows' types."""
    for name in filter(records.has, types.misplaced_in):
        rows = np.flatnonzero(records.present(name) & types.foreign_to[name][kinds])
        observed = as_texts(records.array(name, rows)).to_pylist() if len(rows) else []
        for row, text in zip(rows.tolist(), observed):
            explanation = f"{name} has a value, which it never has in records {types.describe(kinds[row])}"
            yield row, Finding(name, FieldPath(name), Reason.UNEXPECTED_FIELD, explanation, text, None, p_value)
