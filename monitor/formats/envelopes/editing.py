"""Write repairs back as their envelope had the values: under its names, in its encodings, and inside its documents."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from dqwatch.models.data.cells import text_of
from dqwatch.models.data.columns import Column, Role
from dqwatch.models.data.repairs import Repair, withdraw
from dqwatch.monitor.formats.codec import Codec, Editable, Edited
from dqwatch.monitor.formats.envelopes.connect_types import DOCUMENT
from dqwatch.monitor.formats.envelopes.unwrapping import Envelope
from dqwatch.monitor.formats.json.editing import JsonRecord, JsonText
from dqwatch.monitor.formats.paths import Paths

Place = tuple[str, str]  # the path of a document in the message, or "" for the message itself; and a path in that


def open_record(codec: Codec, body: bytes, envelope: Envelope | None, paths: Paths) -> Editable:
    """The record in a message, ready for repair by the model's own paths. `envelope` is None for a bare record."""
    if envelope and (envelope.encodings or envelope.moved):
        return _EnvelopedRecord(codec, body, envelope, paths)
    return codec.open(body, envelope.root if envelope else (), paths)


class _EnvelopedRecord:
    """An `Editable` whose fields are renamed, encoded, or inside a document: a JSON object in a string."""

    def __init__(self, codec: Codec, body: bytes, envelope: Envelope, paths: Paths) -> None:
        self._codec = codec
        self._body = body
        self._envelope = envelope
        self._documents = [path for path, encoding in envelope.encodings.items() if encoding is DOCUMENT]
        self._paths = {"": paths}
        if self._documents or envelope.moved:
            places = [*map(self._place, paths.leaves)]
            self._paths = {name: Paths(path for at, path in places if at == name) for name in self._documents}
            self._paths[""] = Paths([*self._documents, *(path for at, path in places if not at)])
        self._opened: dict[str, Editable | None] = {}

    def _place(self, column: str) -> Place:
        path = self._envelope.moved.get(column, column)
        document = next((name for name in self._documents if path.startswith(f"{name}.")), "")
        return document, path.removeprefix(f"{document}.") if document else path

    def _open(self, document: str) -> Editable | None:
        """None where the message holds no object there."""
        if document not in self._opened:
            if not document:
                self._opened[""] = self._codec.open(self._body, self._envelope.root, self._paths[""])
            else:
                text = self._raw(("", document))
                usable = isinstance(text, str) and isinstance(DOCUMENT.read(text), dict)
                self._opened[document] = JsonRecord(text.encode(), (), self._paths[document]) if usable else None
        return self._opened[document]

    def _observed(self, place: Place) -> object:
        record = self._open(place[0])
        return record.observed(place[1]) if record else None

    def _raw(self, place: Place) -> Any:
        observed = self._observed(place)
        return json.loads(bytes(observed)) if isinstance(observed, msgspec.Raw) else observed

    def observed(self, path: str) -> object:
        return self._observed(self._place(path))

    def _value(self, column: str) -> Any:
        place = self._place(column)
        encoding = self._envelope.encodings.get(place[1]) if not place[0] else None
        raw = self._raw(place)
        with suppress(ValueError):
            return encoding.read(raw) if encoding and raw is not None else raw
        return raw

    def _translated(self, repair: Repair) -> Repair:
        """As the editor of its place needs it. Raises ValueError where the place cannot hold it."""
        place = self._place(repair.column)
        partner = repair.swap_with and self._place(repair.swap_with)
        encodings = self._envelope.encodings
        encoding = None if place[0] else encodings.get(place[1])
        if not self._open(place[0]):
            raise ValueError("there is no such document")
        if not encoding and not (partner and (partner[0] != place[0] or partner[1] in encodings)):
            return replace(repair, column=place[1], swap_with=partner[1] if partner else None)
        value = self._value(repair.swap_with) if repair.swap_with else repair.value
        if encoding and value is not None:
            value = encoding.write(value, self._raw(place))
        elif not isinstance(value, str | float | bool | None):
            value = float(text_of(value) or "")
        if encoding and encoding is not DOCUMENT:
            value = JsonText(json.dumps(value, separators=(",", ":"), default=float))
        return replace(repair, column=place[1], value=value, swap_with=None)

    def repaired(self, repairs: Sequence[Repair], columns: Mapping[str, Column]) -> Edited:
        """Tries again without each repair that is refused, as the other half of its swap may be in another place."""
        written = [*repairs]
        while True:
            self._opened.clear()
            body, refused = self._attempt(written, columns)
            if not refused:
                return Edited(body, written)
            written = withdraw(written, refused)

    def _attempt(self, repairs: list[Repair], columns: Mapping[str, Column]) -> tuple[bytes, list[Repair]]:
        """The message with all the repairs made, or else some of them that it refuses."""
        # For each document and then the message, its edits by path, each with the repairs that it makes.
        edits: dict[str, dict[str, tuple[Repair, list[Repair]]]] = {name: {} for name in (*self._documents, "")}
        about = {self._place(repair.column)[1]: columns[repair.column] for repair in repairs}
        for repair in repairs:
            try:
                edit = self._translated(repair)
            except (ValueError, OverflowError):
                return self._body, [repair]
            edits[self._place(repair.column)[0]][edit.column] = edit, [repair]
        body = self._body
        for document, own in edits.items():
            if not (own and (record := self._open(document))):
                continue
            body, written = record.repaired([edit for edit, _ in own.values()], about)
            if refused := [repair for edit, origins in own.values() if edit not in written for repair in origins]:
                return self._body, refused
            if document:
                inside = [repair for _, origins in own.values() for repair in origins]
                edits[""][document] = Repair(document, None, body.decode()), inside
                about[document] = Column(document, Role.TEXT)
        return body, []
