"""Where a value lies in a record."""

import msgspec

Step = str | int  # a key of an object, or a place in an array


class FieldPath(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """A field that a format's reader knows by its dotted name, and the steps to a value inside that field.

    There are steps only where the field is a container: an array, a map, or text that holds JSON or a point.
    """

    field: str
    steps: tuple[Step, ...] = ()

    def inside(self, *steps: Step) -> FieldPath:
        """The path of a value further in."""
        return FieldPath(self.field, self.steps + steps)

    def __str__(self) -> str:
        return self.field + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.steps)
