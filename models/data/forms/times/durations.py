"""Lengths of time and times of day, read as seconds."""

import math
import re
from collections import defaultdict
from fractions import Fraction

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from dqwatch.models.data.cells import as_texts, plain
from dqwatch.models.data.forms.evidence import MOST, REPEATED, STRAY_SHARE, commonest, tally, usual
from dqwatch.models.data.forms.stencils import LONGEST_TEXT, Formula, evaluate, exactly, places_like, survey
from dqwatch.models.data.forms.times.clocks import DAY, HOUR, MINUTE, ClockStyle, Dial, clock_style
from dqwatch.models.data.forms.times.periods import IsoStyle, PeriodStyle, period_style, seconds_in

_Style = ClockStyle | IsoStyle | PeriodStyle
_DECADE = re.compile(r"(?:1[89]|20)[0-9]0s")


class DurationForm(msgspec.Struct, frozen=True, cache_hash=True, tag_field="kind", tag="duration"):
    """Clocks, ISO 8601 durations or numbers with units of time."""

    styles: tuple[_Style, ...]  # one for each notation that fits, the commonest first

    @property
    def noun(self) -> str:
        """What a cell should be, with a made-up example."""
        style = self.styles[0]
        if isinstance(style, PeriodStyle):
            seconds = sum(5 * seconds_in(label) for label in style.joined[:2] or style.labels[:1])
        else:
            seconds = 90 if isinstance(style, ClockStyle) and style.dial == Dial.MINUTES else 90 * MINUTE
        name = "a time" if isinstance(style, ClockStyle) and not style.days else "a duration"
        return f"{name} written like {style.written(Fraction(seconds))}"

    def read(self, texts: pa.Array) -> np.ndarray:
        """Seconds, since midnight for a time of day. NaN for a null, and for text that is not of the form."""
        return evaluate(pc.utf8_trim_whitespace(as_texts(plain(texts))), _formula, self)[:, 0]

    def write(self, value: float, like: str | None = None) -> str | None:
        """So many seconds in this form, with the choices of the text `like` if that fits. None if it is not exact."""
        if not math.isfinite(value):
            return None
        followed = [_following(style, like.strip()) for style in self.styles if like and len(like) <= LONGEST_TEXT]
        styles = [style for style in (*followed, *self.styles) if style]
        if abs(value) >= HOUR:  # 1:02:03 rather than 62:03, where both fit
            styles.sort(key=lambda style: isinstance(style, ClockStyle) and style.dial == Dial.MINUTES)
        texts = (style.written(exactly(value)) for style in styles)
        return next((text for text in texts if text and self.read(pa.array([text]))[0] == value), None)


CLOCK = DurationForm((ClockStyle(Dial.FULL, places=tuple(range(7))),))  # H:MM:SS, down to microseconds


def _formula(form: DurationForm, stencil: str) -> Formula | None:
    return next(filter(None, (style.formula(stencil) for style in form.styles)), None)


def _following(style: _Style, like: str) -> _Style | None:
    """The style with the choices that a text shows, if that is in its notation."""
    if isinstance(style, ClockStyle):
        if not (found := clock_style(like, (style.dial,))):
            return None
        old, decimals = found
        width = old.width if old.width == 1 or re.match("[-+]?0", like) else style.width  # 12:30 does not show it
        places = old.places and places_like(decimals, style.places)
        return replace(old, width=width, places=places, days=old.days or style.days)
    if isinstance(style, IsoStyle):
        return style if isinstance(period_style(like), IsoStyle) else None
    own = period_style(like, style.mark)
    if not isinstance(own, PeriodStyle):
        return None
    return own if own.joined else replace(style, labels=own.labels)


def _style_of(text: str) -> _Style | None:
    found = clock_style(text.strip())
    return found[0] if found else period_style(text.strip())


def look_like_durations(sample: list[str]) -> bool:
    """Whether most of these texts are clocks or have units of time, and are not decades such as 1990s."""
    floor = MOST * len(sample)
    return sum(_style_of(text) is not None for text in sample) >= floor > sum(map(bool, map(_DECADE.fullmatch, sample)))


def _merged_clock(styles: list[tuple[ClockStyle, int]]) -> ClockStyle:
    style = commonest(styles, styles[0][0])
    places = usual((one.places, count) for one, count in styles)
    return replace(
        style,
        width=min(usual((one.width, count) for one, count in styles)),
        places=tuple(sorted({count for some in places for count in some})),
        mark=commonest(((one.mark, count) for one, count in styles if any(one.places)), "."),
        days=commonest(((one.days, count) for one, count in styles if one.days and count >= REPEATED), style.days),
    )


def _labels(votes: list[tuple[str, int]]) -> tuple[str, ...]:
    """The commonest label of each unit that is usual, largest first."""
    sizes = sorted(usual((seconds_in(label), count) for label, count in votes), reverse=True)
    return tuple(commonest((vote for vote in votes if seconds_in(vote[0]) == size), "") for size in sizes)


def _merged_period(seen: list[tuple[str, PeriodStyle, int]]) -> PeriodStyle | None:
    total = sum(count for _, _, count in seen)
    labels = tally((label, count) for _, style, count in seen for label in style.labels)
    if sum(count for label, count in labels.items() if label.strip() != "m") < REPEATED:
        return None  # metres, or millions, as likely as minutes
    # A text that fits both marks, as 1,500 ms does, has the style of the point.
    commas = sum(count for _, style, count in seen if style.mark == ",")
    points = sum(count for text, _, count in seen if not period_style(text, ","))
    doubts = sum(count for text, _, count in seen if re.search(",[0-9]", text))
    if not (commas or points) and doubts >= (1 - STRAY_SHARE) * total:
        return None
    return PeriodStyle(
        labels=_labels([*labels.items()]),
        joined=_labels([(label, count) for _, style, count in seen for label in style.joined]),
        joiner=commonest(((style.joiner, count) for _, style, count in seen if style.joined), ""),
        mark="," if commas > points else ".",
    )


def _short_clock(short: ClockStyle, merged: dict[object, _Style | None], texts: pa.Array) -> ClockStyle | None:
    """Whether 12:30 is hours or minutes, given the column's other clocks. None if they leave it open."""
    in_minutes = replace(short, dial=Dial.MINUTES, places=(0,))
    if Dial.MINUTES in merged:
        return in_minutes
    if not isinstance(full := merged.get(Dial.FULL), ClockStyle):
        return short
    longs, shorts = (DurationForm((style,)).read(texts) for style in (full, short))
    # A writer that leaves out hours of zero never writes a full clock under an hour.
    if (longs < HOUR).sum() >= REPEATED:
        return short
    if (shorts >= DAY).sum() > STRAY_SHARE * (shorts >= 0).sum() and not (longs >= DAY).any():
        return in_minutes
    return short if full.width > 1 else None


def learn_durations(texts: pa.Array) -> DurationForm | None:
    """The form with the notations that are usual among the texts, unless one of them can be read in two ways."""
    seen = defaultdict(list)
    for text, count in survey(texts):
        if style := _style_of(text):
            seen[style.dial if isinstance(style, ClockStyle) else type(style)].append((text.strip(), style, count))
    merged: dict[object, _Style | None] = {}
    for notation in usual((notation, count) for notation, some in seen.items() for _, _, count in some):
        clocks = [(style, count) for _, style, count in seen[notation] if isinstance(style, ClockStyle)]
        periods = [(text, style, count) for text, style, count in seen[notation] if isinstance(style, PeriodStyle)]
        if notation is IsoStyle:
            merged[notation] = IsoStyle(days=any(style == IsoStyle(days=True) for _, style, _ in seen[notation]))
        else:
            merged[notation] = _merged_clock(clocks) if clocks else _merged_period(periods)
    if isinstance(short := merged.get(Dial.HOURS), ClockStyle):
        merged[Dial.HOURS] = _short_clock(short, merged, texts)
    styles = tuple(filter(None, merged.values()))
    return DurationForm(styles) if styles else None
