"""Where the networks run."""

import logging
from collections.abc import Callable

import torch

from dqwatch.models.errors import InputError

_log = logging.getLogger("dqwatch")


def choose_device(name: str) -> torch.device:
    """The device for `cpu`, `cuda` or `auto`. Raises `InputError` if `cuda` is asked for and there is none."""
    if name == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available() and (name == "cuda" or _runs_kernels()):
        return torch.device("cuda")
    if name == "cuda":
        raise InputError("--device cuda was asked for, but PyTorch finds no CUDA device")
    return torch.device("cpu")


def train_on[Model](name: str, train: Callable[[torch.device], Model]) -> Model:
    """What `train` gives on the device of that name. With `auto`, a GPU that fails leaves the work to the CPU."""
    device = choose_device(name)
    if name != "auto" or device.type == "cpu":
        return train(device)
    try:
        return train(device)
    except RuntimeError as error:  # as PyTorch raises for a kernel, a driver or a full memory
        _log.warning("training again on the CPU, as the GPU has failed: %.200s", error)
    return train(torch.device("cpu"))


def _runs_kernels() -> bool:
    """A card that is older than PyTorch's build is found, and then fails at its first kernel."""
    try:
        ones = torch.ones(2, 2, device="cuda")
        return bool((ones @ ones).sum().item() == 8)
    except Exception as error:  # a driver or a kernel may fail in any way
        _log.warning("using the CPU, as the GPU cannot run PyTorch: %.200s", error)
        return False
