"""What every record format offers."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from dqwatch.models.data.paths import FieldPath
from dqwatch.models.data.repairs import Repair
from dqwatch.monitor.formats.paths import Paths

Root = tuple[str, ...]  # the fields that lead from the outside of a message to its record


class Edited(NamedTuple):
    """A message after its repairs."""

    body: bytes
    written: list[Repair]  # of the repairs that were asked for, those that the record could hold


class Editable(Protocol):
    """One message, opened so that single values can be read and repaired."""

    def observed(self, path: FieldPath) -> object:
        """A value as it came, in a form that encodes as strict JSON."""

    def string(self, path: FieldPath) -> str | None:
        """The value if it is a string, and else None."""

    def repaired(self, repairs: Sequence[Repair]) -> Edited:
        """Make the repairs, but for those that this record cannot hold."""


class Codec(Protocol):
    """Decodes the message bodies of one format, and opens them for repair."""

    def decode(self, body: bytes) -> dict[str, Any]:
        """The whole message as nested dictionaries. Raises `Unreadable`, whatever is wrong with the bytes."""

    def table(self, bodies: Sequence[bytes]) -> pa.Table | None:
        """All the bodies at once, with a column for each path and the values that `decode` gives.

        None where the format has no quicker way than `decode`, or these bodies do not allow it.
        """

    def open(self, body: bytes, root: Root, paths: Paths) -> Editable:
        """The record at `root` of a body that decodes, ready for repair. Only the `paths` will be asked for."""
