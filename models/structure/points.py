"""Points that are written as text, such as `POINT(13.4 52.5)` or `52.5,13.4`."""

import re

_NUMBER = r"([-+]?[0-9]{1,20}(?:\.[0-9]{1,30})?(?:[eE][-+]?[0-9]{1,3})?)"
_BETWEEN = r"(?: ?[,;] ?| )"
_POINT = re.compile(
    rf"(?:(?:SRID=[0-9]{{1,6}};)?POINT ?Z? ?\(|\(|geo:)?{_NUMBER}{_BETWEEN}{_NUMBER}(?:{_BETWEEN}{_NUMBER})?\)?",
    re.IGNORECASE,
)


def coordinate_spans(text: str) -> list[tuple[int, int]] | None:
    """Where in the text each of a point's two or three coordinates starts and ends. None if it is no point."""
    match = _POINT.fullmatch(text)
    return [match.span(group) for group in range(1, (match.lastindex or 0) + 1)] if match else None


def coordinates(text: str) -> list[float] | None:
    """A point's coordinates in the order in which they are written. None if the text is no point."""
    match = _POINT.fullmatch(text)
    return [*map(float, match.groups()[: match.lastindex])] if match else None


def is_evidently_a_point(text: str) -> bool:
    """Whether it cannot be a number with a decimal comma or grouped digits, as `12,5` and `1.234,50` can."""
    spans = coordinate_spans(text)
    return bool(spans and (spans[0][0] > 0 or all("." in text[start:end] for start, end in spans)))
