"""Write repairs back as their envelope had the values: under its names, in its encodings, and inside its documents."""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from dqwatch.models.data.paths import FieldPath
from dqwatch.models.data.repairs import Repair
from dqwatch.monitor.formats.codec import Codec, Editable, Edited
from dqwatch.monitor.formats.embedded import EmbeddingRecord, all_that_fit, attempt_as
from dqwatch.monitor.formats.envelopes.connect_types import DOCUMENT, LogicalType
from dqwatch.monitor.formats.envelopes.unwrapping import Envelope
from dqwatch.monitor.formats.json.editing import JsonText
from dqwatch.monitor.formats.paths import Paths


def open_record(codec: Codec, body: bytes, envelope: Envelope | None, paths: Paths) -> Editable:
    """The record in a message, ready for repair by the model's own paths. `envelope` is None for a bare record."""
    if envelope and (envelope.encodings or envelope.moved):
        return _EnvelopedRecord(codec, body, envelope, paths)
    root = envelope.root if envelope else ()
    if paths.has_containers:
        return EmbeddingRecord(partial(codec.open, body, root, paths))
    return codec.open(body, root, paths)


class _EnvelopedRecord:
    """An `Editable` whose fields are renamed, encoded, or inside a document: a JSON object in a string."""

    def __init__(self, codec: Codec, body: bytes, envelope: Envelope, paths: Paths) -> None:
        self._envelope = envelope
        self._documents = [name for name, encoding in envelope.encodings.items() if encoding is DOCUMENT]
        if self._documents or envelope.moved:
            paths = Paths(self._in_message(FieldPath(name)).field for name in paths.leaves)
        self._record = EmbeddingRecord(partial(codec.open, body, envelope.root, paths))

    def _in_message(self, path: FieldPath) -> FieldPath:
        field = self._envelope.moved.get(path.field, path.field)
        if document := next((name for name in self._documents if field.startswith(f"{name}.")), None):
            return FieldPath(document, (*field.removeprefix(f"{document}.").split("."), *path.steps))
        return FieldPath(field, path.steps)

    def _encoding(self, path: FieldPath) -> LogicalType | None:
        """Of the value at this path in the message."""
        inner = "".join("[]" if isinstance(step, int) else f".{step}" for step in path.steps)
        return self._envelope.encodings.get(path.field + inner)

    def observed(self, path: FieldPath) -> object:
        return self._record.observed(self._in_message(path))

    def string(self, path: FieldPath) -> str | None:
        return self._record.string(self._in_message(path))

    def repaired(self, repairs: Sequence[Repair]) -> Edited:
        return all_that_fit(repairs, self._attempt)

    def _attempt(self, repairs: list[Repair]) -> tuple[bytes, list[Repair]]:
        edits = []
        for repair in repairs:
            try:
                edits.append((self._translated(repair), [repair]))
            except ValueError, OverflowError:
                return b"", [repair]
        return attempt_as(self._record, edits)

    def _raw(self, path: FieldPath) -> Any:
        observed = self._record.observed(path)
        return json.loads(bytes(observed)) if isinstance(observed, msgspec.Raw) else observed

    def _decoded(self, path: FieldPath) -> Any:
        encoding = self._encoding(path)
        raw = self._raw(path)
        with suppress(ValueError):
            return encoding.read(raw) if encoding and raw is not None else raw
        return raw

    def _translated(self, repair: Repair) -> Repair:
        """As the message needs it. Raises ValueError where its encoding cannot hold the value."""
        partner = repair.swap_with and self._in_message(repair.swap_with)
        moved = replace(repair, path=self._in_message(repair.path), swap_with=partner)
        encoding = self._encoding(moved.path)
        if not encoding and not (moved.source and self._encoding(moved.source)):
            return moved
        value = self._decoded(moved.source) if moved.source else repair.value
        if encoding and value is not None:
            value = encoding.write(value, self._raw(moved.path))
        elif isinstance(value, datetime):
            raise ValueError("the field has no encoding for a time")
        elif isinstance(value, Decimal):
            value = repair.value
        if encoding and encoding is not DOCUMENT:
            value = JsonText(json.dumps(value, separators=(",", ":"), default=float))
        return replace(moved, value=value, copies=False)
