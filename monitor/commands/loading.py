"""Load a model for a command that will score with it for a long time."""

import atexit
import gc
from pathlib import Path

from dqwatch.models import store
from dqwatch.models.devices import choose_device
from dqwatch.models.model import Model


def load_model(path: Path, device: str) -> Model:
    model = store.load(path, choose_device(device))
    # Each batch makes many short-lived containers; the collector need not walk PyTorch's objects for them.
    gc.freeze()
    atexit.register(gc.unfreeze)
    gc.set_threshold(200_000)
    return model
