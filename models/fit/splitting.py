"""Choose the rows to fit on and the rows to calibrate on."""

import numpy as np

from dqwatch.models.data.frame import Frame
from dqwatch.models.detection import conformal
from dqwatch.models.errors import InputError
from dqwatch.models.recipe import MethodName, Recipe

# Set by hand: more held-out rows steady the threshold, and leave the networks fewer to learn from.
_LEAST_FIT_ROWS = 100
_CALIBRATION_SHARE = 0.15
_MOST_CALIBRATION_ROWS = 30_000
# A small table holds out this many times the fewest rows that its false-flag rate needs, up to one row in so many.
_CALIBRATION_MARGIN = 3
_MARGIN_ONE_IN = 4

# Set by hand: more stretches would sample more of the stream, and each would show less of a burst.
_STRETCHES = 24
_SPREAD_STRETCHES = _STRETCHES * 2 // 3  # the others lie together at the end
_LEAST_ROWS_FOR_STRETCHES = 1000  # with fewer they show nothing, and a sorted table would lose whole groups

# The copies that a row would have by chance, if the columns were independent. Set by hand: up to this, dropping all
# copies loses next to no true record.
_MOST_CHANCE_COPIES = 0.001
_NO_VALUE = -1e300  # times its state, stands for a NaN cell: far beyond the values that a frame holds


def _rows_needed(recipe: Recipe) -> int:
    held_out = conformal.rows_needed(recipe.strictest_rate)
    return held_out + max(held_out, _LEAST_FIT_ROWS)


def has_rows(rows: int, recipe: Recipe) -> bool:
    """Whether so many rows are enough both to fit and to calibrate on."""
    return rows >= _rows_needed(recipe)


def require_rows(rows: int, recipe: Recipe, kind: str = "rows") -> None:
    """Raise InputError if so many rows are too few both to fit and to calibrate on. The message calls them `kind`."""
    if rows >= (needed := _rows_needed(recipe)):
        return
    asked = f"a false-flag rate of {recipe.false_flag_rate:g}"
    advice = "raise --false-flag-rate"
    if recipe.method is MethodName.CDC:
        asked = f"a confidence of {recipe.confidence:g}"
        advice = "lower --confidence"
    raise InputError(f"{asked} needs at least {needed:,} {kind}, and there are {rows:,}: train on more, or {advice}")


def distinct_rows(frame: Frame, columns: list[int]) -> np.ndarray:
    """The indices, in order, of the rows that are no copies of earlier ones in these columns.

    Copies on both sides of the split would make the threshold too tight. Where rows repeat by nature,
    as in a table of a few small categories, all are kept.
    """
    values = np.where(np.isnan(frame.values[columns]), _NO_VALUE * frame.states[columns], frame.values[columns])
    shares = (np.unique(column, return_counts=True)[1] / len(frame) for column in values)
    if np.prod([np.sum(share**2) for share in shares]) * len(frame) > _MOST_CHANCE_COPIES:
        return np.arange(len(frame))
    rows = np.ascontiguousarray(values.T).view(f"V{8 * len(columns)}").ravel()
    return np.sort(np.unique(rows, return_index=True)[1])


def held_out_stretches(rows: int, false_flag_rate: float) -> list[np.ndarray]:
    """The indices of the rows to calibrate on, as runs of neighbouring rows, since streams come in bursts.

    The latest third stands for what is to come. Where few rows are held out, they are single and evenly spread.
    """
    needed = conformal.rows_needed(false_flag_rate)
    by_share = min(int(_CALIBRATION_SHARE * rows), _MOST_CALIBRATION_ROWS)
    with_margin = min(_CALIBRATION_MARGIN * needed, rows // _MARGIN_ONE_IN)
    wanted = max(by_share, with_margin, needed)
    if wanted < _LEAST_ROWS_FOR_STRETCHES:
        return list(np.linspace(0, rows - 1, wanted).astype(int)[:, None])
    lengths = [len(part) for part in np.array_split(np.arange(wanted), _STRETCHES)]
    skipped = (np.minimum(np.arange(1, _STRETCHES + 1) / (_SPREAD_STRETCHES + 1), 1) * (rows - wanted)).astype(int)
    return [np.arange(end - length, end) for end, length in zip(skipped + np.cumsum(lengths), lengths)]
