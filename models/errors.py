"""The failures that are no fault of the program."""


class InputError(Exception):
    """Bad usage or input. The message names the cause in one line."""


class OutsideError(Exception):
    """A service that dqwatch depends on is unreachable, or refuses. The message names the cause in one line."""


class LastingError(OutsideError):
    """Trying again would meet the same refusal."""
