"""`dqwatch evaluate`."""

from pathlib import Path

import msgspec
import numpy as np
from rich.console import Console
from rich.progress import track

from dqwatch.models import evaluation
from dqwatch.models.atomic import replacing
from dqwatch.models.errors import InputError
from dqwatch.models.evaluation import KINDS, Trial
from dqwatch.monitor.commands.loading import load_model
from dqwatch.monitor.commands.terminal import console, say, table_of
from dqwatch.monitor.files.base import TextOptions, require_distinct
from dqwatch.monitor.files.opening import open_data
from dqwatch.monitor.sampling import gather


def evaluate(
    model_path: Path, data_path: Path, options: TextOptions, results: Path | None, errors: int, seed: int, device: str
) -> None:
    require_distinct([model_path, data_path], [results])
    model = load_model(model_path, device)
    table = gather(chunk.batch for chunk in open_data(data_path, model.columns, options).chunks()).table
    if not table.num_rows:
        raise InputError(f"{data_path} has no records")
    findings = model.check(table).findings
    flagged, changed = ({f.row for f in findings if f.applied or not only} for only in (False, True))
    planted = evaluation.evaluate(model, table, errors, np.random.default_rng(seed))
    trials = [trial for trial in track(planted, "Planting errors", console=Console(stderr=True)) if trial.planted]
    if results:
        with replacing(results) as scratch:
            scratch.write_bytes(msgspec.json.Encoder().encode_lines(trials))

    say(f"Of {table.num_rows:,} records as they are, {len(flagged):,} are flagged and {len(changed):,} changed.")
    kinds = [kind for kind in KINDS if any(trial.kind == kind for trial in trials)]
    for title, count in (("caught", "caught"), ("restored to the true value", "restored")):
        say()
        say(f"Planted errors {title}, in percent:", "bold")
        groups = {name: [trial for trial in trials if trial.column == name] for name in model.names} | {"(all)": trials}
        rows = ((name, *(_percent(own, kind, count) for kind in kinds)) for name, own in groups.items() if own)
        grid = table_of(("Column", *(f">{kind}" for kind in kinds)), rows)
        grid.padding = 0
        console.print(grid)
    misrepaired, total = sum(trial.misrepaired for trial in trials), sum(trial.planted for trial in trials)
    say(f"A repair wrote a wrong value in {misrepaired:,} of {total:,} spoilt records.")


def _percent(trials: list[Trial], kind: str, count: str) -> str:
    own = [trial for trial in trials if trial.kind == kind]
    return f"{100 * sum(getattr(trial, count) for trial in own) / sum(t.planted for t in own):.0f}" if own else ""
