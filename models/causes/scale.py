"""A number is multiplied by something: it is in the wrong unit, or has the wrong sign."""

from typing import NamedTuple

import numpy as np

from dqwatch.models.causes.base import CellCause, Diagnoses, Diagnosis, KnownCause, Subject
from dqwatch.models.causes.evidence import NO_PARTNER, FlaggedNumbers, Hypotheses, Hypothesis
from dqwatch.models.causes.planting import CleanCell, CleanRows, Corruption
from dqwatch.models.data.findings import Reason
from dqwatch.models.data.frame import Frame
from dqwatch.models.data.names import names_a_code
from dqwatch.models.detection.likelihood import TINY
from dqwatch.models.detection.suspects import Suspects
from dqwatch.models.recipe import Role


class _Factor(NamedTuple):
    size: float
    prior: float  # the chance that a wrong number has this very cause
    planted: float  # how often training plants it, relative to the others
    rounds: bool = False  # the true value comes back only to the column's digits


_POWERS_OF_TEN = (10, 100, 1000)
_IMPERIAL = (2.20462262, 1.609344, 2.54, 0.3048)  # pounds, miles, inches and feet
# Training plants, and repairs recognise, just these. The weights are set by hand and checked on public tables.
_FACTORS = (
    *(_Factor(size, prior=0.07, planted=4) for size in _POWERS_OF_TEN),
    *(_Factor(1 / size, prior=0.02, planted=2) for size in _POWERS_OF_TEN),
    *(_Factor(size, prior=0.003, planted=0.5) for size in (1e4, 1e6, 1e-6, 60, 3600, 1024)),
    *(_Factor(size**power, prior=0.002, planted=0.5, rounds=True) for size in _IMPERIAL for power in (1, -1)),
)
_SIZES, _PRIORS, _PLANTED, _ROUNDS = map(np.array, zip(*_FACTORS))
_SIGN_PRIOR = 0.02  # as likely as a number that is ten times too small
# A size this many deviations from the expected one, in logs, cannot be a true extreme. Chosen on public tables.
_NO_OUTLIER = 7.0


class Scale(CellCause, KnownCause):
    """Cents for euros, milliseconds for seconds, pounds for kilograms."""

    name = "scale"
    roles = (Role.NUMBER,)

    def corruptions(self, clean: CleanRows) -> list[Corruption]:
        """A number is multiplied by any of the factors."""
        return [Corruption(_scale, clean.numbers, weight=1.2)]

    def spoil_cell(self, cell: CleanCell) -> str | None:
        """Times a power of ten, as that loses no digit and so can be restored exactly."""
        return cell.number(cell.value * cell.rng.choice(_POWERS_OF_TEN))

    def hypotheses(self, numbers: FlaggedNumbers) -> Hypotheses:
        """The number divided by each factor."""
        values = numbers.observed[:, None] / _SIZES
        log_priors = np.broadcast_to(np.log(_PRIORS), values.shape)
        return Hypotheses(values, log_priors, np.full(len(_FACTORS), NO_PARTNER), _ROUNDS, _is_no_outlier(numbers))

    def undo(self, suspects: Suspects, hypothesis: Hypothesis) -> Diagnoses:
        """Any number is some other in an imperial unit, and chance can confirm that, so it is only ever a guess."""
        cell = hypothesis.column, hypothesis.row
        if hypothesis.rounds:
            return {cell: Diagnosis(Reason.SCALE, hypothesis.value, cause=self)} if hypothesis.confirmed else {}
        sure = hypothesis.sure and (hypothesis.confirmed or hypothesis.evident)
        return {cell: self.undone(Reason.SCALE, hypothesis.value, sure)}

    def explain(self, subject: Subject) -> str:
        """It gives the factor, and the relation that shows it."""
        assert subject.diagnosis.value
        factor = subject.suspects.frame.values.item(subject.at, subject.row) / subject.diagnosis.value
        if relation := subject.relation_clause():
            return f"{subject.words} seems to be {factor:g} times the true {subject.meant}{relation}"
        return f"{subject.words} is unusual for this record, and may be {factor:g} times the true {subject.meant}"


class Sign(CellCause, KnownCause):
    """A number is negated."""

    name = "sign"
    roles = (Role.NUMBER,)

    def corruptions(self, clean: CleanRows) -> list[Corruption]:
        """Seldom, as many columns have both signs."""
        return [Corruption(_negate, clean.numbers, weight=0.15)]

    def spoil_cell(self, cell: CleanCell) -> str | None:
        """The number with the other sign."""
        return cell.number(-cell.value)

    def hypotheses(self, numbers: FlaggedNumbers) -> Hypotheses:
        """The number with the other sign."""
        values = -numbers.observed[:, None]
        log_priors = np.full(values.shape, np.log(_SIGN_PRIOR))
        return Hypotheses(values, log_priors, np.array([NO_PARTNER]), np.array([False]), np.zeros(len(numbers), bool))

    def undo(self, suspects: Suspects, hypothesis: Hypothesis) -> Diagnoses:
        """A negative amount may be a refund, unless a relation says otherwise."""
        sure = hypothesis.sure and hypothesis.confirmed
        return {(hypothesis.column, hypothesis.row): self.undone(Reason.SIGN, hypothesis.value, sure)}

    def explain(self, subject: Subject) -> str:
        """It names the relation that shows it, if there is one."""
        return f"{subject.words} seems to have the wrong sign{subject.relation_clause()}"


def _scale(clean: CleanRows, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
    factors = clean.rng.choice(_SIZES, len(at), p=_PLANTED / _PLANTED.sum())
    clean.write(frame, at, rows, frame.values[at, rows] * factors)


def _negate(clean: CleanRows, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
    frame.values[at, rows] *= -1


def _is_no_outlier(numbers: FlaggedNumbers) -> np.ndarray:
    """Which numbers are too far from their expected size to be true extremes."""
    encoder = numbers.suspects.encoder
    found = np.zeros(len(numbers), bool)
    for column, here in numbers.by_column():
        if not names_a_code(encoder.columns[column].name):  # store 9000 may be new
            mean, deviation = numbers.suspects.likelihood.magnitude(encoder.node_of[column], numbers.rows[here])
            log_sizes = np.log(np.abs(numbers.observed[here]) + TINY)
            found[here] = np.abs(log_sizes - mean) / deviation > _NO_OUTLIER
    return found
