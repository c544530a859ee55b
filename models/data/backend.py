"""Let one piece of array code run in NumPy on the CPU, where that is faster, and in PyTorch on a GPU."""

from typing import Any

import numpy as np
import torch

Array = Any  # a NumPy array or a tensor
_LONGEST_TABLE = 100_000


def library_of(array: Array) -> Any:
    return np if isinstance(array, np.ndarray | np.generic) else torch


def as_type(array: Array, name: str) -> Array:
    return array.astype(name) if isinstance(array, np.ndarray) else array.to(getattr(torch, name))


def to_device(array: Array, device: torch.device) -> torch.Tensor:
    """From pinned memory, so that the copy overlaps the work before it."""
    tensor = torch.as_tensor(array)
    return (tensor.pin_memory() if device.type == "cuda" and tensor.is_cpu else tensor).to(device, non_blocking=True)


def to_host(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


class DeviceArrays:
    """Named arrays, which are copied once to each device that they are needed on."""

    def __init__(self, **arrays: np.ndarray) -> None:
        self.__dict__.update(arrays)
        self._copies: dict[torch.device, Any] = {}
        self._arrays = arrays

    def beside(self, array: Array) -> Any:
        if isinstance(array, np.ndarray):
            return self
        if array.device not in self._copies:
            copies: dict[str, Any] = {
                name: torch.tensor(own, device=array.device) for name, own in self._arrays.items()
            }
            self._copies[array.device] = DeviceArrays(**copies)
        return self._copies[array.device]


class KeyIndex:
    """Finds values among sorted, distinct keys: by a table where they lie on a short decimal grid, else by search."""

    def __init__(self, keys: np.ndarray) -> None:
        self.size, self._low, self._high = len(keys), float(keys[0]), float(keys[-1])
        self._scale, table = 0.0, np.empty(0, np.int32)
        for scale in (1.0, 10.0, 100.0, 1000.0):
            places = ((keys - self._low) * scale).round()
            if places[-1] < _LONGEST_TABLE and np.all(np.diff(places) > 0):
                self._scale, table = scale, np.zeros(int(places[-1]) + 1, np.int32)
                table[places.astype(int)] = np.arange(len(keys))
                break
        self._constants = DeviceArrays(keys=keys, table=table)

    def find(self, values: Array) -> Array:
        """Each one's place, or `size` where it is no key."""
        xp, own = library_of(values), self._constants.beside(values)
        inside = xp.where((values >= self._low) & (values <= self._high), values, self._low)
        if self._scale:
            at = as_type(own.table[as_type(((inside - self._low) * self._scale).round(), "int64")], "int64")
        else:
            at = xp.searchsorted(own.keys, inside)
        return xp.where(own.keys[at] == values, at, self.size)
