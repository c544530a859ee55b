"""Train on, and check, pandas and Arrow tables. These names are also those of the `dqwatch` package."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Generic, Literal, TypeVar

import pandas as pd
import pyarrow as pa

from dqwatch.models import accepting, model, store, training
from dqwatch.models.data.columns import Role
from dqwatch.models.data.repairs import RepairMode, RepairPolicy
from dqwatch.models.errors import InputError
from dqwatch.models.nn.devices import choose_device
from dqwatch.models.placement import load_model
from dqwatch.models.profiling.roles import profile_columns
from dqwatch.models.recipe import MethodName, Recipe
from dqwatch.monitor.core.verdicts import Status, judge
from dqwatch.monitor.formats import dataframes, tables
from dqwatch.monitor.formats.batch import Batch, check_names
from dqwatch.monitor.offline.sampling import gather
from dqwatch.monitor.offline.summary import Summary
from dqwatch.monitor.settings import Settings

Table = TypeVar("Table", pd.DataFrame, pa.Table)
_Choice = TypeVar("_Choice", bound=StrEnum)
Repair = Literal["safe", "likely", "all", "none"]
Device = Literal["auto", "cpu", "cuda"]


@dataclass(frozen=True)
class Result(Generic[Table]):
    statuses: list[str]  # "clean", "flagged" or "repaired", for each row
    findings: Table  # as from `dqwatch check --findings`
    repaired: Table  # a copy, with the repairs made
    error_ratio: float
    incidents: list[str]  # a sentence for each
    model: str


class Model:
    """From `train` or `load`."""

    def __init__(self, learned: model.TrainedModel) -> None:
        self._model = learned

    @property
    def id(self) -> str:
        return self._model.id

    @property
    def roles(self) -> dict[str, str]:
        return {column.name: column.role.value for column in self._model.columns}

    def describe(self) -> str:
        return "\n".join(self._model.describe(whole=True))

    def save(self, path: str | os.PathLike[str]) -> None:
        store.save(self._model, Path(path))

    def accept(self, column: str, *values: str) -> "Model":
        """A model to which these new values of a category are no findings."""
        return Model(accepting.accept(self._model, {column: values}))

    def check(
        self, data: Table, repair: Repair = "safe", column_repair: Mapping[str, Repair] | None = None
    ) -> Result[Table]:
        modes = {name: _choice("column_repair", mode, RepairMode) for name, mode in (column_repair or {}).items()}
        policy, table = RepairPolicy(_choice("repair", repair, RepairMode), modes), _arrow(data)
        flat, columns = tables.flattened(table), {column.name: column for column in self._model.columns}
        check_names("the table", flat.column_names, self._model.columns)
        verdicts = judge(self._model, Batch(flat), policy)
        edits, written = tables.edits_of(table, verdicts.batch, verdicts.repairs)
        verdicts = verdicts.with_repairs(written)
        summary = Summary(self._model, Settings.window_size)
        findings = tables.findings_table(summary.add(verdicts), self.id)
        summary.finish()
        statuses = [Status.CLEAN.value] * table.num_rows
        for row in verdicts.findings:
            statuses[row] = verdicts.status(row).value
        if isinstance(data, pd.DataFrame):
            repaired = dataframes.edited_dataframe(data, edits, written, columns)
            findings = findings.to_pandas()
        else:
            repaired = tables.edited(table, edits)
        return Result(statuses, findings, repaired, summary.error_ratio, summary.incidents, self.id)


def train(
    data: pd.DataFrame | pa.Table,
    *,
    roles: Mapping[str, str] | None = None,
    false_flag_rate: float = 0.01,
    seed: int = 0,
    method: Literal["default", "dquag", "cdc"] = "default",
    device: Device = "auto",
) -> Model:
    """`data` holds clean records in the order they came."""
    if not 1e-5 <= false_flag_rate <= 0.5:
        raise InputError(f"false_flag_rate must be from 0.00001 to 0.5, not {false_flag_rate}")
    flat = tables.flattened(_arrow(data))
    check_names("the table", flat.column_names, None)
    table, recipe = gather([Batch(flat)]).table, Recipe(_choice("method", method, MethodName), false_flag_rate, seed)
    columns = profile_columns(table, {name: _choice("roles", role, Role) for name, role in (roles or {}).items()})
    return Model(training.train(table, columns, recipe, choose_device(device)))


def load(path: str | os.PathLike[str], device: Device = "auto") -> Model:
    return Model(load_model(Path(path), device))


def _choice(name: str, given: str, choices: type[_Choice]) -> _Choice:
    if given not in list(choices):
        raise InputError(f"{name} takes {'|'.join(choices)}, not {given!r}")
    return choices(given)


def _arrow(data: object) -> pa.Table:
    if not isinstance(data, pd.DataFrame | pa.Table):
        raise InputError(f"the data must be a pandas DataFrame or an Arrow Table, not {type(data).__name__}")
    return dataframes.arrow_table_of(data) if isinstance(data, pd.DataFrame) else data
