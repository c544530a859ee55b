"""Train on, and check, pandas and Arrow tables. These names are also those of the `dqwatch` package."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Literal

import pandas as pd
import pyarrow as pa

from dqwatch.models import accepting, model, store, training
from dqwatch.models.errors import InputError
from dqwatch.models.learning.plan import Wishes
from dqwatch.models.nn.devices import train_on
from dqwatch.models.policy import RepairMode, RepairPolicy
from dqwatch.models.recipe import MethodName, Recipe, Role
from dqwatch.models.rulebook.rules_file import read_rules
from dqwatch.monitor.core.verdicts import Status, judge
from dqwatch.monitor.formats.batch import Batch, check_names
from dqwatch.monitor.formats.paths import Paths
from dqwatch.monitor.formats.tabular import dataframes, tables
from dqwatch.monitor.offline.sampling import gather
from dqwatch.monitor.offline.summary import Summary
from dqwatch.monitor.runtime.reload import load_with_rules
from dqwatch.monitor.settings import LEAST_FALSE_FLAG_RATE, MOST_FALSE_FLAG_RATE

Repair = Literal["safe", "likely", "all", "none"]
Device = Literal["auto", "cpu", "cuda"]
_DEFAULTS = Recipe()


@dataclass(frozen=True)
class Result[Table: (pd.DataFrame, pa.Table)]:
    """What `Model.check` found. Its tables are of the kind that was checked, pandas or Arrow.

    Attributes:
        statuses: "clean", "flagged", "repaired" or "unreadable", for each row. One repaired cell makes it "repaired".
        findings: A row for each wrong cell, as from `dqwatch check --findings`. Its `row` is a position, not an index.
        repaired: A copy with the repairs made, and the same index and types. A repair that a column's type cannot
            hold is not made.
        error_ratio: The share of rows that are not clean.
        incidents: A sentence for each incident that the rows would open as a stream, in their order.
        model: The id of the model that judged them.
    """

    statuses: list[str]
    findings: Table
    repaired: Table
    error_ratio: float
    incidents: list[str]
    model: str


class Model:
    """What has been learned from clean records. It comes from `train` or `load`, and no method changes it."""

    def __init__(self, learned: model.TrainedModel) -> None:
        self._model = learned

    @property
    def id(self) -> str:
        """The first 12 digits of the model file's checksum, by which findings, headers and events name the model.

        Where rules change what it finds, a plus and their version follow.
        """
        return self._model.id

    @property
    def roles(self) -> dict[str, str]:
        """What each column is taken for, such as `number` or `category`, by name. `train` can override these."""
        return {column.name: column.role.value for column in self._model.columns}

    def describe(self) -> str:
        """Lines of text on what was learned, such as the relations and the usual error ratio."""
        return "\n".join(self._model.describe(whole=True))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, for `load` or any command. A file that is there is replaced atomically.

        Rules are no part of that file.
        """
        store.save(self._model, Path(path))

    def accept(self, column: str, *values: str) -> Model:
        """A new model to which these values of a category are no findings. It needs no training.

        Args:
            column: A column with the role `category`.
            *values: The new values that are right.

        Raises:
            InputError: The model has no such column, or it is no category.
        """
        rules = self._model.rules
        return Model(accepting.accept(self._model, {column: values}).with_rules(rules.file if rules else None))

    def with_rules(self, path: str | os.PathLike[str] | None) -> Model:
        """A new model under the rules in this file, in place of any that it had. With None, it has none.

        Raises:
            InputError: The file is missing or has a mistake, whose line and cause the message gives.
        """
        return Model(self._model.with_rules(None if path is None else read_rules(Path(path))))

    def learned_rules(self) -> str:
        """The text of a rules file with the learned relations, to be kept, changed or switched off."""
        from dqwatch.models.rulebook.learned import write_learned

        return write_learned(self._model.parts, self._model.types)

    def check[Table: (pd.DataFrame, pa.Table)](
        self, data: Table, repair: Repair = "safe", column_repair: Mapping[str, Repair] | None = None
    ) -> Result[Table]:
        """Find the wrong cells of a table, and repair a copy of it. `data` stays as it is.

        Args:
            data: A pandas DataFrame or an Arrow Table. Columns that the model does not know are not checked.
            repair: "safe" writes what the record itself proves. "likely" also undoes typos, units and swaps with no
                such proof, "all" also writes guesses, and "none" only flags.
            column_repair: Other modes for single columns, by name.

        Raises:
            InputError: A required column is missing, or an argument names a mode or a column that there is not.
        """
        modes = {name: _choice("column_repair", mode, RepairMode) for name, mode in (column_repair or {}).items()}
        policy = RepairPolicy(_choice("repair", repair, RepairMode), modes)
        flat = _flat(data, Paths(column.name for column in self._model.columns if not column.inner))
        check_names("the table", flat.column_names, self._model.columns)
        summary = Summary(self._model)
        verdicts = summary.recall(judge(self._model, Batch(flat), policy))
        if isinstance(data, pd.DataFrame):
            repaired, written = dataframes.edited_dataframe(data, flat, verdicts.repairs)
        else:
            edits, written = tables.edits_of(data, verdicts.repairs)
            repaired = tables.edited(data, edits)
        verdicts = verdicts.with_repairs(written)
        findings = tables.findings_table(summary.add(verdicts), self.id)
        summary.finish()
        statuses = [Status.CLEAN.value] * len(data)
        for row in verdicts.errors():
            statuses[row] = verdicts.status(row).value
        findings = findings.to_pandas() if isinstance(data, pd.DataFrame) else findings
        return Result(statuses, findings, repaired, summary.error_ratio, summary.incidents, self.id)


def train(
    data: pd.DataFrame | pa.Table,
    *,
    roles: Mapping[str, str] | None = None,
    false_flag_rate: float = _DEFAULTS.false_flag_rate,
    seed: int = 0,
    method: Literal["default", "dquag", "cdc"] = "default",
    device: Device = "auto",
    type_field: str | None = None,
    key: str | None = None,
    time: str | None = None,
) -> Model:
    """Learn a model from records that are mostly clean.

    Args:
        data: A pandas DataFrame or an Arrow Table, with its rows in the order they came, so that counters and
            changing values are recognised. Of a large one, evenly spread stretches are used.
        roles: Roles by column, in place of those that training would choose: "number", "category", "time",
            "counter", "identifier", "text", "ignore", "array", "tuple", "map" or "json".
        false_flag_rate: The largest share of clean records to flag, from 0.00001 to 0.5. A lower one needs more
            rows: 199 for 0.01, and 1,998 for 0.001.
        seed: On the CPU of one machine, the same data and seed give the same model.
        method: "dquag" and "cdc" are the papers' methods as published, for comparison.
        device: Where the networks run. "auto" takes a CUDA device if there is one that works.
        type_field: The column that says which type a record is, or "none". Without it, training looks for one.
        key: The column that names a record's entity, such as a device, so that its records are checked in sequence.
        time: The column with the event time, by which volume and lateness are checked.

    Raises:
        InputError: There are too few rows, or the data or an argument cannot be used.
    """
    if not LEAST_FALSE_FLAG_RATE <= false_flag_rate <= MOST_FALSE_FLAG_RATE:
        limits = f"from {LEAST_FALSE_FLAG_RATE:.5f} to {MOST_FALSE_FLAG_RATE}"
        raise InputError(f"false_flag_rate must be {limits}, not {false_flag_rate}")
    flat = _flat(data, None)
    check_names("the table", flat.column_names, None)
    recipe = Recipe(
        _choice("method", method, MethodName),
        false_flag_rate,
        seed,
        type_field=type_field,
        key_field=key,
        time_field=time,
    )
    wishes = Wishes({name: _choice("roles", role, Role) for name, role in (roles or {}).items()})
    sample = gather([Batch(flat)], recipe=recipe)
    draft = training.draft(sample.table, recipe, wishes, sample.timeline, sample.source)
    return Model(train_on(device, lambda chosen: training.train(draft, chosen)))


def load(path: str | os.PathLike[str], device: Device = "auto", rules: str | os.PathLike[str] | None = None) -> Model:
    """Read a model file, from `Model.save` or `dqwatch train`.

    Args:
        path: The model file.
        device: Where the networks run. "auto" takes a CUDA device only if it judges a trial batch as the CPU does.
        rules: A rules file. Without it, `orders.dqw` takes `orders.rules.sql` beside it, if there is one.

    Raises:
        InputError: The file is missing, damaged or of a newer format, or "cuda" is asked for and there is none.
            Or the rules file has a mistake.
    """
    return Model(load_with_rules(Path(path), device, None if rules is None else Path(rules)))


def _choice[Choice: StrEnum](name: str, given: str, choices: type[Choice]) -> Choice:
    if given not in list(choices):
        raise InputError(f"{name} takes {'|'.join(choices)}, not {given!r}")
    return choices(given)


def _flat(data: object, known: Paths | None) -> pa.Table:
    if isinstance(data, pd.DataFrame):
        return dataframes.arrow_table_of(data, known)
    if isinstance(data, pa.Table):
        return tables.flattened(data, known.leaves if known else ())
    raise InputError(f"the data must be a pandas DataFrame or an Arrow Table, not {type(data).__name__}")
