"""Plant the errors that real pipelines make in clean rows, for DQuaG to learn from."""

from collections.abc import Callable

import numpy as np

from dqwatch.models.data.columns import CellState, Role
from dqwatch.models.data.frame import UNSEEN, Frame
from dqwatch.models.features.encoding import Encoder
from dqwatch.models.fit.smoothing import Smoothing

_FACTORS = np.array([10, 100, 1000] * 4 + [0.1, 0.01, 0.001] * 2 + [60, 1 / 60, 2.2046, 0.3048, 1.609, 2, 1e6])
_SENTINELS = np.array([0, 0, 0, -1, 99, 999, 9999, -999])
_TIME_SHIFTS = np.array([3600, 2 * 3600, 5 * 3600, 8 * 3600, 12 * 3600, 86400, 30 * 86400, 365 * 86400])

Spoiler = Callable[[Frame, np.ndarray, np.ndarray], None]


class Corrupter:
    def __init__(self, encoder: Encoder, clean: Frame, rng: np.random.Generator):
        self.clean, self.rng = clean, rng
        columns, judged = encoder.columns, [node for node in encoder.nodes if node.judged]
        self.numbers, self.categories = (
            np.array([node.column for node in judged if columns[node.column].role is role], int)
            for role in (Role.NUMBER, Role.CATEGORY)
        )
        self.gaps = {node.column: node.since for node in judged if node.since is not None}
        self.decimals = np.array([column.decimals for column in columns])
        self.sizes = np.array([max(len(column.values), 1) for column in columns])
        self.open = np.array([column.open for column in columns])
        self.spreads = np.zeros(len(columns))
        self.spreads[self.numbers] = np.ma.masked_invalid(clean.values[self.numbers]).std(1).filled(0)
        self.is_number = np.isin(np.arange(len(columns)), self.numbers)

        self.smoothing = Smoothing(encoder)

        both, times = np.concatenate([self.numbers, self.categories]), np.array([*self.gaps], int)
        kinds: list[tuple[Spoiler, np.ndarray, float]] = [
            (self._blank, np.concatenate([both, times]), 0.6),
            (self._transplant, both, 1.5),
            (self._transplant_several, both, 0.3),
            (self._swap, both, 1.0),
            (self._scale, self.numbers, 1.2),
            (self._noise, self.numbers, 1.2),
            (self._sentinel, self.numbers, 0.25),
            (self._negate, self.numbers, 0.15),
            (self._misspell, self.categories, 0.8),
            (self._relabel, self.categories, 1.0),
            (self._shift_time, times, 1.5 * len(times) / max(len(both), 1)),
            (self._swap_times, times, 1.5 * len(times) / max(len(both), 1)),
        ]
        self.kinds = [kind for kind in kinds if len(kind[1])]

    def plant(self, rows: np.ndarray, share: float) -> tuple[Frame, np.ndarray]:
        """These clean rows with about `share` of them spoilt, and which cells [column, row] are now wrong."""
        clean = self.smoothing.of_frame(self.clean.take(rows), self.rng)
        frame = Frame(clean.values.copy(), clean.states.copy())
        spoilt = np.flatnonzero(self.rng.random(len(rows)) < share)
        weights = np.array([weight for _, _, weight in self.kinds])
        for _ in range(3):
            chosen = self.rng.choice(len(self.kinds), len(spoilt), p=weights / weights.sum())
            for index, (spoil, targets, _) in enumerate(self.kinds):
                here = spoilt[chosen == index]
                at = self.rng.choice(targets, len(here))
                present = frame.states[at, here] == CellState.OK
                spoil(frame, at[present], here[present])
            spoilt = spoilt[self.rng.random(len(spoilt)) < 0.2]
        restated = frame.states != clean.states
        frame.values[restated] = np.where(frame.states[restated] <= CellState.INVALID, np.nan, UNSEEN)
        wrong = restated | ((frame.states == CellState.OK) & (frame.values != clean.values))

        # New values are no errors where they keep coming, and elsewhere no reason to doubt their neighbours.
        fresh = np.zeros_like(wrong)
        fresh[self.open] = self.rng.random((self.open.sum(), len(rows))) < 0.01
        fresh &= ~wrong & (frame.states == CellState.OK)
        frame.states[fresh], frame.values[fresh] = CellState.NEW, np.nan
        return frame, wrong

    def _write(self, frame: Frame, at: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
        """Mostly rounded like the column, so that the digits alone do not give the error away."""
        scale = 10.0 ** self.decimals[at]
        frame.values[at, rows] = np.where(self.rng.random(len(at)) < 0.9, np.rint(values * scale) / scale, values)

    def _blank(self, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
        garbled = (self.sizes[at] == 1) & (self.rng.random(len(at)) < 0.3)
        frame.states[at, rows] = np.where(garbled, CellState.INVALID, CellState.NULL)

    def _transplant(self, frame: Frame, at: np.ndarray, rows: np.ndarray, donors: np.ndarray | None = None) -> None:
        donors = self.rng.integers(len(self.clean), size=len(at)) if donors is None else donors
        values = self.clean.values[at, donors]
        # A value next to the true one is no error that anyone could find.
        far = np.abs(values - frame.values[at, rows]) > 0.2 * self.spreads[at]
        far &= (self.clean.states[at, donors] == CellState.OK) & (frame.states[at, rows] == CellState.OK)
        frame.values[at[far], rows[far]] = values[far]

    def _transplant_several(self, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
        """A bad join: neighbouring fields come from one other record."""
        donors = self.rng.integers(len(self.clean), size=len(at))
        for offset in range(3):
            beside = np.minimum(at + offset, len(self.sizes) - 1)
            fits = np.isin(beside, self.numbers) | np.isin(beside, self.categories)
            self._transplant(frame, beside[fits], rows[fits], donors[fits])

    def _swap(self, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
        numeric = self.is_number[at]
        for group, chosen in ((self.numbers, numeric), (self.categories, ~numeric)):
            if len(group) < 2:
                continue
            one, here = at[chosen], rows[chosen]
            other = self.rng.choice(group, len(one))
            fine = (one != other) & (frame.states[other, here] == CellState.OK)
            one, other, here = one[fine], other[fine], here[fine]
            if group is self.numbers:
                frame.values[one, here], frame.values[other, here] = frame.values[other, here], frame.values[one, here]
            else:
                frame.states[one, here] = frame.states[other, here] = CellState.ODD

    def _scale(self, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
        self._write(frame, at, rows, frame.values[at, rows] * self.rng.choice(_FACTORS, len(at)))

    def _noise(self, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
        size = np.where(self.spreads[at] > 0, self.spreads[at], 1) * np.exp(self.rng.uniform(-1, 2, len(at)))
        self._write(frame, at, rows, frame.values[at, rows] + size * self.rng.choice([-1, 1], len(at)))

    def _sentinel(self, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
        frame.values[at, rows] = self.rng.choice(_SENTINELS, len(at))

    def _negate(self, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
        frame.values[at, rows] *= -1

    def _misspell(self, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
        states = self.rng.choice([CellState.NEAR, CellState.ODD, CellState.NEW], len(at), p=[0.5, 0.2, 0.3])
        frame.states[at, rows] = np.where(self.open[at] & (states == CellState.NEW), CellState.NEAR, states)

    def _relabel(self, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
        frame.values[at, rows] = self.rng.integers(self.sizes[at])

    def _shift_time(self, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
        frame.values[at, rows] += self.rng.choice(_TIME_SHIFTS, len(at)) * self.rng.choice([-1, 1], len(at))

    def _swap_times(self, frame: Frame, at: np.ndarray, rows: np.ndarray) -> None:
        other = np.array([self.gaps[column] for column in at], int)
        fine = frame.states[other, rows] == CellState.OK
        at, other, rows = at[fine], other[fine], rows[fine]
        frame.values[at, rows], frame.values[other, rows] = frame.values[other, rows], frame.values[at, rows]
