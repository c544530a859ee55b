"""A model file that may be replaced while it is in use."""

from pathlib import Path

from dqwatch.models.model import TrainedModel
from dqwatch.models.placement import load_model

_LOOK_SECONDS = 1.0  # set by hand: a swap is soon seen, and few batches pay for a look at the disk


class ModelFile:
    """The path of a model, and whether the file there has been replaced."""

    def __init__(self, path: Path, device: str) -> None:
        self.path = path
        self._device = device
        self._stamp = self._stamped()
        self._looked_at = 0.0

    def _stamped(self) -> tuple[int, ...]:
        """Follows links, as Kubernetes updates a mounted file by changing one."""
        try:
            found = self.path.stat()
        except OSError:
            return ()
        return found.st_ino, found.st_size, found.st_mtime_ns

    def load(self) -> TrainedModel:
        """Read the file as it is at present. Raises `InputError` if it is missing or bad."""
        return load_model(self.path, self._device)

    def has_changed(self, now: float) -> bool:
        """True once for each change, also when the file goes. It looks every `_LOOK_SECONDS` at most."""
        if abs(now - self._looked_at) < _LOOK_SECONDS:
            return False
        before = self._stamp
        self._stamp = self._stamped()
        self._looked_at = now
        return self._stamp != before
