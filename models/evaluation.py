"""Plant errors of each kind in clean records, and count what a model catches and restores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dqwatch.models.data.cells import as_texts
from dqwatch.models.data.columns import CellState, Role
from dqwatch.models.data.repairs import RepairMode, RepairPolicy
from dqwatch.models.model import TrainedModel
from dqwatch.models.spoilers import KNOWN_KINDS, MEASURED, OTHER_KINDS, SPOILERS, SWAP, Cell

Texts = dict[str, list[str | None]]  # by column


@dataclass
class Trial:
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
    """`table` holds clean records that the model was not trained on."""
    framer, columns = model.framer, model.columns
    arrays = framer.arrays(table)
    frame = framer.frame(arrays)
    for at, column in enumerate(columns):
        usable = np.flatnonzero((frame.states[at] == CellState.OK) | (frame.states[at] == CellState.NEW))
        if column.role is Role.IGNORE or not len(usable):
            continue
        rows = rng.permutation(usable)[:per_trial]
        clean = {c.name: as_texts(array.take(rows)).to_pylist() for c, array in zip(columns, arrays)}
        others, spread = as_texts(arrays[at].take(rng.choice(usable, len(rows)))), frame.values[at, usable].std()
        cells = [
            Cell(column, text, value, spread, another, rng)
            for text, value, another in zip(clean[column.name], frame.values[at, rows].tolist(), others.to_pylist())
        ]
        for kind, (roles, spoil) in SPOILERS.items():
            if column.role in roles:
                yield _trial(model, clean, clean | {column.name: [*map(spoil, cells)]}, at, kind)
        peers = [c.name for c in columns if c.role is column.role and c is not column and c.role in MEASURED]
        if peers:
            dirty = {name: list(texts) for name, texts in clean.items()}
            for row, peer in enumerate(rng.choice(peers, len(rows))):
                dirty[column.name][row], dirty[peer][row] = clean[peer][row], clean[column.name][row]
            yield _trial(model, clean, dirty, at, SWAP)


def _trial(model: TrainedModel, clean: Texts, dirty: Texts, at: int, kind: str) -> Trial:
    name, truth, spoilt = model.columns[at].name, _meanings(model, clean), _meanings(model, dirty)
    planted = np.array(clean[name], object) != np.array(dirty[name], object)
    planted &= (truth[at] != spoilt[at]) | (model.columns[at].shape is not None)
    caught, outcomes = np.zeros(len(planted), bool), []
    for mode in (RepairMode.SAFE, RepairMode.LIKELY):
        repaired, changed = {column: list(texts) for column, texts in dirty.items()}, np.zeros(truth.shape, bool)
        for finding in model.check(_as_table(dirty), RepairPolicy(mode)).reported():
            caught[finding.row] |= finding.column == name
            if finding.applied:
                changed[model.names.index(finding.column), finding.row] = True
                repaired[finding.column][finding.row] = finding.suggested
        right = _meanings(model, repaired) == truth
        outcomes += [changed[at] & right[at], (changed & ~right).any(0)]
    return Trial(name, kind, *(int(np.count_nonzero(planted & mask)) for mask in (planted, caught, *outcomes)))


def _as_table(texts: Texts) -> pa.Table:
    return pa.table({name: pa.array(cells, pa.string()) for name, cells in texts.items()})


def _meanings(model: TrainedModel, texts: Texts) -> np.ndarray:
    """[column, row]: equal where two cells mean the same."""
    frame = model.framer.frame(model.framer.arrays(_as_table(texts)))
    return np.nan_to_num(frame.values) + 1j * frame.states
