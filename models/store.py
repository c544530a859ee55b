"""The model file: safetensors, with a JSON description and a checksum in its header. Loading it runs no code."""

import hashlib
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import safetensors
import safetensors.numpy
import torch

from dqwatch.models.atomic import replacing
from dqwatch.models.data.columns import Column
from dqwatch.models.data.frame import Framer
from dqwatch.models.errors import InputError
from dqwatch.models.methods.base import Method
from dqwatch.models.methods.hybrid import Hybrid, HybridSettings
from dqwatch.models.methods.published.cdc import PublishedCDC, PublishedCDCSettings
from dqwatch.models.methods.published.dquag import PublishedDQuaG, PublishedDQuaGSettings
from dqwatch.models.migrations import migrate
from dqwatch.models.model import Provenance, TrainedModel, UsualRatio
from dqwatch.models.nn.weights import NamedArrays
from dqwatch.models.profiling.histograms import Histogram

FORMAT = 3
_ID_LENGTH = 12  # hex digits of the checksum, as in a short git hash
_LENGTH_BYTES = 8  # a safetensors file starts with the length of its JSON header
_CPU = torch.device("cpu")
_Settings = HybridSettings | PublishedDQuaGSettings | PublishedCDCSettings


class _Description(msgspec.Struct):
    columns: list[Column]
    settings: msgspec.Raw
    usual: UsualRatio
    histograms: list[Histogram] = msgspec.field(name="spreads")
    provenance: Provenance


class _Header(msgspec.Struct):
    format: int
    sha256: str
    model: msgspec.Raw


def serialise(model: TrainedModel) -> bytes:
    """The bytes of a model's file, in the present format."""
    description, arrays = _contents(model)
    header = _Header(FORMAT, _checksum(description, arrays), msgspec.Raw(description))
    return safetensors.numpy.save(arrays, {"dqwatch": msgspec.json.encode(header).decode()})


def save(model: TrainedModel, path: Path) -> None:
    """Write a model's file, which appears whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_bytes(serialise(model))


def with_columns(model: TrainedModel, columns: list[Column]) -> TrainedModel:
    """The same networks, behind columns that are read in another way."""
    description, arrays = _contents(model)
    described = msgspec.structs.replace(msgspec.json.decode(description, type=_Description), columns=columns)
    return identified(_assemble(described, arrays, model.method.device))


def identified(model: TrainedModel) -> TrainedModel:
    """The model with the id that it will have when it is loaded from its file."""
    return replace(model, id=_checksum(*_contents(model))[:_ID_LENGTH])


def _contents(model: TrainedModel) -> tuple[bytes, NamedArrays]:
    arrays = {name: np.ascontiguousarray(array) for name, array in model.method.arrays().items()}
    settings = msgspec.Raw(msgspec.json.encode(model.method.settings))
    description = _Description([*model.columns], settings, model.usual, model.histograms, model.provenance)
    return msgspec.json.encode(description), arrays


def load(path: Path, device: torch.device = _CPU) -> TrainedModel:
    """Open a model file of any format up to the present one. Raises `InputError` if it is absent or damaged."""
    if not path.is_file():
        raise InputError(f"there is no model file at {path}")
    try:
        # Read, not mapped: a mapped file that is overwritten meanwhile kills the process.
        with path.open("rb") as file:
            start = file.read(_LENGTH_BYTES + 1)
            content = start + file.read() if start.endswith(b"{") else start
        arrays = safetensors.numpy.load(content)
        length = int.from_bytes(content[:_LENGTH_BYTES], "little")
        metadata = msgspec.json.decode(content[_LENGTH_BYTES : _LENGTH_BYTES + length]).get("__metadata__") or {}
        header = msgspec.json.decode(metadata.get("dqwatch", ""), type=_Header)
        if header.format > FORMAT:
            raise InputError(f"{path} has model format {header.format}, and this dqwatch reads up to {FORMAT}")
        if _checksum(bytes(header.model), arrays) != header.sha256:
            raise InputError(f"{path} is damaged: its checksum does not match")
        description = msgspec.json.decode(header.model, type=_Description)
        description.settings = migrate(description.settings, description.columns, header.format)
        return replace(_assemble(description, arrays, device), id=header.sha256[:_ID_LENGTH])
    except (safetensors.SafetensorError, msgspec.DecodeError, UnicodeError, KeyError) as error:
        raise InputError(f"{path} is damaged or is no dqwatch model ({error})") from error


def _checksum(description: bytes, arrays: NamedArrays) -> str:
    digest = hashlib.sha256(description)
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def _assemble(description: _Description, arrays: NamedArrays, device: torch.device) -> TrainedModel:
    framer = Framer(description.columns)
    with torch.random.fork_rng(devices=[]):  # new networks draw their first weights
        method = _restore(framer, description.settings, arrays, device)
    return TrainedModel(framer, method, description.usual, description.histograms, description.provenance)


def _restore(framer: Framer, encoded: msgspec.Raw, arrays: NamedArrays, device: torch.device) -> Method:
    settings = msgspec.json.decode(encoded, type=_Settings)
    if isinstance(settings, PublishedDQuaGSettings):
        return PublishedDQuaG.restore(framer, settings, arrays, device)
    if isinstance(settings, PublishedCDCSettings):
        return PublishedCDC.restore(framer, settings, arrays, device)
    return Hybrid.restore(framer, settings, arrays, device)
