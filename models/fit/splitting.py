"""Choose the rows to fit on and the rows to calibrate on."""

import numpy as np

from dqwatch.models.data.frame import Frame
from dqwatch.models.detection import conformal
from dqwatch.models.errors import InputError
from dqwatch.models.recipe import MethodName, Recipe

_LEAST_FIT_ROWS = 100
_CALIBRATION_SHARE = 0.15
_MOST_CALIBRATION_ROWS = 30_000
_STRETCHES = 24


def require_rows(rows: int, recipe: Recipe, kind: str = "rows") -> None:
    held_out = conformal.rows_needed(recipe.strictest_rate)
    if rows >= (needed := held_out + max(held_out, _LEAST_FIT_ROWS)):
        return
    asked, advice = f"a false-flag rate of {recipe.false_flag_rate:g}", "raise --false-flag-rate"
    if recipe.method is MethodName.CDC:
        asked, advice = f"a confidence of {recipe.confidence:g}", "lower --confidence"
    raise InputError(f"{asked} needs at least {needed:,} {kind}, and there are {rows:,}: train on more, or {advice}")


def distinct_rows(frame: Frame, columns: list[int]) -> np.ndarray:
    """The rows that are no copies of earlier ones in these columns.

    Copies on both sides of the split would make the threshold too tight. Where rows repeat by nature,
    as in a table of a few small categories, all are kept.
    """
    values = np.where(np.isnan(frame.values[columns]), -1e300 * frame.states[columns], frame.values[columns])
    shares = (np.unique(column, return_counts=True)[1] / len(frame) for column in values)
    if np.prod([np.sum(share**2) for share in shares]) * len(frame) > 0.001:
        return np.arange(len(frame))
    rows = np.ascontiguousarray(values.T).view(f"V{8 * len(columns)}").ravel()
    return np.sort(np.unique(rows, return_index=True)[1])


def held_out_stretches(rows: int, false_flag_rate: float) -> list[np.ndarray]:
    """Runs of neighbouring rows, since streams come in bursts. The latest third stands for what is to come."""
    needed = conformal.rows_needed(false_flag_rate)
    wanted = max(min(int(_CALIBRATION_SHARE * rows), _MOST_CALIBRATION_ROWS), min(3 * needed, rows // 4), needed)
    if wanted < 1000:  # too few for stretches to show anything, and a sorted table would lose whole groups
        return list(np.linspace(0, rows - 1, wanted).astype(int)[:, None])
    lengths = [len(part) for part in np.array_split(np.arange(wanted), _STRETCHES)]
    skipped = (np.minimum(np.arange(1, _STRETCHES + 1) / (_STRETCHES * 2 // 3 + 1), 1) * (rows - wanted)).astype(int)
    return [np.arange(end - length, end) for end, length in zip(skipped + np.cumsum(lengths), lengths)]
