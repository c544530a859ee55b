"""Profile a category: the values that it has, and whether more are to be expected."""

from fractions import Fraction
from statistics import median

import pyarrow as pa
import pyarrow.compute as pc

from dqwatch.models.data.cells import share_of
from dqwatch.models.data.columns import Column, Slip
from dqwatch.models.data.names import names_an_id
from dqwatch.models.data.shapes import learn_shape
from dqwatch.models.data.spelling import Speller, template_of
from dqwatch.models.recipe import Role

MAX_CATEGORIES = 20_000  # set by hand, to bound the model file
MOST = 0.97  # the share of a column that settles its type; set by hand, to allow for errors in the training data
_WORDY_SHARE = 0.5  # set by hand: where more of the texts hold words, and not only codes, their shape is left free

# Which of training's own values are typos. Set by hand: looser limits would keep more typos out of the known values,
# and more rare real values too.
_SLIP_RARITY = 100  # times rarer than the value that it resembles
_SHORTEST_SLIP = 5  # characters, for a wrong keystroke that is not evident by itself
_LEAST_SLIPS = 5
_LEAST_ONE_OFF_SLIPS = 2
_SLIP_EXCESS = 3  # times the usual count of a slip; one that is commoner still is a value
_STRAY_LOOK_ALIKES = 0.0002  # of the rows

# Whether new values keep coming, and what they are like. Set by hand: a column that is wrongly open hides new values
# that are errors, and one that is wrongly closed flags each right one.
_LEAST_NEW_VALUES = 3  # that occur once, or only late
_ONE_OFF_SHARE = 0.001  # of the rows
_LATE_SHARE = 0.005  # of all rows: those after the early ones that have a value which the early ones lack
_EARLY_ROWS = Fraction(3, 4)
_MOST_ENUMERATED = 20  # values in a fixed list of ids
_MOST_ENUMERATED_DIGITS = 2
_MOST_TEMPLATES = 20

Tally = list[tuple[str, int]]  # the commonest first


def profile_category(name: str, texts: pa.Array, required: bool) -> Column:
    """The column for these non-null texts, which are in the order of the stream.

    Its known values are those that repeat and are not taken for typos, the commonest first.
    """
    boolean = share_of(pc.is_in(pc.utf8_lower(texts), pa.array(["true", "false"]))) >= MOST
    texts = pc.utf8_lower(texts) if boolean else texts
    tally = _tally(texts)
    slips = _slips(tally)
    regular = _without(texts, slips)
    growing = _keeps_growing(regular) or (names_an_id(name) and not _is_enumeration(tally))
    # Where new values keep coming, some resemble old ones by chance.
    misspellings = [] if growing else _misspellings(slips)
    kept = [(value, count) for value, count in tally[:MAX_CATEGORIES] if count >= 2 and value not in misspellings]
    values = tuple(value for value, _ in kept)
    return Column(
        name,
        Role.CATEGORY,
        required,
        values=values,
        counts=tuple(count for _, count in kept),
        open=growing,
        templates=_templates(regular, values) if growing else (),
        look_alikes=_look_alikes(values, tally) if growing else (),
        padded=any(value != value.strip() for value, _ in tally),
        boolean=boolean,
        misspellings=tuple(misspellings),
        one_offs=sum(count == 1 for _, count in tally),
        shape=learn_shape(pc.unique(regular), free=_is_wordy(texts)),
    )


def _is_wordy(texts: pa.Array) -> bool:
    return share_of(pc.match_substring_regex(texts, r"\pL\p{Ll}")) > _WORDY_SHARE


def _tally(texts: pa.Array) -> Tally:
    counted = ((row["values"], row["counts"]) for row in pc.value_counts(texts).to_pylist())
    return sorted(counted, key=lambda item: (-item[1], item[0]))


def _without(texts: pa.Array, unwanted: Tally) -> pa.Array:
    return texts.filter(pc.invert(pc.is_in(texts, pa.array([value for value, _ in unwanted], pa.string()))))


def _slips(tally: Tally) -> Tally:
    """The values that are a keystroke away from one that is far more common."""
    rare = [(value, count) for value, count in tally[:MAX_CATEGORIES] if count * _SLIP_RARITY <= tally[0][1]]
    matches = Speller([value for value, count in tally if count >= _SLIP_RARITY]).matches([value for value, _ in rare])
    return [
        (value, count)
        for (value, count), found in zip(rare, matches)
        if any(
            (match.evident or (match.slip is Slip.KEYSTROKE and len(value) >= _SHORTEST_SLIP))
            and count * _SLIP_RARITY <= tally[match.code][1]
            for match in found
        )
    ]


def _misspellings(slips: Tally) -> list[str]:
    """The slips that repeat and yet are no values.

    Typing scatters a word into many spellings, each about as rare as the others. A true look-alike stands alone,
    or stands out among them.
    """
    counts = [count for _, count in slips]
    if len(slips) < _LEAST_SLIPS or counts.count(1) < _LEAST_ONE_OFF_SLIPS:
        return []
    most = _SLIP_EXCESS * median(counts)
    return [value for value, count in slips if 2 <= count <= most]


def _look_alikes(values: tuple[str, ...], tally: Tally) -> tuple[Slip, ...]:
    """The kinds of slip that training's own rare values would have been taken for, had they been new."""
    rare = [(value, count) for value, count in tally[:MAX_CATEGORIES] if count <= 2]
    rows = dict.fromkeys(Slip, 0)
    for (_, count), matches in zip(rare, Speller(values).matches([value for value, _ in rare])):
        if matches and matches[0].evident:
            rows[matches[0].slip] += count
    strays = max(1, _STRAY_LOOK_ALIKES * sum(count for _, count in tally))
    return tuple(slip for slip in Slip if rows[slip] > strays)


def _templates(texts: pa.Array, values: tuple[str, ...]) -> tuple[str, ...]:
    """What the values have in common but for their digits, where that is little and settled."""
    forms = pa.array(map(template_of, texts.to_pylist()), pa.string())
    templates = () if _keeps_growing(forms) else tuple(dict.fromkeys([*_repeated(forms), *map(template_of, values)]))
    return templates if len(templates) <= _MOST_TEMPLATES else ()


def _repeated(texts: pa.Array) -> list[str]:
    return [text for text, count in _tally(texts) if count >= 2]


def _is_enumeration(tally: Tally) -> bool:
    """A few words or small numbers, such as the two values of a `vendor_id`, are a fixed list and not entities."""
    digits = [sum(map(str.isdigit, value)) for value, _ in tally]
    return not any(digits) or (len(tally) <= _MOST_ENUMERATED and max(digits) <= _MOST_ENUMERATED_DIGITS)


def _keeps_growing(texts: pa.Array) -> bool:
    """Whether more new values are to be expected.

    Values seen once foretell the share of unseen ones (Good and Turing); late arrivals show a moving set.
    """
    one_offs = sum(count == 1 for _, count in _tally(texts))
    cut = int(len(texts) * _EARLY_ROWS)
    late = texts[cut:].filter(pc.invert(pc.is_in(texts[cut:], pc.unique(texts[:cut]))))
    return (one_offs >= _LEAST_NEW_VALUES and one_offs > _ONE_OFF_SHARE * len(texts)) or (
        len(pc.unique(late)) >= _LEAST_NEW_VALUES and len(late) > _LATE_SHARE * len(texts)
    )
