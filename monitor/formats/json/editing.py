"""Change single values of a JSON object, and leave every other byte as it came."""

import json
import re
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import msgspec

from dqwatch.models.data.cells import NUMBER_PATTERN
from dqwatch.models.data.columns import Column
from dqwatch.models.data.repairs import Repair, withdraw
from dqwatch.monitor.formats.codec import Edited, Root
from dqwatch.monitor.formats.paths import Paths

_MEMBER = re.compile(r'\s*,?\s*"([^"\\]*(?:\\.[^"\\]*)*)"\s*:\s*')
_SCALAR = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[^\s,{}\[\]]+')
_NUMBER = re.compile(NUMBER_PATTERN)
_skip_value = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode


class _Member(NamedTuple):
    start: int
    end: int
    inner: "dict[str, _Member] | None"


class JsonText(str):
    """A repair's value that is JSON already, and is written as it stands."""


class JsonRecord:
    """One readable record, with the place of each field. Of two fields with one path, the last counts."""

    def __init__(self, body: bytes, root: Root, paths: Paths) -> None:
        self.text = body.decode()
        self._root = root
        self._parents = paths.parents
        self._spans: dict[str, tuple[int, int]] = {}
        self._ends: dict[str, int] = {}  # by prefix, where a field could be added to an object that has some
        self._scanned = False
        self._flat = not root and b"\\" not in body and body.count(b"{") == 1

    def _span(self, path: str) -> tuple[int, int] | None:
        if path not in self._spans and not self._scanned and not self._find(path):
            start = self.text.index("{")
            self._scanned = True
            for key in self._root:
                start = self._scan(start, "", ())[0][key].start
            self._note(self._scan(start, "", self._parents)[0], "")
        return self._spans.get(path)

    def _find(self, name: str) -> bool:
        """Without a scan, where a name in quotes that occurs once before a colon can only be that field."""
        if not (self._flat and name.isidentifier() and self.text.count(quoted := f'"{name}"') == 1):
            return False
        member = _MEMBER.match(self.text, self.text.index(quoted))
        if scalar := member and _SCALAR.match(self.text, member.end()):
            self._spans[name] = scalar.span()
        return bool(scalar)

    def _scan(self, at: int, prefix: str, parents: Container[str]) -> tuple[dict[str, _Member], int]:
        """An object's members as a decoder keeps them, and its end. It enters only the objects that are `parents`."""
        text = self.text
        at += 1
        members = {}
        while member := _MEMBER.match(text, at):
            key = json.loads(f'"{member[1]}"') if "\\" in member[1] else member[1]
            start = member.end()
            inner = None
            if scalar := _SCALAR.match(text, start):
                at = scalar.end()
            elif text[start] == "{" and prefix + key in parents:
                inner, at = self._scan(start, f"{prefix}{key}.", parents)
            else:
                at = _skip_value(text, start)[1]
            members[key] = _Member(start, at, inner)
        return members, text.index("}", at) + 1

    def _note(self, members: dict[str, _Member], prefix: str) -> None:
        for key, (start, end, inner) in members.items():
            self._spans[prefix + key] = start, end
            self._ends[prefix] = max(end, self._ends.get(prefix, 0))
            if inner:
                self._note(inner, f"{prefix}{key}.")

    def token(self, path: str) -> str | None:
        """The field's JSON text as it was written, with any quotes; None where the record has no such field."""
        span = self._span(path)
        return self.text[span[0] : span[1]] if span else None

    def observed(self, path: str) -> msgspec.Raw | str | None:
        """The value as it was written, or as a string where that is no strict JSON."""
        token = self.token(path)
        try:
            msgspec.json.decode(token or "null")
        except (ValueError, RecursionError):
            return token
        return msgspec.Raw(token or "null")

    def repaired(self, repairs: Sequence[Repair], columns: Mapping[str, Column]) -> Edited:
        """Make the repairs whose field is in this record, or could be added to one of its objects."""
        written = withdraw(repairs, [repair for repair in repairs if not self._has_place(repair.column)])
        pieces = []
        done = 0
        for start, end, new in sorted(self._edit(repair, columns[repair.column]) for repair in written):
            pieces += [self.text[done:start], new]
            done = end
        return Edited("".join([*pieces, self.text[done:]]).encode(), written)

    def _has_place(self, path: str) -> bool:
        parent, dot, _ = path.rpartition(".")
        return bool(self._span(path)) or parent + dot in self._ends

    def _edit(self, repair: Repair, column: Column) -> tuple[int, int, str]:
        new = self._token_for(repair, column)
        if span := self._span(repair.column):
            return *span, new
        parent, dot, key = repair.column.rpartition(".")
        end = self._ends[parent + dot]
        return end, end, f",{json.dumps(key, ensure_ascii=False)}:{new}"

    def _token_for(self, repair: Repair, column: Column) -> str:
        if repair.swap_with:
            return self.token(repair.swap_with) or "null"
        old = self.token(repair.column) or ""
        value = repair.value
        if isinstance(value, JsonText):
            return value
        if isinstance(value, float):
            if column.quoted or (old.startswith('"') and _NUMBER.match(old[1:-1])):
                return f'"{repair.text}"'
            return str(int(value)) if column.decimals == 0 else repr(value)
        if isinstance(value, str) and _NUMBER.match(old) and re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", value, re.ASCII):
            return value  # a code that this producer writes as a number
        return json.dumps(value, ensure_ascii=False)
