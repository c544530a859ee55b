"""`dqwatch evaluate`."""

from contextlib import ExitStack
from pathlib import Path

import msgspec
import numpy as np
from rich.console import Console
from rich.progress import track

from dqwatch.models import evaluation
from dqwatch.models.atomic import replacing
from dqwatch.models.errors import InputError
from dqwatch.models.evaluation import Trial, kinds_of, percentages
from dqwatch.models.findings import SAFE_REPAIRS
from dqwatch.monitor.commands.loading import load_model
from dqwatch.monitor.commands.terminal import console, say, table_of
from dqwatch.monitor.files.base import TextOptions, require_distinct
from dqwatch.monitor.files.opening import open_data
from dqwatch.monitor.formats.batch import Batch
from dqwatch.monitor.report.page import render
from dqwatch.monitor.sampling import gather
from dqwatch.monitor.summary import Summary
from dqwatch.monitor.verdicts import Status, judge


def evaluate(
    model_path: Path,
    data_path: Path,
    options: TextOptions,
    results: Path | None,
    report: Path | None,
    errors: int,
    seed: int,
    device: str,
) -> None:
    require_distinct([model_path, data_path], [results, report])
    model = load_model(model_path, device)
    with ExitStack() as stack:
        results, report = (path and stack.enter_context(replacing(path)) for path in (results, report))
        table = gather(chunk.batch for chunk in open_data(data_path, model.columns, options).chunks()).table
        if not table.num_rows:
            raise InputError(f"{data_path} has no records")
        summary = Summary(model, 1000)
        summary.add(judge(model, Batch(table), SAFE_REPAIRS))
        summary.finish()
        planted = evaluation.evaluate(model, table, errors, np.random.default_rng(seed))
        trials = [trial for trial in track(planted, "Planting errors", console=Console(stderr=True)) if trial.planted]
        if results:
            results.write_bytes(msgspec.json.Encoder().encode_lines(trials))
        if report:
            report.write_text(render(summary, data_path.name, trials), "utf-8")
    _show(summary, trials)


def _show(summary: Summary, trials: list[Trial]) -> None:
    rows, changed = summary.statuses.total(), summary.statuses[Status.REPAIRED]
    flagged = rows - summary.statuses[Status.CLEAN]
    say(f"Of {rows:,} records as they are, {flagged:,} are flagged and {changed:,} changed.")
    for title, count in (("caught", "caught"), ("restored to the true value", "restored")):
        say()
        say(f"Planted errors {title}, in percent:", "bold")
        lines = ((name, *("" if p is None else p for p in own)) for name, own in percentages(trials, count).items())
        grid = table_of(("Column", *(f">{kind}" for kind in kinds_of(trials))), lines)
        grid.padding = 0
        console.print(grid)
    misrepaired, total = sum(trial.misrepaired for trial in trials), sum(trial.planted for trial in trials)
    say(f"A repair wrote a wrong value in {misrepaired:,} of {total:,} spoilt records.")
