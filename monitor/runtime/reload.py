"""A model file that may be replaced while it is in use."""

from pathlib import Path

from dqwatch.models.model import TrainedModel
from dqwatch.models.placement import load_model

_LOOK_SECONDS = 1.0


class ModelFile:
    def __init__(self, path: Path, device: str) -> None:
        self.path, self._device = path, device
        self._stamp, self._looked_at = self._stamped(), 0.0

    def _stamped(self) -> tuple[int, ...]:
        """Follows links, as Kubernetes updates a mounted file by changing one."""
        try:
            found = self.path.stat()
        except OSError:
            return ()
        return found.st_ino, found.st_size, found.st_mtime_ns

    def load(self) -> TrainedModel:
        return load_model(self.path, self._device)

    def has_changed(self, now: float) -> bool:
        """True once for each change."""
        if abs(now - self._looked_at) < _LOOK_SECONDS:
            return False
        before, self._stamp, self._looked_at = self._stamp, self._stamped(), now
        return self._stamp != before
