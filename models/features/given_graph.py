"""A feature graph from a JSON file, or from a language model as in the DQuaG paper."""

import http.client
import urllib.error
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import numpy as np
import pyarrow as pa

from dqwatch.models.data.cells import as_texts, plain
from dqwatch.models.data.columns import Column
from dqwatch.models.errors import InputError, OutsideError
from dqwatch.models.recipe import GivenGraph, Role

SAMPLE_ROWS = 100  # as in the DQuaG paper
# Set by hand: room for a slow model and a long answer, but no endless wait or download.
_LONGEST_ANSWER = 4 * 2**20  # bytes
_PATIENCE_SECONDS = 300
_LONGEST_QUOTED_NAME = 80  # characters; set by hand, to keep a message short
_TASK = (
    "Below are the columns of a table and a sample of its rows. Name the pairs of columns whose values depend on "
    'each other. Answer with JSON alone, in the form {"relationships": [{"feature1": NAME, "feature2": NAME}]}, '
    "with each name exactly as it is given."
)


class _Pair(msgspec.Struct):
    feature1: str
    feature2: str


class _Graph(msgspec.Struct):
    relationships: list[_Pair]


class _Message(msgspec.Struct):
    content: str


class _Choice(msgspec.Struct):
    message: _Message


class _Completion(msgspec.Struct):
    choices: list[_Choice]


def _validated(text: str, source: str, columns: Sequence[Column]) -> GivenGraph:
    try:
        pairs = [(pair.feature1, pair.feature2) for pair in msgspec.json.decode(text, type=_Graph).relationships]
    except msgspec.DecodeError as error:
        raise InputError(f"the feature graph from {source} is not in the expected form: {error}") from error
    if unknown := {name for pair in pairs for name in pair} - {column.name for column in columns}:
        quoted = min(unknown)[:_LONGEST_QUOTED_NAME]
        raise InputError(f"the feature graph from {source} names {quoted!r}, which is no column")
    edges = sorted({(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]})
    if not edges:
        raise InputError(f"the feature graph from {source} has no edges")
    return GivenGraph(source, tuple(edges))


def read_graph(path: Path, columns: Sequence[Column]) -> GivenGraph:
    """The graph in a file of the form `{"relationships": [{"feature1": NAME, "feature2": NAME}]}`.

    Raises InputError if it is malformed, has no edges or names an unknown column, and OSError if it cannot be read.
    """
    return _validated(path.read_text("utf-8-sig", "replace"), path.name, columns)


def ask_for_graph(url: str, model: str, key: str | None, table: pa.Table, columns: Sequence[Column]) -> GivenGraph:
    """The graph that a language model names, at the OpenAI-compatible base address `url`.

    This sends it sample rows: numbers, categories and times, but no identifiers or text. Raises OutsideError if no
    answer comes, and InputError if `url` is not http or https, or the answer is no graph of the columns sent.
    """
    try:
        address = urlsplit(url)
    except ValueError as error:
        raise InputError(f"--graph-llm is no address: {error}") from error
    if address.scheme not in ("http", "https") or not address.hostname:
        raise InputError("--graph-llm takes the http or https base address of an OpenAI-compatible endpoint")
    shown = [column for column in columns if column.role in (Role.NUMBER, Role.CATEGORY, Role.TIME)]
    sample = table.take(np.unique(np.linspace(0, table.num_rows - 1, SAMPLE_ROWS).astype(int)))
    facts = {
        "columns": [{"name": column.name, "kind": column.role} for column in shown],
        "rows": [*zip(*(as_texts(plain(sample[column.name])).to_pylist() for column in shown))],
    }
    prompt = f"{_TASK}\n\n{msgspec.json.encode(facts).decode()}"
    question = {"model": model, "messages": [{"role": "user", "content": prompt}]}
    endpoint = address._replace(path=address.path.rstrip("/") + "/chat/completions").geturl()
    request = urllib.request.Request(endpoint, msgspec.json.encode(question), {"Content-Type": "application/json"})
    if key:
        request.add_unredirected_header("Authorization", f"Bearer {key.strip()}")
    try:
        with urllib.request.urlopen(request, timeout=_PATIENCE_SECONDS) as response:
            answer = msgspec.json.decode(response.read(_LONGEST_ANSWER), type=_Completion).choices[0].message.content
    except (OSError, http.client.HTTPException, msgspec.DecodeError, IndexError) as error:
        raise OutsideError(f"no answer from the language model at {address.hostname}: {error}") from error
    # Models like to wrap their JSON in prose or a code fence.
    return _validated(answer[answer.find("{") : answer.rfind("}") + 1], f"the language model {model}", shown)
