"""The command line. Each command imports its own work, so that help and usage errors are quick."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from dqwatch.models.columns import Role
from dqwatch.models.errors import InputError, OutsideError
from dqwatch.models.findings import RepairMode, RepairPolicy
from dqwatch.models.recipe import GraphLayers, MethodName, Recipe
from dqwatch.monitor.options import (
    ColumnRepairOption,
    ConfigOption,
    DecimalOption,
    Delivery,
    Device,
    DeviceOption,
    EncodingOption,
    KafkaOption,
    ModelArgument,
    WindowSizeOption,
    by_column,
    kafka_properties,
    option,
)

INCIDENT, BAD_INPUT, FAILED = 1, 2, 3
app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
SeedOption = Annotated[int, option("seed", "The same data and seed give the same result.", min=0, max=2**32)]
RepairOption = Annotated[
    RepairMode, option("repair", "safe repairs only what is sure; all also writes guesses; none only flags.")
]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"dqwatch {version('dqwatch')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_print_version)] = False,
) -> None:
    """Learn what clean records look like, then find, repair and report the wrong ones.

    Every option is also a variable, such as DQWATCH_WINDOW_SIZE, and a key of the --config file.
    """


def _policy(repair: RepairMode, column_repair: list[str] | None) -> RepairPolicy:
    return RepairPolicy(repair, by_column("column-repair", column_repair, RepairMode))


@app.command()
def train(
    context: typer.Context,
    out: Annotated[Path, option("out", "The model file to write.")],
    data: Annotated[Path | None, typer.Argument(help="Clean records as CSV, Parquet or JSON Lines.")] = None,
    brokers: Annotated[str | None, option("brokers", "With --topic, in place of DATA.", metavar="HOST:PORT")] = None,
    topic: Annotated[str | None, option("topic", "A topic of clean records.")] = None,
    start: Annotated[str | None, option("start", "Read the topic from this offset or ISO 8601 time.")] = None,
    end: Annotated[str | None, option("end", "Stop before this offset or time.")] = None,
    role: Annotated[
        list[str] | None, option("role", f"Overrides a column's role: {', '.join(Role)}.", metavar="COLUMN=ROLE")
    ] = None,
    false_flag_rate: Annotated[
        float, option("false-flag-rate", "The most of clean records that may be flagged.", min=1e-5, max=0.5)
    ] = 0.01,
    seed: SeedOption = 0,
    method: Annotated[
        MethodName, option("method", "dquag and cdc are the papers' methods, as published.")
    ] = MethodName.DEFAULT,
    layers: Annotated[GraphLayers, option("layers", "For dquag: the encoder.")] = GraphLayers.GAT_GIN,
    cell_deviations: Annotated[float, option("cell-deviations", "For dquag: the cell rule's multiplier.", min=0)] = 5,
    batch_factor: Annotated[
        float, option("batch-factor", "For dquag: a window alerts above this times 5%.", min=0, max=20)
    ] = 1.2,
    confidence: Annotated[float, option("confidence", "For cdc: of each column's sets.", min=0.5, max=0.99999)] = 0.99,
    graph: Annotated[Path | None, option("graph", "A JSON file of related columns.")] = None,
    graph_llm: Annotated[
        str | None,
        option("graph-llm", "Send sample rows to this OpenAI-compatible address for the graph.", metavar="URL"),
    ] = None,
    graph_llm_model: Annotated[str, option("graph-llm-model", "The language model's name there.")] = "",
    encoding: EncodingOption = "utf-8",
    decimal: DecimalOption = None,
    kafka: KafkaOption = None,
    device: DeviceOption = Device.AUTO,
    config: ConfigOption = None,
) -> None:
    """Learn a model from clean records in a file or a topic."""
    roles = by_column("role", role, Role)
    if data is None and not (brokers and topic):
        raise InputError("give a data file, or --brokers and --topic")
    if graph_llm and (graph or not graph_llm_model):
        raise InputError("--graph-llm needs --graph-llm-model, and takes the place of --graph")
    recipe = Recipe(method, false_flag_rate, seed, None, layers, cell_deviations, batch_factor, confidence)
    from dqwatch.monitor.commands import train as command
    from dqwatch.monitor.files.base import TextOptions, require_distinct

    if data is not None:
        require_distinct([data], [out])
        batches = command.from_file(data, TextOptions(encoding, decimal))
    else:
        batches = command.from_topic(brokers or "", kafka_properties(context, kafka), topic or "", start, end)
    command.train(batches, out, roles, recipe, command.GraphSource(graph, graph_llm, graph_llm_model), device)


@app.command()
def check(
    model: ModelArgument,
    data: Annotated[Path, typer.Argument(help="Records as CSV, Parquet or JSON Lines.")],
    findings: Annotated[Path | None, option("findings", "Write a row for each wrong cell here.")] = None,
    repaired: Annotated[Path | None, option("repaired", "Write the data, with repairs made, here.")] = None,
    windows: Annotated[Path | None, option("windows", "Write a JSON line for each window here.")] = None,
    window_size: WindowSizeOption = 1000,
    repair: RepairOption = RepairMode.SAFE,
    column_repair: ColumnRepairOption = None,
    encoding: EncodingOption = "utf-8",
    decimal: DecimalOption = None,
    device: DeviceOption = Device.AUTO,
    config: ConfigOption = None,
) -> None:
    """Score a file. Exits with 1 if it holds an incident."""
    policy = _policy(repair, column_repair)
    from dqwatch.monitor.commands import check as command
    from dqwatch.monitor.files.base import TextOptions

    outputs = command.Outputs(findings, repaired, windows)
    if command.check(model, data, TextOptions(encoding, decimal), outputs, window_size, policy, device):
        raise typer.Exit(INCIDENT)


@app.command()
def evaluate(
    model: ModelArgument,
    data: Annotated[Path, typer.Argument(help="Clean records that the model was not trained on.")],
    results: Annotated[Path | None, option("results", "Write a JSON line for each column and kind here.")] = None,
    errors: Annotated[int, option("errors", "How many to plant of each kind in each column.", min=1)] = 200,
    seed: SeedOption = 0,
    encoding: EncodingOption = "utf-8",
    decimal: DecimalOption = None,
    device: DeviceOption = Device.AUTO,
    config: ConfigOption = None,
) -> None:
    """Plant errors in clean records, and show what would be caught."""
    from dqwatch.monitor.commands import evaluate as command
    from dqwatch.monitor.files.base import TextOptions

    command.evaluate(model, data, TextOptions(encoding, decimal), results, errors, seed, device)


@app.command()
def run(
    context: typer.Context,
    model: ModelArgument,
    brokers: Annotated[str, option("brokers", "Kafka's bootstrap servers.", metavar="HOST:PORT")],
    topic: Annotated[str, option("topic", "The topic to watch.")],
    group: Annotated[str | None, option("group", "The consumer group.", show_default="dqwatch.TOPIC")] = None,
    repair: RepairOption = RepairMode.SAFE,
    column_repair: ColumnRepairOption = None,
    delivery: Annotated[Delivery, option("delivery", "Whether to use transactions.")] = Delivery.EXACTLY_ONCE,
    window_size: WindowSizeOption = 1000,
    window_seconds: Annotated[float, option("window-seconds", "The longest that a window stays open.", min=0.1)] = 10,
    resolve_seconds: Annotated[
        float, option("resolve-seconds", "The least calm before an incident resolves.", min=0)
    ] = 5,
    metrics_port: Annotated[int, option("metrics-port", "0 takes any free port.", min=0, max=65535)] = 9474,
    metrics_host: Annotated[str, option("metrics-host", "The address to serve metrics and health on.")] = "127.0.0.1",
    repaired_topic: Annotated[str | None, option("repaired-topic", "", show_default="TOPIC.repaired")] = None,
    quarantine_topic: Annotated[str | None, option("quarantine-topic", "", show_default="TOPIC.quarantine")] = None,
    alerts_topic: Annotated[str | None, option("alerts-topic", "", show_default="TOPIC.alerts")] = None,
    state_topic: Annotated[str | None, option("state-topic", "", show_default="TOPIC.state")] = None,
    quarantine_flagged: Annotated[
        bool, option("quarantine-flagged", "Send records that are not wholly repaired to quarantine.")
    ] = False,
    observe_only: Annotated[bool, option("observe-only", "Write alerts and metrics, but no records.")] = False,
    kafka: KafkaOption = None,
    device: DeviceOption = Device.AUTO,
    verbose: Annotated[bool, option("verbose", "Show librdkafka's log too.")] = False,
    config: ConfigOption = None,
) -> None:
    """Watch a Kafka topic until SIGTERM or Ctrl-C."""
    policy = RepairPolicy(RepairMode.NONE) if observe_only else _policy(repair, column_repair)
    from dqwatch.monitor.commands.terminal import show_log, stop_on_signals

    stop = stop_on_signals()
    show_log(verbose)
    from dqwatch.monitor.commands import run as command
    from dqwatch.monitor.commands.loading import load_model
    from dqwatch.monitor.kafka.cluster import Cluster
    from dqwatch.monitor.kafka.session import Job
    from dqwatch.monitor.kafka.topics import Topics
    from dqwatch.monitor.relay import Relay

    names = {"repaired": repaired_topic, "quarantine": quarantine_topic, "alerts": alerts_topic, "state": state_topic}
    job = Job(
        Cluster(brokers, kafka_properties(context, kafka)),
        Topics.named_after(topic, **names),
        group or f"dqwatch.{topic}",
        Relay(load_model(model, device), topic, policy, quarantine_flagged),
        delivery is Delivery.EXACTLY_ONCE,
        observe_only,
        window_size,
        window_seconds,
        resolve_seconds,
    )
    command.run(job, metrics_host, metrics_port, stop)


@app.command()
def demo(
    keep_going: Annotated[
        bool, option("keep-going", "Stream on, with an incident now and then, until Ctrl-C.")
    ] = False,
    metrics_port: Annotated[int, option("metrics-port", "0 takes any free port.", min=0, max=65535)] = 0,
    device: DeviceOption = Device.AUTO,
    config: ConfigOption = None,
) -> None:
    """Train on generated orders, then watch a stream of them that goes wrong part-way."""
    from dqwatch.monitor.demo.show import demo as show

    show(keep_going, metrics_port, device)


def main() -> None:
    # The matrices here are small: more threads only spin.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except Exception as error:
        if os.environ.get("DQWATCH_TRACEBACK"):
            raise
        status, message = FAILED, f"{type(error).__name__}: {error} (DQWATCH_TRACEBACK=1 shows where)"
        if isinstance(error, InputError | OutsideError):
            status, message = BAD_INPUT if isinstance(error, InputError) else FAILED, str(error)
        elif isinstance(error, OSError) and error.filename:
            status, message = BAD_INPUT, f"{error.filename}: {error.strerror}"
        from dqwatch.monitor.commands.terminal import printable

        print(f"dqwatch: {printable(' '.join(message.split()))}", file=sys.stderr)
        sys.exit(status)
