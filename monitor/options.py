"""Options that come from the command line, a DQWATCH_* variable or a TOML file, in that order."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from dqwatch.models.errors import InputError

Choice = TypeVar("Choice", bound=StrEnum)
_KAFKA_VARIABLES = "DQWATCH_KAFKA_"


def option(name: str, help: str, *aliases: str, **settings: Any) -> Any:
    variable = "DQWATCH_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", *aliases, help=help, envvar=variable, show_envvar=False, **settings)


def _read_config(context: typer.Context, path: Path | None) -> Path | None:
    """One file serves every command, so each takes the keys that it has."""
    if path is None:
        return None
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    commands = getattr(context.find_root().command, "commands", {}).values()
    known = {parameter.name for command in commands for parameter in command.params}
    defaults = {}
    for key, value in settings.items():
        if (name := key.replace("-", "_")) not in known:
            raise InputError(f"{path} has the key {key!r}, which is no option of dqwatch")
        defaults[name] = _assignments(value) if isinstance(value, dict) else value
    context.default_map = defaults
    context.meta["kafka"] = defaults.pop("kafka", [])
    return path


def _assignments(table: Mapping[str, Any], prefix: str = "") -> list[str]:
    """TOML reads `sasl.username = "a"` as nested tables."""
    found = []
    for key, value in table.items():
        if isinstance(value, dict):
            found += _assignments(value, f"{prefix}{key}.")
        else:
            found.append(f"{prefix}{key}={str(value).lower() if isinstance(value, bool) else value}")
    return found


def kafka_properties(context: typer.Context, given: list[str] | None) -> dict[str, str]:
    """Properties from the three places add up, so that a secret can stay in a variable."""
    variables = [
        f"{name.removeprefix(_KAFKA_VARIABLES).lower().replace('_', '.')}={value}"
        for name, value in os.environ.items()
        if name.startswith(_KAFKA_VARIABLES)
    ]
    assignments = [*context.meta.get("kafka", []), *variables, *(given or [])]
    if not all("=" in assignment for assignment in assignments):
        raise InputError("--kafka takes PROPERTY=VALUE")
    return {name.strip(): value for name, _, value in (assignment.partition("=") for assignment in assignments)}


def by_column(name: str, assignments: Iterable[str] | None, choices: type[Choice]) -> dict[str, Choice]:
    found = {}
    for assignment in assignments or ():
        column, _, choice = assignment.rpartition("=")
        if not column or choice not in list(choices):
            raise InputError(f"--{name} takes COLUMN={'|'.join(choices)}, not {assignment!r}")
        found[column] = choices(choice)
    return found


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


class Delivery(StrEnum):
    EXACTLY_ONCE = "exactly-once"
    AT_LEAST_ONCE = "at-least-once"


class DecimalMark(StrEnum):
    POINT = "."
    COMMA = ","


ConfigOption = Annotated[
    Path | None, option("config", "A TOML file whose keys are option names.", callback=_read_config, is_eager=True)
]
ModelArgument = Annotated[Path, typer.Argument(envvar="DQWATCH_MODEL", show_envvar=False, help="A model file.")]
DeviceOption = Annotated[Device, option("device", "Where the networks run; auto takes CUDA if there is a device.")]
KafkaOption = Annotated[list[str] | None, option("kafka", "A librdkafka property.", "-X", metavar="PROPERTY=VALUE")]
EncodingOption = Annotated[str, option("encoding", "The text encoding of a CSV file.")]
DecimalOption = Annotated[DecimalMark | None, option("decimal", "A CSV file's decimal mark, where it is unclear.")]
WindowSizeOption = Annotated[int, option("window-size", "Records in a window.", min=1, max=10_000_000)]
ColumnRepairOption = Annotated[
    list[str] | None, option("column-repair", "Overrides --repair for one column.", metavar="COLUMN=MODE")
]
