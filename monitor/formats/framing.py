"""Confluent's framing: a zero byte and a schema id, before a record of that schema."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dqwatch.models.columns import Column
from dqwatch.models.findings import Finding
from dqwatch.monitor.formats.codec import Codec, Editable, Root
from dqwatch.monitor.formats.json_records import JSON
from dqwatch.monitor.formats.paths import Paths

_FRAME = 5


class FramedCodec:
    """A record without the frame is read as JSON, so that a topic may be on its way from one to the other."""

    def __init__(self, codec_of: Callable[[int], Codec]) -> None:
        self._codec_of = codec_of

    def _split(self, body: bytes) -> tuple[Codec, int]:
        if len(body) < _FRAME or body[0]:
            return JSON, 0
        return self._codec_of(int.from_bytes(body[:_FRAME])), _FRAME

    def decode(self, body: bytes) -> dict[str, Any]:
        codec, start = self._split(body)
        return codec.decode(body[start:])

    def table(self, bodies: Sequence[bytes]) -> pa.Table | None:
        if len({body[:_FRAME] for body in bodies}) > 1:
            return None
        codec, start = self._split(bodies[0])
        return codec.table([body[start:] for body in bodies])

    def open(self, body: bytes, root: Root, paths: Paths) -> Editable:
        codec, start = self._split(body)
        return _Framed(body[:start], codec.open(body[start:], root, paths))


@dataclass
class _Framed:
    frame: bytes
    record: Editable

    def observed(self, path: str) -> object:
        return self.record.observed(path)

    def repaired(self, findings: Sequence[Finding], columns: Mapping[str, Column]) -> bytes:
        return self.frame + self.record.repaired(findings, columns)
