"""Where the networks run."""

import torch

from dqwatch.models.errors import InputError


def choose_device(name: str) -> torch.device:
    if name == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise InputError("--device cuda was asked for, but PyTorch finds no CUDA device")
    return torch.device("cpu")
