"""The options of the commands that score a file."""

from pathlib import Path
from typing import Annotated

import typer

from dqwatch.models.policy import RepairMode
from dqwatch.monitor.cli.options import (
    DATA_FORMS,
    ColumnRepairOption,
    ConfigOption,
    DecimalOption,
    DeviceName,
    DeviceOption,
    EncodingOption,
    EventSlideOption,
    EventWindowOption,
    FalseIncidentRateOption,
    KeyMemoryOption,
    LeastEffectOption,
    ModelArgument,
    RepairOption,
    ReportOption,
    SeedOption,
    WindowSizeOption,
    option,
    repair_policy,
    settings_of,
)
from dqwatch.monitor.settings import FOR_FILES, Settings

INCIDENT = 1  # the exit status
_PLANTED_ERRORS = 200  # set by hand: each percentage is then within 7 points 19 times in 20; more take longer


def check(
    context: typer.Context,
    model: ModelArgument,
    data: Annotated[Path, typer.Argument(help=f"Records: {DATA_FORMS}")],
    findings: Annotated[Path | None, option("findings", "Write a row for each wrong cell here.")] = None,
    repaired: Annotated[Path | None, option("repaired", "Write the data, with repairs made, here.")] = None,
    windows: Annotated[Path | None, option("windows", "Write a JSON line for each window here.")] = None,
    events: Annotated[Path | None, option("events", "Write a JSON line for each alert event here.")] = None,
    event_windows: Annotated[
        Path | None, option("event-windows", "Write a JSON line for each window of event time here.")
    ] = None,
    report: ReportOption = None,
    window_size: WindowSizeOption = Settings.window_size,
    false_incident_rate: FalseIncidentRateOption = Settings.false_incident_rate,
    least_effect: LeastEffectOption = None,
    event_window: EventWindowOption = None,
    event_slide: EventSlideOption = None,
    key_memory: KeyMemoryOption = Settings.key_memory,
    repair: RepairOption = RepairMode.SAFE,
    column_repair: ColumnRepairOption = None,
    encoding: EncodingOption = "utf-8",
    decimal: DecimalOption = None,
    device: DeviceOption = DeviceName.AUTO,
    config: ConfigOption = None,
) -> None:
    """Score a file. Exits with 1 if it holds an incident."""
    settings = settings_of(context, FOR_FILES, repair_policy(repair, column_repair))
    from dqwatch.monitor.commands import check as command
    from dqwatch.monitor.offline.files.base import TextOptions

    outputs = command.CheckPaths(findings, repaired, windows, events, report, event_windows)
    if command.check(model, data, TextOptions(encoding, decimal), outputs, settings, device):
        raise typer.Exit(INCIDENT)


def evaluate(
    model: ModelArgument,
    data: Annotated[Path, typer.Argument(help=f"Clean records that training did not see: {DATA_FORMS}")],
    results: Annotated[Path | None, option("results", "Write a JSON line for each column and kind here.")] = None,
    harm: Annotated[Path | None, option("harm", "Write a JSON line for each column and repair mode here.")] = None,
    report: ReportOption = None,
    errors: Annotated[int, option("errors", "How many to plant of each kind in each column.", min=1)] = _PLANTED_ERRORS,
    seed: SeedOption = 0,
    encoding: EncodingOption = "utf-8",
    decimal: DecimalOption = None,
    device: DeviceOption = DeviceName.AUTO,
    config: ConfigOption = None,
) -> None:
    """Show what each repair mode would change in your own records, then plant errors and show what is caught."""
    from dqwatch.monitor.commands import evaluate as command
    from dqwatch.monitor.offline.files.base import TextOptions

    outputs = command.EvaluationPaths(results, harm, report)
    command.evaluate(model, data, TextOptions(encoding, decimal), outputs, errors, seed, device)
