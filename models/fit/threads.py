"""A second thread, by which training uses a second core. What it computes never depends on the timing."""

from concurrent.futures import ThreadPoolExecutor

import torch


def second_thread() -> ThreadPoolExecutor:
    """Runs one task at a time, in the order given, and with PyTorch on that thread alone."""
    return ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,))
