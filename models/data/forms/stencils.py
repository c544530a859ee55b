"""Read numbers out of text quickly, by parsing each stencil only once.

A text's stencil is the text with every digit turned to 0. A column has few stencils: `$0.00`, `$00.00`, `$0,000.00`.
A form turns each into a `Formula`, which says what its digits are worth, and NumPy applies these to all cells at once.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dqwatch.models.data.cells import LARGEST_EXACT, as_texts, plain

SPACES = " \u00a0\u2009\u202f"  # also no-break, thin and narrow
LONGEST_TEXT = 120  # bytes. Set by hand: room for a date in words with its zone's name, and a bound on parsing time
_CACHED_FORMULAS = 16_384  # set by hand: a hundred or so for each of many columns, at about a kilobyte each
_FEW_TEXTS = 40  # measured: up to about here, a loop in Python beats the fixed cost of the NumPy calls
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_NOT_DIGITS = bytes(byte for byte in range(256) if byte not in b"0123456789")


class Term(NamedTuple):
    """A run of digits: where it stands in the text, what it is worth, and what it may be."""

    span: tuple[int, int]
    weight: Fraction | int = 1
    least: int = 0
    most: float = math.inf
    part: int = 0  # which of the formula's sums it adds to
    nought: int = 0  # a value that counts as zero, as 12 does before AM


class Formula:
    """One or more sums of terms, which between them must cover every digit of a stencil.

    The sums are taken in whole numbers and divided last, so each is the float nearest to what the text says.
    """

    def __init__(self, terms: Iterable[Term], constants: Sequence[int] = (0,)) -> None:
        terms = sorted(terms)
        self.divisor = math.lcm(*(term.weight.denominator for term in terms))
        self.terms = [term._replace(weight=int(term.weight * self.divisor)) for term in terms]
        self.constants = [constant * self.divisor for constant in constants]
        rows = [(end - start, *rest) for (start, end), *rest in self.terms]
        self.table = np.array(rows, float).reshape(-1, len(Term._fields))
        greatest = sum(10 ** (end - start) * abs(weight) for (start, end), weight, *_ in self.terms)
        self.outgrows_floats = max(greatest + sum(map(abs, self.constants)), self.divisor) >= LARGEST_EXACT

    def apply(self, text: str) -> list[float]:
        """The sums for one text, in Python's integers, which have no limit. They equal those that NumPy finds."""
        sums: list[Any] = self.constants.copy()
        for (start, end), weight, least, most, part, nought in self.terms:
            value = int(text[start:end])
            if not least <= value <= most:
                sums[part] = math.nan
            elif value != nought:
                sums[part] += value * weight
        return [total / self.divisor for total in sums]


FormulaOf = Callable[[Any, str], Formula | None]  # from a form and a stencil; None if that is not of the form


def stencil_of(text: str) -> str:
    """The text with every ASCII digit turned to 0."""
    return text.translate(_ZEROS)


def fraction_term(span: tuple[int, int], weight: Fraction | int = 1, part: int = 0) -> Term:
    """The term for the digits after a decimal mark, in a number whose ones are worth `weight`."""
    return Term(span, Fraction(weight, 10 ** (span[1] - span[0])), part=part)


def _strings(texts: pa.Array) -> pa.Array:
    texts = as_texts(plain(texts))
    return texts.fill_null("") if texts.null_count else texts


def _bytes_of(texts: pa.Array) -> tuple[np.ndarray, bytes]:
    """Where each text starts and the last one ends, and the bytes of all."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, texts.offset * 4)
    return bounds - bounds[0], bytes(memoryview(data or b"")[bounds[0] : bounds[-1]])


def _from_bytes(bounds: np.ndarray, body: bytes) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(), len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(body)])


def _stencils(texts: pa.Array) -> tuple[list[bytes], np.ndarray]:
    """The different stencils, and which of them each text has."""
    bounds, body = _bytes_of(texts)
    encoded = _from_bytes(bounds, body.translate(_ZEROS)).dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.intp)


def survey(texts: pa.Array) -> list[tuple[str, int]]:
    """One text for each stencil that is short enough to have a form, with the number of texts that share it."""
    if not len(texts):
        return []
    stencils, which = _stencils(_strings(texts))
    _, firsts, counts = np.unique(which, return_index=True, return_counts=True)
    examples = zip(stencils, texts.take(firsts).to_pylist(), counts.tolist())
    return [(text, count) for stencil, text, count in examples if 0 < len(stencil) <= LONGEST_TEXT]


@lru_cache(maxsize=_CACHED_FORMULAS)
def _formula(formula_of: FormulaOf, form: Hashable, stencil: bytes) -> Formula | None:
    return formula_of(form, stencil.decode(errors="replace"))


def _sums(texts: pa.Array, formulas: list[Formula], which: np.ndarray) -> np.ndarray:
    """The sums for texts that all have a formula. The terms of all the texts are laid end to end."""
    sizes = np.array([len(formula.terms) for formula in formulas])
    counts = sizes[which]
    cells = np.arange(len(texts)).repeat(counts)
    rows = np.arange(len(cells)) + (sizes.cumsum()[which] - counts.cumsum())[cells]
    table = np.concatenate([formula.table for formula in formulas])
    width, weight, least, most, part, nought = table.T.take(rows, axis=1)
    bounds = np.zeros(len(cells) + 1, np.int32)
    bounds[1:] = width.cumsum()
    values = _from_bytes(bounds, _bytes_of(texts)[1].translate(None, _NOT_DIGITS)).cast(pa.float64()).to_numpy()
    worth = values * weight
    worth[values == nought] = 0
    worth[(values < least) | (values > most)] = np.nan
    sums = np.array([formula.constants for formula in formulas], float).take(which, axis=0)
    sums += np.bincount(cells * sums.shape[1] + part.astype(np.intp), worth, sums.size).reshape(sums.shape)
    return sums / np.array([formula.divisor for formula in formulas], float)[which, None]


def _one_by_one(texts: pa.Array, formula_of: FormulaOf, form: Hashable, parts: int) -> np.ndarray:
    sums = []
    for text in texts.to_pylist():
        stencil = text.encode().translate(_ZEROS)
        formula = _formula(formula_of, form, stencil) if len(stencil) <= LONGEST_TEXT else None
        sums.append(formula.apply(text) if formula else [math.nan] * parts)
    return np.array(sums, float).reshape(-1, parts)


def evaluate(texts: pa.Array, formula_of: FormulaOf, form: Hashable, parts: int = 1) -> np.ndarray:
    """A row of `parts` sums for each text. NaN where it has no formula, or a term is out of its bounds."""
    texts = _strings(texts)
    if len(texts) <= _FEW_TEXTS:
        return _one_by_one(texts, formula_of, form, parts)
    stencils, which = _stencils(texts)
    formulas = [_formula(formula_of, form, one) if len(one) <= LONGEST_TEXT else None for one in stencils]
    quick = [formula for formula in formulas if formula and not formula.outgrows_floats]
    if len(quick) == len(formulas):
        return _sums(texts, quick, which)
    sums = np.full((len(texts), parts), np.nan)
    is_quick = np.array([bool(formula and not formula.outgrows_floats) for formula in formulas])
    if quick:
        rows = is_quick[which].nonzero()[0]
        sums[rows] = _sums(texts.take(rows), quick, (is_quick.cumsum() - 1)[which[rows]])
    is_long = np.array([bool(formula and formula.outgrows_floats) for formula in formulas])
    if is_long.any():
        rows = is_long[which].nonzero()[0]
        sums[rows] = _one_by_one(texts.take(rows), formula_of, form, parts)
    return sums


def exactly(value: float) -> Fraction:
    """The shortest decimal that reads as this finite float."""
    return Fraction(repr(float(value)))


def decimal_digits(size: Fraction, places: Iterable[int]) -> tuple[int, str] | None:
    """The whole part and the decimals of a number of zero or more, in the fewest of `places` that hold it, if any."""
    for count in sorted(places):
        scaled = size * 10**count
        if scaled.denominator == 1:
            whole, rest = divmod(scaled.numerator, 10**count)
            return whole, f"{rest:0{count}}" if count else ""
    return None


def places_like(decimals: str, places: tuple[int, ...]) -> tuple[int, ...]:
    """The numbers of decimals to choose from in place of a text with these. A trailing zero shows that it is padded."""
    fewest = len(decimals) if decimals.endswith("0") else 0
    return tuple(count for count in (*places, len(decimals)) if count >= fewest)
