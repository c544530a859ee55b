"""Learn a column's `NumberForm`: its affixes, and which of its marks is the decimal one."""

import re
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from dqwatch.models.data.forms.evidence import MOST, REPEATED, STRAY_SHARE, commonest, is_landslide, tally, usual
from dqwatch.models.data.forms.numbers.affixes import (
    MONEY,
    NAME_LIKE,
    SEAT_LIKE,
    counts_in_lakhs,
    home_mark,
    measure_of,
    singular,
)
from dqwatch.models.data.forms.numbers.form import NumberForm, NumberStyle
from dqwatch.models.data.forms.numbers.numerals import (
    DECIMAL_MARKS,
    GROUP_SIZE,
    LAKH_SIZE,
    Numeral,
    WrittenAmount,
    split_amount,
    split_numeral,
    without_sign,
)
from dqwatch.models.data.forms.stencils import stencil_of, survey

_Amounts = list[tuple[WrittenAmount, int]]  # each with the number of cells that are written like it
_OTHER_MARK = {".": ",", ",": "."}
_MONEY_LIKE = re.compile(r".*[^0-9][0-9]{2,3}")  # ends in cents or in a group
_IN_BLOCKS = re.compile(r"[0-9]+(?:[ .][0-9]{3})+")


def _numeral(amount: WrittenAmount, decimal: str) -> Numeral | None:
    numeral = split_numeral(amount.digits, decimal)
    return None if numeral and numeral.group and numeral.whole.startswith("0") else numeral


def _marks_that_fit(amount: WrittenAmount) -> list[str]:
    return [mark for mark in DECIMAL_MARKS if _numeral(amount, mark)]


def _is_code_like(amount: WrittenAmount) -> bool:
    """Whether the affix is as likely part of a code, as in CAD-1001, TOP 10, 12A and 1.5K."""
    if amount.prefix in NAME_LIKE:
        return not _MONEY_LIKE.fullmatch(amount.digits)
    if amount.after in SEAT_LIKE:
        return amount.digits.isdigit() or amount.after == "K"
    return amount.before.removesuffix("-").isalpha() and amount.digits.isdigit()


def _are_in_blocks(amounts: list[WrittenAmount]) -> bool:
    """Whether they are like phone numbers, postcodes or IP addresses: whole, grouped, and too alike in size."""
    blocks = [one for one in amounts if not (one.prefix or one.suffix) and _IN_BLOCKS.fullmatch(one.digits)]
    alike = (
        max(tally((stencil_of(one.digits), 1) for one in blocks).values(), default=0),
        sum(one.before == "+" for one in blocks),
        sum(one.digits.count(".") == 3 for one in blocks),
    )
    return max(alike) >= MOST * len(amounts)


def look_like_numbers(sample: list[str]) -> bool:
    """Whether most of these texts are numbers with known affixes, and not codes."""
    amounts = [one for one in map(split_amount, sample) if one and measure_of(one.prefix, one.suffix) is not None]
    amounts = [amount for amount in amounts if _marks_that_fit(amount)]
    if len(amounts) < MOST * len(sample):
        return False
    return sum(map(_is_code_like, amounts)) < MOST * len(amounts) and not _are_in_blocks(amounts)


def _decimal_mark(amounts: _Amounts, home: str | None) -> str | None:
    """The decimal mark. Empty if the numbers are whole and do not show it, and None if they can be read in two ways."""
    fits = [(amount.digits, _marks_that_fit(amount), count) for amount, count in amounts]
    total = sum(count for _, _, count in fits)
    telling = [(digits, marks[0], count) for digits, marks, count in fits if len(marks) == 1]
    votes = tally((mark, count) for _, mark, count in telling)
    # Numbers such as 1,234, by the mark that they have.
    doubts = tally((mark, count) for digits, marks, count in fits if len(marks) > 1 for mark in marks if mark in digits)
    best = max(DECIMAL_MARKS, key=votes.__getitem__)
    if votes[best] > STRAY_SHARE * total:
        return best
    if not doubts:
        return best if is_landslide(votes[best], votes[_OTHER_MARK[best]]) else ""
    if_grouped = _OTHER_MARK[doubts.most_common(1)[0][0]]
    # Money seldom has three decimals, so its home's convention is certain where it says that these are thousands.
    if home == if_grouped:
        return home
    # So few votes may be errors. Where they are outnumbered, leave out those that may be a group cut short: 1,23.
    if doubts.total() > votes.total():
        votes = tally((mark, count) for digits, mark, count in telling if digits[-GROUP_SIZE:].isdigit())
    # A column with three decimals would not write 950 beside 1,234.
    votes[if_grouped] += sum(count for digits, _, count in fits if digits.isdigit() and len(digits) == GROUP_SIZE)
    best = max(DECIMAL_MARKS, key=votes.__getitem__)
    if is_landslide(votes[best], votes[_OTHER_MARK[best]]):
        return best
    return "" if doubts.total() <= STRAY_SHARE * total else None


def _style(prefix: str, suffix: str, amounts: _Amounts, decimal: str) -> NumberStyle:
    amounts = [(amount, count) for amount, count in amounts if amount.digits != "-"]
    numerals = [(numeral, count) for amount, count in amounts if (numeral := _numeral(amount, decimal))]
    groups = usual((one.group, count) for one, count in numerals if one.size > GROUP_SIZE)
    lakhs = usual((one.lakhs, count) for one, count in numerals if one.size > LAKH_SIZE and one.group)
    places = usual((len(one.decimals), count) for one, count in numerals)
    negatives = [((one.before, one.after), count) for one, count in amounts if one.negative]
    unsigned = commonest(((tuple(map(without_sign, sides)), count) for sides, count in negatives), (prefix, suffix))
    before, after = commonest(
        (((one.before, one.after), count) for one, count in amounts if not one.negative), unsigned
    )
    return NumberStyle(
        prefix,
        suffix,
        decimal,
        group=next(filter(None, groups), ""),
        lakhs=any(lakhs) if lakhs else counts_in_lakhs(prefix, suffix),
        places=tuple(sorted(places)) or (0,),
        positive=(before, after),
        negative=commonest(negatives, ("-" + without_sign(before), after)),
    )


def _by_affixes(texts: pa.Array) -> dict[tuple[str, str], _Amounts]:
    # A stencil hides a leading zero, which shows that the mark in 0,123 is a decimal one.
    from_zero = pc.match_substring_regex(texts, "^[^0-9]*0")
    amounts = defaultdict(list)
    for text, count in survey(texts.filter(from_zero)) + survey(texts.filter(pc.invert(from_zero))):
        if amount := split_amount(text):
            amounts[amount.prefix, singular(amount.suffix)].append((amount, count))
    return amounts


def learn_numbers(texts: pa.Array) -> NumberForm | None:
    """The form of the texts that have the commonest measure, if its marks can be settled."""
    amounts = _by_affixes(texts)
    counts = tally((affixes, count) for affixes, some in amounts.items() for _, count in some)
    measures = {affixes: measure for affixes in counts if (measure := measure_of(*affixes)) is not None}
    totals = tally((measure, counts[affixes]) for affixes, measure in measures.items())
    common = [measure for measure, count in totals.most_common() if count > STRAY_SHARE * len(texts)]
    measure = next(filter(None, common), "")
    fitting = {measure, ""}.intersection(common)
    kept = [
        affixes for affixes, count in counts.most_common() if count >= REPEATED and measures.get(affixes) in fitting
    ]
    pooled = _decimal_mark([one for affixes in kept for one in amounts[affixes]], None)
    styles = []
    for affixes in kept:
        own = _decimal_mark(amounts[affixes], home_mark(*affixes) if measure.startswith(MONEY) else None)
        decimal = own or pooled or own
        if decimal is None:
            return None
        styles.append(_style(*affixes, amounts[affixes], decimal))
    if not (styles and (measure or styles[0].decimal or styles[0].group)):
        return None
    return NumberForm(measure, tuple(styles))
