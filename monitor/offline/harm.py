"""Count what each repair mode would change in records that nobody has spoilt."""

from collections import Counter
from collections.abc import Mapping

import msgspec

from dqwatch.models.data.findings import report
from dqwatch.models.model import TrainedModel
from dqwatch.models.policy import RepairMode
from dqwatch.monitor.core.verdicts import Verdicts

MODES = (RepairMode.SAFE, RepairMode.LIKELY, RepairMode.ALL)  # the surest first
_MOST_EXAMPLES = 3  # for each column and mode, as docs/commands.md states; set by hand to keep the output short


class Change(msgspec.Struct):
    """One cell that a repair would change: its value and the new one as text, where None is null."""

    row: int
    reason: str
    observed: str | None
    suggested: str | None


class ColumnHarm(msgspec.Struct):
    """What one repair mode would change in one column."""

    column: str
    mode: RepairMode
    changed: int = 0  # records
    examples: list[Change] = []  # of different values


class Harm:
    """Counts the changes that each of the `MODES` would make in records that are taken to be right."""

    def __init__(self, model: TrainedModel) -> None:
        self.records: Counter[RepairMode] = Counter()  # with a change in any column
        self.by_column = {name: [ColumnHarm(name, mode) for mode in MODES] for name in model.names}

    def add(self, by_mode: Mapping[RepairMode, Verdicts], first_row: int) -> None:
        """Count a batch by its verdicts under each of the `MODES`."""
        for index, mode in enumerate(MODES):
            verdicts = by_mode[mode]
            places = verdicts.batch.places()
            self.records[mode] += len(verdicts.repairs)
            for position, repairs in verdicts.repairs.items():
                findings = report(first_row + places[position], verdicts.findings[position], repairs)
                for finding in (finding for finding in findings if finding.applied):
                    change = Change(finding.row, finding.reason, finding.observed, finding.suggested)
                    _count(self.by_column[finding.column][index], change)

    def harmed(self) -> list[list[ColumnHarm]]:
        """The columns that any mode changes, each by `MODES`, those that the surer modes change most first."""
        found = (own for own in self.by_column.values() if any(harm.changed for harm in own))
        return sorted(found, key=lambda own: [-harm.changed for harm in own])

    def examples(self) -> list[tuple[ColumnHarm, Change]]:
        """Each under the surest mode that makes it, the surest first."""
        found: dict[tuple[str, str | None], tuple[ColumnHarm, Change]] = {}
        for harm in (harm for by_mode in zip(*self.harmed()) for harm in by_mode):
            for change in harm.examples:
                found.setdefault((harm.column, change.observed), (harm, change))
        return [*found.values()]


def _count(harm: ColumnHarm, change: Change) -> None:
    harm.changed += 1
    if len(harm.examples) < _MOST_EXAMPLES and all(change.observed != shown.observed for shown in harm.examples):
        harm.examples.append(change)
