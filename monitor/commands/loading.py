"""Load a model for a command that will score with it for a long time."""

import atexit
import gc
from pathlib import Path

from dqwatch.models import placement
from dqwatch.models.model import TrainedModel
from dqwatch.monitor.formats.codec import Codec
from dqwatch.monitor.formats.json.codec import JSON
from dqwatch.monitor.runtime.processor import Processor
from dqwatch.monitor.runtime.reload import ModelFile
from dqwatch.monitor.settings import Settings


def load_for_scoring(path: Path, device: str) -> TrainedModel:
    _spare_the_collector()
    return placement.load_model(path, device)


def load_processor(path: Path, device: str, stream: str, settings: Settings, codec: Codec = JSON) -> Processor:
    _spare_the_collector()
    return Processor(ModelFile(path, device), stream, settings, codec)


def _spare_the_collector() -> None:
    """Each batch makes many short-lived containers; the collector need not walk PyTorch's objects for them."""
    gc.freeze()
    atexit.register(gc.unfreeze)
    gc.set_threshold(200_000)
