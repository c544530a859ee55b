"""Split conformal calibration of scores, in which higher means stranger."""

import math

import numpy as np

_FLOAT_NOISE = 1e-9  # so that a whole number which floats miss by a hair is not rounded up


def rows_needed(rate: float) -> int:
    """The fewest calibration rows with which anything can be flagged at this false-flag rate."""
    return math.ceil(1 / rate - _FLOAT_NOISE) - 1


def threshold(reference: np.ndarray, rate: float) -> float:
    """A new clean row scores above this with chance `rate` at most. `reference` is sorted."""
    rank = math.ceil((len(reference) + 1) * (1 - rate) - _FLOAT_NOISE)
    return float(reference[rank - 1]) if rank <= len(reference) else math.inf


def p_values(reference: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The chance that a clean row scores at least this high."""
    return (len(reference) - np.searchsorted(reference, scores) + 1) / (len(reference) + 1)
