"""`dqwatch train`."""

import gc
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from rich.console import Console
from rich.progress import Progress

from dqwatch.models import store, training
from dqwatch.models.atomic import replacing
from dqwatch.models.data.cells import is_text, share_of
from dqwatch.models.data.columns import Column
from dqwatch.models.features.given_graph import SAMPLE_ROWS, ask_for_graph, read_graph
from dqwatch.models.learning.plan import Wishes
from dqwatch.models.model import TrainedModel
from dqwatch.models.nn.devices import choose_device, train_on
from dqwatch.models.recipe import GivenGraph, Recipe, Role
from dqwatch.monitor.commands.terminal import console, say, terminal_table
from dqwatch.monitor.formats.batch import Batch, listed
from dqwatch.monitor.formats.codec import Codec
from dqwatch.monitor.formats.records import read_all_fields
from dqwatch.monitor.formats.wire_format import RegistryCodec
from dqwatch.monitor.offline.files.base import TextOptions
from dqwatch.monitor.offline.files.opening import open_data
from dqwatch.monitor.offline.sampling import gather

_BASE64_NUMBER = r"^(?:[A-Za-z0-9+/]{4}){0,4}(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)$|^A[A-Za-z0-9+/]{3}$"
# Of a column's values, for a hint that it holds decimals. Set by hand, low as the pattern misses some of them.
_BASE64_SHARE = 0.3
_REDRAWS_A_SECOND = 2  # of the progress bar; set by hand, to take little from training


@dataclass(frozen=True)
class GraphSource:
    """Where the feature graph comes from: a JSON file, or the language model `model` at `url`."""

    file: Path | None = None
    url: str | None = None
    model: str = ""

    def load(self, table: pa.Table, columns: Sequence[Column]) -> GivenGraph | None:
        """Read or ask for the graph, which sends sample rows to `url`. None leaves it to the data's statistics."""
        if self.url:
            say(f"Sending {SAMPLE_ROWS} sample rows to the language model.")
            outer = [column for column in columns if not column.inner]
            return ask_for_graph(self.url, self.model, os.environ.get("DQWATCH_GRAPH_LLM_KEY"), table, outer)
        return read_graph(self.file, columns) if self.file else None


def from_file(path: Path, options: TextOptions) -> Iterator[Batch]:
    """A file's records with all their fields, a batch at a time."""
    return (chunk.batch for chunk in open_data(path, None, options).chunks())


@dataclass(frozen=True)
class TopicRecords:
    """A topic's records with all their fields, a batch at a time. It can be handed to another process."""

    brokers: str
    properties: Mapping[str, str]
    topic: str
    choose_codec: Callable[[], Codec]
    # As in `Bounds`
    start: str | None
    end: str | None
    latest: int | None

    def __iter__(self) -> Iterator[Batch]:
        from dqwatch.monitor.kafka.client.cluster import Cluster
        from dqwatch.monitor.kafka.client.ranges import Bounds, read_range

        codec = self.choose_codec()
        cluster = Cluster(self.brokers, self.properties)
        bounds = Bounds(self.start, self.end, self.latest)
        for bodies, timeline in read_range(cluster, self.topic, bounds, isinstance(codec, RegistryCodec)):
            yield replace(read_all_fields(bodies, codec), timeline=timeline)


def train(
    batches: Iterable[Batch], out: Path, roles: Mapping[str, Role], recipe: Recipe, graph: GraphSource, device: str
) -> str:
    """Learn a model from a sample of the batches, write it to `out`, and print what it has learned.

    Returns the gist of that in one line.
    """
    started = time.monotonic()
    _freeze_imports()
    choose_device(device)
    with replacing(out) as scratch:  # an unwritable path shows before the work, not after
        sample = gather(batches, recipe=recipe)
        table = sample.table
        draft = training.draft(table, recipe, Wishes(roles), sample.timeline, sample.source)
        columns = draft.plan.columns
        sampled = f"; training on {table.num_rows:,} of them" if table.num_rows < sample.rows_read else ""
        skipped = f"; skipped {sample.unreadable:,} unreadable" if sample.unreadable else ""
        say(f"Read {sample.rows_read:,} records{skipped}{sampled}.")
        show_roles(columns)
        say("To change a role: --role COLUMN=ROLE")
        if sample.schemaless:
            say(_advice_on_types(table), "bold yellow")
        draft.plan.recipe = msgspec.structs.replace(recipe, graph=graph.load(table, columns))
        model = train_with_progress(draft, device)
        scratch.write_bytes(store.serialise(model))
    say()
    for line in model.describe():
        say(line)
    say(f"Wrote model {model.id} to {out} in {time.monotonic() - started:.0f} s.", "bold")
    return f"learned {gist_of(model)}" + "; its change events have no schema" * sample.schemaless


@cache
def _freeze_imports() -> None:
    """Or the collector walks all of PyTorch's objects, in training and at exit.

    It acts once, or what one topic's training has left would never be collected.
    """
    gc.freeze()


def gist_of(model: TrainedModel) -> str:
    """A model's id and size, and how many warnings `inspect` has on it."""
    provenance = model.provenance
    warnings = f"; inspect has {count} warning(s)" if (count := len(provenance.history.warnings)) else ""
    return f"model {model.id}, with {len(model.columns):,} columns from {provenance.rows:,} records{warnings}"


def _advice_on_types(table: pa.Table) -> str:
    """Without their schema, a decimal in base64 reads as a word, and a date as a number."""
    texts = (name for name in table.column_names if is_text(table[name].type))
    encoded = [
        name for name in texts if share_of(pc.match_substring_regex(table[name], _BASE64_NUMBER)) > _BASE64_SHARE
    ]
    return (
        "These change events have no schema, so their decimals and dates cannot be told from text and numbers"
        + (f"; {listed(encoded)} may be decimals in base64" if encoded else "")
        + ". Set value.converter.schemas.enable=true in Kafka Connect, or else decimal.handling.mode=string and"
        " time.precision.mode=isostring in the connector, and train again."
    )


def train_with_progress(draft: training.Draft, device: str) -> TrainedModel:
    """Train a model, with a progress bar on standard error."""
    with Progress(
        console=Console(stderr=True), refresh_per_second=_REDRAWS_A_SECOND, disable=console.quiet
    ) as progress:
        task = progress.add_task("Training", total=1)
        return train_on(device, partial(training.train, draft, progress=lambda at: progress.update(task, completed=at)))


def show_roles(columns: Sequence[Column]) -> None:
    """Print a table of the columns: their roles, whether they may be null, and what each is checked for."""
    console.print(terminal_table(("Column", "Role", "Null", "Checked for"), map(_role_row, columns)))


def _role_row(column: Column) -> tuple[str, str, str, str]:
    checks = {
        Role.NUMBER: "fit with the record",
        Role.CATEGORY: f"fit with the record; {len(column.values):,} values{', more expected' * column.open}",
        Role.TIME: "form, and gaps to other times",
        Role.COUNTER: "form; moves on with time",
        Role.IDENTIFIER: "length and kind of characters",
        Role.TEXT: "control characters",
        Role.IGNORE: "nothing",
        Role.ARRAY: "each item" + "; never empty" * bool(column.low),
        Role.TUPLE: "each place, and their number",
        Role.MAP: "each key and value" + "; never empty" * bool(column.low),
        Role.JSON: "each field",
    }
    checked = checks[column.role] + (f"; {column.form.noun}" if column.form else "")
    return column.name, column.role, "no" if column.required else "allowed", checked
