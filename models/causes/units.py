"""Units of measure, as they stand beside a number or in a column's name."""

from typing import NamedTuple

from dqwatch.models.data.columns import words_of


class Unit(NamedTuple):
    """What a unit measures, such as "mass", and its size. Units of one dimension convert by the ratio of sizes."""

    dimension: str
    size: float


# By dimension and size. Currencies and temperatures have no fixed ratio, so each is a dimension of its own.
# The sizes are the units' definitions, rounded for hp, mmHg and psi. The gallon is the US one, and a year 365.25 days.
_SPELLINGS: dict[str, dict[float, str]] = {
    "mass": {
        1e-6: "mg milligram",
        0.001: "g gram",
        0.028349523125: "oz ounce",
        0.45359237: "lb lbs pound",
        1: "kg kgs kilo kilogram",
        1000: "t tonne",
    },
    "length": {
        0.001: "mm millimeter millimetre",
        0.01: "cm centimeter centimetre",
        0.0254: "in inch inches",
        0.3048: "ft foot feet",
        0.9144: "yd yard",
        1: "m meter metre",
        1000: "km kilometer kilometre",
        1609.344: "mi mile",
    },
    "area": {0.09290304: "sqft ft²", 1: "sqm m²", 4046.8564224: "acre", 10_000: "ha hectare"},
    "volume": {0.001: "ml milliliter millilitre", 0.01: "cl", 1: "l liter litre", 3.785411784: "gal gallon"},
    "duration": {
        1e-9: "ns nanos nanosecond",
        1e-6: "µs micros microsecond",
        0.001: "ms millis millisecond",
        1: "s sec secs second",
        60: "min mins minute",
        3600: "h hr hrs hour",
        86_400: "d day",
        604_800: "wk week",
        2_629_800: "month",
        31_557_600: "yr yrs year",
    },
    "speed": {1: "kmh kph km/h", 1.609344: "mph", 1.852: "kn knot", 3.6: "mps m/s"},
    "data": {1: "byte", 1e3: "kb", 2**10: "kib", 1e6: "mb", 2**20: "mib", 1e9: "gb", 2**30: "gib", 1e12: "tb"},
    "power": {1: "w watt", 745.7: "hp", 1000: "kw"},
    "energy": {1: "j joule", 1000: "kj", 3600: "wh", 4184: "kcal", 3.6e6: "kwh"},
    "pressure": {1: "pa", 100: "hpa mbar", 133.322: "mmhg", 1000: "kpa", 6894.757: "psi", 1e5: "bar"},
    "voltage": {0.001: "mv", 1: "v volt", 1000: "kv"},
    "frequency": {1 / 60: "rpm bpm", 1: "hz", 1e3: "khz", 1e6: "mhz", 1e9: "ghz"},
    "share": {0.01: "% pct percent percentage", 1: "fraction"},
    "count": {1: "x pc pcs piece unit item"},
    "celsius": {1: "c °c degc celsius"},
    "fahrenheit": {1: "f °f degf fahrenheit"},
    "dollars": {1: "$ usd dollar"},
    "euros": {1: "€ eur euro"},
    "sterling": {1: "£ gbp"},
    "yen": {1: "¥ jpy yen"},
    "cents": {1: "ct cent pence"},
    **{code: {1: code} for code in ("aud", "brl", "cad", "chf", "cny", "dkk", "inr", "krw", "nok", "pln", "sek")},
}
_UNITS = {
    spelling: Unit(dimension, size)
    for dimension, sizes in _SPELLINGS.items()
    for size, spellings in sizes.items()
    for spelling in spellings.split()
}
_ALSO_MILLIONS = ("m", "mm")
_ALSO_WORDS = ("in", "min", "unit", "item")  # these mean a unit only at the end of a name
# In letters. Set by hand: shorter words would pass for units by chance.
_SHORTEST_INNER_UNIT = 2  # before the last word of a name
_SHORTEST_PLURAL = 4


def _unit(word: str) -> Unit | None:
    return _UNITS.get(word) or (_UNITS.get(word.removesuffix("s")) if len(word) >= _SHORTEST_PLURAL else None)


def _unit_in_name(words: list[str]) -> Unit | None:
    """The unit that a name's words give, before any "per": `price_usd_per_kg` is in dollars."""
    *inner, last = words[: words.index("per")] if "per" in words[1:] else words
    telling = [word for word in inner if len(word) >= _SHORTEST_INNER_UNIT and word not in _ALSO_WORDS]
    return next(filter(None, map(_unit, [last, *reversed(telling)])), None)


def conversion(written: str, column_name: str) -> float | None:
    """The factor that takes a number with this unit beside it to the column's own unit.

    It is 1 where the name agrees or gives no unit. It is None where the text is no unit, as in "2 or more" and "12k",
    or is one that does not convert to the name's.
    """
    written = written.lower().removesuffix(".")
    words = words_of(column_name)
    given = _unit(written)
    own = _unit_in_name(words)
    if given is None:  # "3 seats" in the column `seats`
        return 1.0 if written.removesuffix("s") in (word.removesuffix("s") for word in words) else None
    if own is None:
        return None if written in _ALSO_MILLIONS else 1.0
    return given.size / own.size if given.dimension == own.dimension else None
