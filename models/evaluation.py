"""Plant errors of each kind in clean records, and count what a model catches and restores."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass

import numpy as np
import pyarrow as pa

from dqwatch.models.causes.catalogue import CAUSES, KNOWN_CAUSES
from dqwatch.models.causes.planting import CleanCell, CleanRecords, Texts
from dqwatch.models.data.cells import as_texts
from dqwatch.models.data.columns import CellState
from dqwatch.models.model import TrainedModel
from dqwatch.models.policy import RepairMode, RepairPolicy
from dqwatch.models.recipe import Role
from dqwatch.models.records.part import Part
from dqwatch.models.structure.record_types import UNKNOWN_TYPE

KNOWN_KINDS = tuple(cause.name for cause in KNOWN_CAUSES)
OTHER_KINDS = tuple(cause.name for cause in CAUSES if cause not in KNOWN_CAUSES)


@dataclass
class Trial:
    """What came of planting one cause in one column of many records."""

    column: str
    kind: str
    planted: int
    caught: int  # flagged in that column
    restored: int  # repaired to exactly the true value, by `safe`
    misrepaired: int  # rows in which `safe` wrote anything else
    restored_likely: int
    misrepaired_likely: int


@dataclass
class Grid:
    """One of the trials' counts in percent of those planted, for each column and for all, by kind."""

    name: str
    title: str
    kinds: list[str]
    percentages: dict[str, list[int | None]]


def grids(trials: Sequence[Trial]) -> list[Grid]:
    """The tables that `evaluate` and the report show."""
    return [
        _grid("caught", "Planted errors caught, of causes that repairs know", trials, "caught", KNOWN_KINDS),
        _grid("caught_other", "Planted errors caught, of other kinds", trials, "caught", OTHER_KINDS),
        _grid("restored", "Restored to the true value by safe", trials, "restored", KNOWN_KINDS),
        _grid("restored_likely", "Restored to the true value by likely", trials, "restored_likely", KNOWN_KINDS),
    ]


def _grid(name: str, title: str, trials: Sequence[Trial], count: str, kinds: Sequence[str]) -> Grid:
    shown = [kind for kind in kinds if any(trial.kind == kind for trial in trials)]
    groups: dict[str, list[Trial]] = {}
    for trial in (trial for trial in trials if trial.kind in shown):
        groups.setdefault(trial.column, []).append(trial)
    groups["(all)"] = [*trials]

    def share(own: list[Trial], kind: str) -> int | None:
        own = [trial for trial in own if trial.kind == kind]
        return round(100 * sum(getattr(one, count) for one in own) / sum(one.planted for one in own)) if own else None

    return Grid(name, title, shown, {column: [share(own, kind) for kind in shown] for column, own in groups.items()})


def misrepairs(trials: Sequence[Trial]) -> list[str]:
    """How often a repair made a spoilt record no better, in sentences."""
    sentences = []
    for kinds, words in ((KNOWN_KINDS, "causes that repairs know"), (OTHER_KINDS, "other kinds of error")):
        own = [trial for trial in trials if trial.kind in kinds]
        planted = sum(trial.planted for trial in own)
        safe = sum(trial.misrepaired for trial in own)
        likely = sum(trial.misrepaired_likely for trial in own)
        sentences.append(
            f"Of {planted:,} records spoilt by {words}, safe wrote a wrong value in {safe:,} and likely in {likely:,}."
        )
    return sentences


def evaluate(model: TrainedModel, table: pa.Table, per_trial: int, rng: np.random.Generator) -> Iterator[Trial]:
    """A trial for each cause in each column of each part. `table` holds clean records that training did not see.

    A type gets its share of the errors, and an item is judged as if it were the only one of its record.
    """
    records = model.shredded(table)
    for part in (part for part in model.parts if part.record_type != UNKNOWN_TYPE and part.columns):
        rows = records.rows(part.level, part.record_type)
        if len(rows):
            arrays = records.arrays(part.level, rows, part.names, part.aggregates)
            yield from _trials(part, arrays, math.ceil(per_trial * len(rows) / len(records.levels[part.level])), rng)


def merged(trials: Iterable[Trial]) -> list[Trial]:
    """One trial for each column and kind in which anything was planted, over all the types that have the column."""
    counts: dict[tuple[str, str], np.ndarray] = {}
    for column, kind, *own in map(astuple, trials):
        counts[column, kind] = counts.get((column, kind), 0) + np.array(own)
    return [Trial(*place, *own.tolist()) for place, own in counts.items() if own[0]]


def _trials(part: Part, arrays: list[pa.Array], per_trial: int, rng: np.random.Generator) -> Iterator[Trial]:
    frame = part.framer.frame(arrays)
    for at, column in enumerate(part.columns):
        usable = np.flatnonzero((frame.states[at] == CellState.OK) | (frame.states[at] == CellState.NEW))
        if column.role is Role.IGNORE or column.borrowed or not len(usable):
            continue
        rows = rng.permutation(usable)[:per_trial]
        clean = {name: as_texts(array.take(rows)).to_pylist() for name, array in zip(part.names, arrays)}
        others = as_texts(arrays[at].take(rng.choice(usable, len(rows)))).to_pylist()
        deviation = frame.values[at, usable].std()
        cells = [
            CleanCell(column, text, value, deviation, another, rng)
            for text, value, another in zip(clean[column.name], frame.values[at, rows].tolist(), others)
        ]
        records = CleanRecords([one for one in part.columns if not one.borrowed], clean, column, cells, rng)
        truth = _meanings(part, clean)
        for cause in CAUSES:
            if column.role in cause.roles and (dirty := cause.spoil(records)):
                yield _trial(part, clean, truth, dirty, at, cause.name)


def _trial(part: Part, clean: Texts, truth: np.ndarray, dirty: Texts, at: int, kind: str) -> Trial:
    name = part.names[at]
    planted = np.array(clean[name], object) != np.array(dirty[name], object)
    planted &= (truth[at] != _meanings(part, dirty)[at]) | (part.columns[at].shape is not None)
    caught = np.zeros(len(planted), bool)
    outcomes = []
    for mode in (RepairMode.SAFE, RepairMode.LIKELY):
        repaired = {column: list(texts) for column, texts in dirty.items()}
        changed = np.zeros(truth.shape, bool)
        for finding in part.check(_as_table(dirty), RepairPolicy(mode)).reported():
            caught[finding.row] |= finding.column == name
            if finding.applied:
                changed[part.names.index(finding.column), finding.row] = True
                repaired[finding.column][finding.row] = finding.suggested
        right = _meanings(part, repaired) == truth
        outcomes += [changed[at] & right[at], (changed & ~right).any(0)]
    return Trial(name, kind, *(int(np.count_nonzero(planted & mask)) for mask in (planted, caught, *outcomes)))


def _as_table(texts: Texts) -> pa.Table:
    return pa.table({name: pa.array(cells, pa.string()) for name, cells in texts.items()})


def _meanings(part: Part, texts: Texts) -> np.ndarray:
    """[column, row]: equal where two cells mean the same."""
    frame = part.framer.frame(part.framer.arrays(_as_table(texts)))
    return np.nan_to_num(frame.values) + 1j * frame.states
