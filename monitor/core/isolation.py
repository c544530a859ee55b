"""The last line of defence: find the records that make their batch fail, so that the others can go on."""

import logging
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

from dqwatch.models.errors import InputError, LastingError, OutsideError

_EMPTY_RECORD = b"{}"  # every codec but bare Avro reads it, and every model has findings on it
# Different records that may fail after a start, with none passing, before the fault is taken for dqwatch's own.
# Set by hand: more would quarantine more good records, and fewer would let a few bad ones stop the stream.
_MOST_WITHOUT_SUCCESS = 20
_log = logging.getLogger("dqwatch")


def is_a_records_doing(error: Exception) -> bool:
    """Whether a record may be to blame. Wrong settings and services that are away have errors of their own."""
    return not isinstance(error, InputError | OutsideError)


def where(error: Exception) -> str:
    """The error's type and the line that raised it, without its message, which may quote the record."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {frame.name} ({Path(frame.filename).name}:{frame.lineno})"


class Isolator:
    """Finds the messages that make a batch raise, by trying ever smaller halves of it."""

    def __init__(self, attempt: Callable[[Sequence[bytes | None]], object]) -> None:
        """`attempt` does all the work for some messages, and keeps nothing of it."""
        self._attempt = attempt
        self._passed: bytes | None = None  # the latest record that was judged
        self._failed: set[int] = set()  # hashes of records, while none has passed
        self._logged: set[str] = set()

    def note_success(self, body: bytes | None) -> None:
        """Remember a message that was handled. If it fails later on, the fault is no record's."""
        self._passed = body or self._passed

    def culprits(self, bodies: Sequence[bytes | None], places: Sequence[int], error: Exception) -> dict[int, str]:
        """Of the messages at `places`, which have met `error` together, those that fail alone, with `where`.

        Raises `LastingError` where no record is to blame, so that a fault of ours never quarantines a topic.
        """
        if not (self._fails([self._passed or _EMPTY_RECORD]) is None and (found := self._bisect(bodies, places))):
            raise LastingError(f"no record can be handled: {where(error)}") from error
        if self._passed is None:
            self._failed |= {hash(bodies[at]) for at in found}
            if len(self._failed) >= _MOST_WITHOUT_SUCCESS:
                raise LastingError(f"every record so far has failed: {where(error)}") from error
        for place in {*found.values()} - self._logged:
            _log.error("a record is set aside as unreadable, and any like it will be: %s", place)
            self._logged.add(place)
        return found

    def _bisect(self, bodies: Sequence[bytes | None], places: Sequence[int]) -> dict[int, str]:
        error = self._fails([bodies[at] for at in places])
        if error is None:
            for at in places:
                self.note_success(bodies[at])
            return {}
        if len(places) == 1:
            return {places[0]: where(error)}
        half = len(places) // 2
        return self._bisect(bodies, places[:half]) | self._bisect(bodies, places[half:])

    def _fails(self, bodies: Sequence[bytes | None]) -> Exception | None:
        try:
            self._attempt(bodies)
        except Exception as error:
            if not is_a_records_doing(error):
                raise
            return error
        return None
