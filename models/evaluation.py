"""Plant errors of each kind in clean records, and count what a model catches and restores."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from dqwatch.models.cells import as_texts, text_of
from dqwatch.models.columns import Column, Role, State
from dqwatch.models.model import Model

_NEXT_KEY = dict(zip("qwertyuiopasdfghjklzxcvbnm", "wertyuioposdfghjklkxcvbnmn"))
_MEASURED = (Role.NUMBER, Role.CATEGORY, Role.TIME)


@dataclass
class Trial:
    column: str
    kind: str
    planted: int
    caught: int  # flagged in that column
    restored: int  # repaired to exactly the true value
    misrepaired: int  # rows in which a repair wrote anything else


@dataclass
class _Cell:
    """A clean cell, and what a spoiler may draw on."""

    column: Column
    text: str
    value: float
    spread: float
    another: str  # the same column in another row
    rng: np.random.Generator

    def number(self, value: float) -> str | None:
        return text_of(round(value, self.column.decimals))


def _typo(cell: _Cell) -> str:
    places = [match.start() for match in re.finditer("[a-zA-Z]", cell.text)]
    if not places:
        return cell.text
    at = cell.rng.choice(places)
    key = _NEXT_KEY[cell.text[at].lower()]
    return cell.text[:at] + (key.upper() if cell.text[at].isupper() else key) + cell.text[at + 1 :]


def _another_zone(cell: _Cell) -> str:
    seconds = cell.value + 3600 * cell.rng.choice([-8, -5, -1, 1, 2, 9])
    return datetime.fromtimestamp(seconds, UTC).isoformat() if 0 < seconds < 1e11 else cell.text


_SPOILERS: dict[str, tuple[tuple[Role, ...], Callable[[_Cell], str | None]]] = {
    "missing": ((*_MEASURED, Role.COUNTER, Role.IDENTIFIER, Role.TEXT), lambda cell: None),
    "typo": ((Role.CATEGORY,), _typo),
    "case": ((Role.CATEGORY,), lambda cell: cell.text.swapcase() + " "),
    "unit": ((Role.NUMBER, Role.COUNTER), lambda cell: f"{cell.text} units"),
    "scale": ((Role.NUMBER,), lambda cell: cell.number(cell.value * cell.rng.choice([10, 100, 1000]))),
    "sign": ((Role.NUMBER,), lambda cell: cell.number(-cell.value)),
    "noise": ((Role.NUMBER,), lambda cell: cell.number(cell.value + 3 * cell.spread * cell.rng.normal())),
    "zone": ((Role.TIME,), _another_zone),
    "other": (_MEASURED, lambda cell: cell.another),
}


def kinds_of(trials: Sequence[Trial]) -> list[str]:
    return [kind for kind in (*_SPOILERS, "swap") if any(trial.kind == kind for trial in trials)]


def percentages(trials: Sequence[Trial], count: str) -> dict[str, list[int | None]]:
    """For each column and for all, one of the trials' counts as a share of those planted, by `kinds_of`."""
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(trial.column, []).append(trial)

    def share(own: list[Trial]) -> int | None:
        return round(100 * sum(getattr(one, count) for one in own) / sum(one.planted for one in own)) if own else None

    kinds, groups["(all)"] = kinds_of(trials), [*trials]
    return {name: [share([one for one in own if one.kind == kind]) for kind in kinds] for name, own in groups.items()}


def evaluate(model: Model, table: pa.Table, per_trial: int, rng: np.random.Generator) -> Iterator[Trial]:
    """`table` holds clean records that the model was not trained on."""
    framer, columns = model.framer, model.columns
    arrays = framer.arrays(table)
    frame = framer.frame(arrays)
    for at, column in enumerate(columns):
        usable = np.flatnonzero((frame.states[at] == State.OK) | (frame.states[at] == State.NEW))
        if column.role is Role.IGNORE or not len(usable):
            continue
        rows = rng.permutation(usable)[:per_trial]
        clean = {c.name: as_texts(array.take(rows)).to_pylist() for c, array in zip(columns, arrays)}
        others, spread = as_texts(arrays[at].take(rng.choice(usable, len(rows)))), frame.values[at, usable].std()
        cells = [
            _Cell(column, text, value, spread, another, rng)
            for text, value, another in zip(clean[column.name], frame.values[at, rows].tolist(), others.to_pylist())
        ]
        for kind, (roles, spoil) in _SPOILERS.items():
            if column.role in roles:
                yield _trial(model, clean, clean | {column.name: [*map(spoil, cells)]}, at, kind)
        peers = [c.name for c in columns if c.role is column.role and c is not column and c.role in _MEASURED]
        if peers:
            dirty = {name: list(texts) for name, texts in clean.items()}
            for row, peer in enumerate(rng.choice(peers, len(rows))):
                dirty[column.name][row], dirty[peer][row] = clean[peer][row], clean[column.name][row]
            yield _trial(model, clean, dirty, at, "swap")


def _trial(
    model: Model, clean: dict[str, list[str | None]], dirty: dict[str, list[str | None]], at: int, kind: str
) -> Trial:
    def as_table(texts: dict[str, list[str | None]]) -> pa.Table:
        return pa.table({name: pa.array(cells, pa.string()) for name, cells in texts.items()})

    def as_values(texts: dict[str, list[str | None]]) -> np.ndarray:
        """Equal where two cells mean the same."""
        frame = model.framer.frame(model.framer.arrays(as_table(texts)))
        return np.nan_to_num(frame.values) + 1j * frame.states

    name, truth, spoilt = model.columns[at].name, as_values(clean), as_values(dirty)
    planted = np.array(clean[name], object) != np.array(dirty[name], object)
    planted &= (truth[at] != spoilt[at]) | (model.columns[at].role is Role.CATEGORY)
    caught, changed = np.zeros(len(planted), bool), np.zeros(truth.shape, bool)
    repaired, places = {column: list(texts) for column, texts in dirty.items()}, {n: i for i, n in enumerate(dirty)}
    for finding in model.check(as_table(dirty)).findings:
        caught[finding.row] |= finding.column == name
        if finding.applied:
            changed[places[finding.column], finding.row] = True
            repaired[finding.column][finding.row] = finding.suggested
    right = as_values(repaired) == truth
    counts = (planted, caught, changed[at] & right[at], (changed & ~right).any(0))
    return Trial(name, kind, *(int(np.count_nonzero(planted & mask)) for mask in counts))
