"""A JSON array of records, read an element at a time."""

import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

from dqwatch.models.errors import InputError
from dqwatch.monitor.formats.batch import MAX_RECORD_BYTES
from dqwatch.monitor.offline.files.json_file import JsonFile

_BLOCK_BYTES = 2**20  # set by hand: the element at a block's end is parsed twice, so a block should hold many
# A character for each byte, so that bytes which are no UTF-8 spoil their own element alone, and are kept.
_BYTEWISE = "latin-1"
_SPACE = re.compile(r"[ \t\r\n]*")
# It only has to find an element's end. Unlike msgspec, it takes NaN and needs no more than that element in memory.
_skip_value = json.JSONDecoder(parse_int=len, parse_float=len, strict=False).raw_decode


def _past_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _element(text: str, at: int, first: bool) -> tuple[int, int, int]:
    """The start and end of the next element, and the place of the comma or bracket after it.

    An empty array has one element of no length. Raises `JSONDecodeError`, also where the text ends too soon.
    """
    start = _past_space(text, at)
    end = start if first and text.startswith("]", start) else _skip_value(text, start)[1]
    mark = _past_space(text, end)
    if not text.startswith((",", "]"), mark):
        raise json.JSONDecodeError("Expecting ',' or ']'", text, mark)
    return start, end, mark


class JsonArrayFile(JsonFile):
    """One array, compact or not. Broken syntax refuses the file, as nothing tells where the next element starts."""

    extensions = (".json",)
    _layout = "a JSON array of UTF-8 objects"

    def _pieces(self) -> Iterator[tuple[bytes, bool]]:
        with self.source.open() as file:
            data = file.read(self.source.start().index(b"[") + 1)
            text = data.decode(_BYTEWISE)
            done = count = 0
            mark = len(text) - 1
            while text[mark] != "]":
                try:
                    start, end, mark = _element(text, mark + 1, count == 0)
                except (json.JSONDecodeError, RecursionError) as error:
                    held = len(data) - done
                    more = file.read(min(max(held, _BLOCK_BYTES), MAX_RECORD_BYTES - held))
                    if not more or isinstance(error, RecursionError):
                        raise self._refusal(count, error, held == MAX_RECORD_BYTES) from error
                    data = data[done:] + more
                    text = data.decode(_BYTEWISE)
                    mark -= done
                    done = 0
                    continue
                yield data[done:start], False
                yield data[start:end], start < end
                done = end
                count += 1
            yield data[done : mark + 1], False
            for rest in chain([data[mark + 1 :]], iter(partial(file.read, _BLOCK_BYTES), b"")):
                if rest.strip():
                    advice = "if it is JSON Lines, its name should end in .jsonl"
                    raise InputError(f"{self.source} goes on after the end of its JSON array: {advice}")
                yield rest, False

    def _refusal(self, count: int, error: Exception, too_long: bool) -> InputError:
        cause = error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else "nested too deep"
        fault = f"is over {MAX_RECORD_BYTES // 2**20} MiB" if too_long else "is cut off"
        return InputError(f"{self.source}: element {count + 1:,} of the array {fault} or is no valid JSON ({cause})")
