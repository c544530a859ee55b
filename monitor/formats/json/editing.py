"""Change single values of a JSON object, and leave every other byte as it came."""

import json
import re
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import msgspec

from dqwatch.models.data.cells import NUMBER_PATTERN
from dqwatch.models.data.paths import FieldPath, Step
from dqwatch.models.data.repairs import Repair, withdraw
from dqwatch.monitor.formats.codec import Edited, Root
from dqwatch.monitor.formats.paths import Paths, follow

_MEMBER = re.compile(r'\s*,?\s*"([^"\\]*(?:\\.[^"\\]*)*)"\s*:\s*')
_SCALAR = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[^\s,{}\[\]]+')
_COLON_AND_SCALAR = re.compile(rf"\s*:\s*({_SCALAR.pattern})")
_BEFORE_ITEM = re.compile(r"\s*,?\s*")
_NUMBER = re.compile(NUMBER_PATTERN)
Span = tuple[int, int]
_as_json = json.JSONEncoder(ensure_ascii=False).encode
_skip_value = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode


class _Member(NamedTuple):
    start: int
    end: int
    inner: dict[str, _Member] | None


class JsonText(str):
    """A repair's value that is JSON already, and is written as it stands."""


class JsonRecord:
    """One readable record, with the place of each field. Of two fields with one path, the last counts."""

    def __init__(self, body: bytes, root: Root, paths: Paths) -> None:
        self.text = body.decode()
        self._root = root
        self._parents = paths.parents
        self._spans: dict[str, Span] = {}
        self._inner_spans: dict[Span, dict[Step, Span]] = {}
        self._ends: dict[str, int] = {}  # by prefix, where a field could be added to an object that has some
        self._scanned = False
        self._flat = not root and b"\\" not in body and body.count(b"{") == 1

    def _span(self, path: FieldPath) -> Span | None:
        span = self._field_span(path.field)
        return follow(span, path.steps, self._children) if span and path.steps else span

    def _children(self, span: Span) -> dict[Step, Span]:
        """The members of an object, or the items of an array. Any other value has none."""
        if span not in self._inner_spans:
            found = self._inner_spans[span] = dict[Step, Span]()
            if self.text[span[0]] == "{":
                found |= {key: (start, end) for key, (start, end, _) in self._scan(span[0], "", ())[0].items()}
            elif self.text[span[0]] == "[":
                found |= enumerate(self._items(*span))
        return self._inner_spans[span]

    def _items(self, start: int, end: int) -> Iterator[Span]:
        at = start + 1
        while (gap := _BEFORE_ITEM.match(self.text, at)) and gap.end() < end - 1:
            at = _skip_value(self.text, gap.end())[1]
            yield gap.end(), at

    def _field_span(self, path: str) -> Span | None:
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
        if scalar := _COLON_AND_SCALAR.match(self.text, self.text.index(quoted) + len(quoted)):
            self._spans[name] = scalar.span(1)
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

    def token(self, path: FieldPath) -> str | None:
        """The field's JSON text as it was written, with any quotes; None where the record has no such field."""
        span = self._span(path)
        return self.text[span[0] : span[1]] if span else None

    def observed(self, path: FieldPath) -> msgspec.Raw | str | None:
        """The value as it was written, or as a string where that is no strict JSON."""
        token = self.token(path)
        try:
            msgspec.json.decode(token or "null")
        except ValueError, RecursionError:
            return token
        return msgspec.Raw(token or "null")

    def string(self, path: FieldPath) -> str | None:
        """The value with its escapes undone, if it is a string."""
        span = self._span(path)
        return _skip_value(self.text, span[0])[0] if span and self.text[span[0]] == '"' else None

    def repaired(self, repairs: Sequence[Repair]) -> Edited:
        """Make the repairs whose value is in this record, or could be added to one of its objects."""
        written = [*repairs]
        edits = [*map(self._edit, written)]
        if None in edits:
            written = withdraw(repairs, [repair for repair, edit in zip(repairs, edits) if not edit])
            edits = [*map(self._edit, written)]
        pieces = []
        done = 0
        for start, end, new in sorted(filter(None, edits)):
            pieces += [self.text[done:start], new]
            done = end
        return Edited("".join([*pieces, self.text[done:]]).encode(), written)

    def _edit(self, repair: Repair) -> tuple[int, int, str] | None:
        """The text to replace and its replacement, or None if the value has no place."""
        if span := self._span(repair.path):
            start, end = span
            return start, end, self._token_for(repair, self.text[start:end])
        key, last = self._place_to_add(repair.path)
        return (last, last, f",{_as_json(key)}:{self._token_for(repair, '')}") if last else None

    def _place_to_add(self, path: FieldPath) -> tuple[Step, int | None]:
        """The key of an absent field, and the end of the last member of its object, if there is one."""
        if not path.steps:
            parent, dot, name = path.field.rpartition(".")
            return name, self._ends.get(parent + dot)
        key = path.steps[-1]
        span = self._span(FieldPath(path.field, path.steps[:-1]))
        if not span or self.text[span[0]] != "{" or isinstance(key, int):
            return key, None
        return key, max((end for _, end in self._children(span).values()), default=None)

    def _token_for(self, repair: Repair, old: str) -> str:
        """The JSON text to write in place of the `old`."""
        if repair.source:
            return self.token(repair.source) or "null"
        value = repair.value
        if isinstance(value, JsonText):
            return value
        if type(value) in (int, float):
            quoted = repair.quoted or (old.startswith('"') and _NUMBER.match(old[1:-1]))
            return f'"{repair.text}"' if quoted else repr(value)
        if isinstance(value, str) and _NUMBER.match(old) and re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", value, re.ASCII):
            return value  # a code that this producer writes as a number
        return _as_json(value)
