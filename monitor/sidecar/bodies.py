"""Split a request's body into records, and write the answer about them."""

import codecs
import json
import re
from collections.abc import Sequence

import msgspec

from dqwatch.models.errors import InputError
from dqwatch.monitor.core.router import Routed
from dqwatch.monitor.core.verdicts import Status

_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_skip_value = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_STRING_OR_NON_NUMBER = re.compile(rb'("[^"\\]*(?:\\.[^"\\]*)*")|NaN|-?Infinity')
_NONE = msgspec.Raw(b"[]")


class RecordResult(msgspec.Struct, omit_defaults=True):
    status: Status
    record: msgspec.Raw | None
    findings: msgspec.Raw
    reason: str | None = None


def split_lines(body: bytes) -> list[bytes]:
    return [line for line in body.removeprefix(codecs.BOM_UTF8).split(b"\n") if line.strip()]


def split_json(body: bytes) -> list[bytes]:
    """The items of an array, or else the body as one record."""
    body = body.removeprefix(codecs.BOM_UTF8).lstrip()
    if not body.startswith(b"["):
        return [body]
    try:
        return [*map(bytes, _split_array(body))]
    except (ValueError, RecursionError):
        pass
    try:  # NaN in one record is no fault of the others
        text = body.decode(errors="surrogateescape")
        count, end, items = len(json.loads(text, parse_int=len)), 1, []
        for _ in range(count):
            start = _BETWEEN_ITEMS.match(text, end).end()  # type: ignore[union-attr]
            end = _skip_value(text, start)[1]
            items.append(text[start:end].encode(errors="surrogateescape"))
    except (ValueError, RecursionError) as error:
        cause = error.msg.lower() if isinstance(error, json.JSONDecodeError) else "it nests too deep"
        raise InputError(f"the body is not one complete JSON array: {cause}") from error
    return items


def results(records: Sequence[bytes], routed: Routed) -> list[RecordResult]:
    found = [RecordResult(Status.CLEAN, _strict(record), _NONE) for record in records]
    for at in routed.verdicts.batch.passed:
        found[at].status = Status.TOMBSTONE
    for at, rewrite in routed.outcomes.items():
        headers = dict(rewrite.headers)
        if "dq-reason" in headers:
            found[at] = RecordResult(Status.UNREADABLE, None, _NONE, headers["dq-reason"].decode())
        else:
            status = Status(headers["dq-status"].decode())
            found[at] = RecordResult(status, _strict(rewrite.value), msgspec.Raw(headers.get("dq-findings", b"[]")))
    return found


def _strict(record: bytes) -> msgspec.Raw:
    """The record's own bytes, but that NaN and Infinity are put in quotes."""
    if b"NaN" in record or b"Infinity" in record:
        record = _STRING_OR_NON_NUMBER.sub(lambda match: match[1] or b'"%s"' % match[0], record)
    return msgspec.Raw(record.removeprefix(codecs.BOM_UTF8))
