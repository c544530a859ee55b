"""Numbers that are written with a currency, a unit or local marks, such as `$1,234.50` and `12,5 %`."""

import math
import re

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from dqwatch.models.data.forms.numbers.affixes import MONEY, PERCENT, singular
from dqwatch.models.data.forms.numbers.numerals import (
    DECIMAL_MARKS,
    GROUP_SIZE,
    LAKH_SIZE,
    Numeral,
    WrittenAmount,
    grouped,
    same_mark,
    split_amount,
    split_numeral,
)
from dqwatch.models.data.forms.stencils import (
    LONGEST_TEXT,
    Formula,
    Term,
    decimal_digits,
    evaluate,
    exactly,
    fraction_term,
    places_like,
    stencil_of,
)

_DIGITS = re.compile("[0-9]+")


class NumberStyle(msgspec.Struct, frozen=True):
    """How a column writes the numbers that have one currency, or one spelling of its unit."""

    prefix: str
    suffix: str
    decimal: str  # empty if training had only whole numbers, which did not show it
    group: str  # empty if training had none; then any mark fits, and none is written
    lakhs: bool  # groups as in 12,34,567
    places: tuple[int, ...]  # the numbers of decimals that it writes
    # All the text before the digits and after them, with signs and spaces.
    positive: tuple[str, str]
    negative: tuple[str, str]


class NumberForm(msgspec.Struct, frozen=True, cache_hash=True, tag_field="kind", tag="number"):
    """Numbers with a currency, a unit of measure, or only local marks."""

    measure: str  # as `measure_of` names it
    styles: tuple[NumberStyle, ...]  # the commonest first

    @property
    def noun(self) -> str:
        """What a cell should be, with a made-up example."""
        style = self.styles[0]
        name = "an amount" if self._is_money else "a percentage" if self.measure == PERCENT else "a number"
        whole = 12 if self.measure == PERCENT else 1234
        return f"{name} written like {_written(whole + 0.5, style) or _written(whole, style)}"

    @property
    def _is_money(self) -> bool:
        return self.measure.startswith(MONEY)

    def read(self, texts: pa.Array) -> np.ndarray:
        """The numbers as written, so 12.5 for `12.5%`. NaN for a null, and for text that is not of the form."""
        return evaluate(texts, _formula, self)[:, 0]

    def write(self, value: float, like: str | None = None) -> str | None:
        """The value in this form, with the choices of the text `like` where those fit.

        None if it needs more decimals than the column or `like` has, or if nothing says which currency it is in.
        """
        if not math.isfinite(value):
            return None
        old = split_amount(like) if like and len(like) <= LONGEST_TEXT else None
        if old and (style := _style_of(self, old)):
            styles = [_following(style, old), style]
        elif self._is_money and sum(bool(style.prefix or style.suffix) for style in self.styles) > 1:
            return None
        else:
            styles = [self.styles[0]]
        texts = (_written(value, style) for style in styles)
        return next((text for text in texts if text and self.read(pa.array([text]))[0] == value), None)


def _style_of(form: NumberForm, amount: WrittenAmount) -> NumberStyle | None:
    affixes = (amount.prefix, stencil_of(singular(amount.suffix)))
    return next((style for style in form.styles if (style.prefix, stencil_of(style.suffix)) == affixes), None)


def _reading(amount: WrittenAmount, style: NumberStyle) -> tuple[str, Numeral] | None:
    """The decimal mark and the digits. In a column that was whole, 1,050 is whole, and 1,5 and 1.5 both fit."""
    marks = (style.decimal,) if style.decimal else ("", *DECIMAL_MARKS)
    return next(((mark, numeral) for mark in marks if (numeral := split_numeral(amount.digits, mark))), None)


def _formula(form: NumberForm, stencil: str) -> Formula | None:
    amount = split_amount(stencil)
    style = _style_of(form, amount) if amount else None
    if not (amount and style and (reading := _reading(amount, style))):
        return None
    _, numeral = reading
    if numeral.group and style.group and not same_mark(numeral.group, style.group):
        return None
    if numeral.lakhs and form.measure.startswith(MONEY) and not style.lakhs:
        return None
    sign = -1 if amount.negative else 1
    point = amount.start + len(numeral.whole)
    terms = []
    for run in _DIGITS.finditer(stencil, amount.start, point):
        leads = numeral.group and run.start() == amount.start  # 0,123 is not grouped
        weight = sign * 10 ** stencil.count("0", run.end(), point)
        terms.append(Term(run.span(), weight, least=10 ** (len(run[0]) - 1) if leads else 0))
    if numeral.decimals:
        terms.append(fraction_term((point + 1, point + 1 + len(numeral.decimals)), sign))
    in_unit = zip(_DIGITS.finditer(stencil, amount.start + len(amount.digits)), _DIGITS.findall(style.suffix))
    terms += [Term(run.span(), 0, least=int(digits), most=int(digits)) for run, digits in in_unit]  # as in m2
    return Formula(terms)


def _following(style: NumberStyle, old: WrittenAmount) -> NumberStyle:
    """The style with the choices that an old text shows."""
    sides = (old.before, old.after)
    if old.digits != "-":  # a dash is padded to line up with digits
        style = replace(style, negative=sides) if old.negative else replace(style, positive=sides)
    if not (reading := _reading(old, style)):
        return style
    mark, numeral = reading
    return replace(
        style,
        decimal=mark,
        group=numeral.group if numeral.size > GROUP_SIZE else style.group,
        lakhs=numeral.lakhs if numeral.size > LAKH_SIZE else style.lakhs,
        places=places_like(numeral.decimals, style.places) if numeral.decimals else style.places,
    )


def _written(value: float, style: NumberStyle) -> str | None:
    if not (digits := decimal_digits(abs(exactly(value)), style.places)):
        return None
    whole, decimals = digits
    before, after = style.negative if value < 0 else style.positive
    return f"{before}{grouped(whole, style.group, style.lakhs)}{decimals and style.decimal}{decimals}{after}"
