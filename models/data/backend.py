"""Let one piece of array code run in NumPy on the CPU, where that is faster, and in PyTorch on a GPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

Array = Any  # a NumPy array or a tensor
# Set by hand: a table finds a key faster than a search does, but takes memory for each point of its grid.
_LONGEST_TABLE = 100_000  # entries
_GRID_SCALES = (1.0, 10.0, 100.0, 1000.0)  # points a unit, for keys with up to three decimals
_LEAST_FOR_TABLE = 400  # values; for fewer, the calls cost more than the search that they save


def library_of(array: Array) -> Any:
    """The module whose functions work on this array: `numpy` or `torch`."""
    return np if isinstance(array, (np.ndarray, np.generic)) else torch


def as_type(array: Array, name: str) -> Array:
    """The array cast to a dtype that both libraries know by this name, such as "int64"."""
    return array.astype(name, copy=False) if isinstance(array, np.ndarray) else array.to(getattr(torch, name))


def take_rows(array: Array, rows: Array) -> Array:
    """A contiguous copy of these places on the last axis, which indexing would leave transposed."""
    return array.take(rows, -1) if isinstance(array, np.ndarray) else array.index_select(-1, rows)


def to_device(array: Array, device: torch.device) -> torch.Tensor:
    """The array as a tensor on that device.

    A copy to a GPU goes from pinned memory, so that it overlaps the work before it.
    """
    tensor = torch.from_numpy(array) if isinstance(array, np.ndarray) else array
    return (tensor.pin_memory() if device.type == "cuda" and tensor.is_cpu else tensor).to(device, non_blocking=True)


def upload(arrays: Sequence[np.ndarray], device: torch.device) -> list[torch.Tensor]:
    """The arrays as tensors on that device, in one transfer. Those with the widest items must come first."""
    sizes = [array.nbytes for array in arrays]
    staged = torch.empty(sum(sizes), dtype=torch.uint8, pin_memory=device.type == "cuda")
    layouts = [(getattr(torch, array.dtype.name), array.shape) for array in arrays]
    for part, array, (kind, shape) in zip(staged.split(sizes), arrays, layouts):
        part.view(kind).view(shape).numpy()[:] = array
    parts = staged.to(device, non_blocking=True).split(sizes)
    return [part.view(kind).view(shape) for part, (kind, shape) in zip(parts, layouts)]


def to_host(array: Array) -> np.ndarray:
    """The array in NumPy. For a tensor on a GPU, this waits for the device."""
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


class DeviceArrays:
    """Named arrays, which are copied once to each device that they are needed on."""

    def __init__(self, **arrays: np.ndarray) -> None:
        self.__dict__.update(arrays)
        self._copies: dict[torch.device, Any] = {}
        self._arrays = arrays

    def beside(self, array: Array) -> Any:
        """These arrays in the library, and on the device, of `array`, so that they can be combined with it."""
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
        self.size = len(keys)
        self._low = float(keys[0])
        self._high = float(keys[-1])
        self._scale = 0.0  # stays 0 where no grid fits
        table = np.empty(0, np.int32)
        for scale in _GRID_SCALES:
            places = ((keys - self._low) * scale).round()
            if places[-1] < _LONGEST_TABLE and np.all(np.diff(places) > 0):
                self._scale = scale
                table = np.zeros(int(places[-1]) + 1, np.int32)
                table[places.astype(int)] = np.arange(len(keys))
                break
        self._constants = DeviceArrays(keys=keys, table=table)

    def find(self, values: Array) -> Array:
        """Each value's index among the keys, or `size` where it is no key."""
        xp = library_of(values)
        own = self._constants.beside(values)
        if self._scale and len(values) >= _LEAST_FOR_TABLE:
            inside = xp.where((values >= self._low) & (values <= self._high), values, self._low)
            at = as_type(own.table[as_type(((inside - self._low) * self._scale).round(), "int64")], "int64")
        else:
            at = xp.searchsorted(own.keys[:-1], values)
        return xp.where(own.keys[at] == values, at, self.size)
