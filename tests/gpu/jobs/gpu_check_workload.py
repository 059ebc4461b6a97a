"""The stand-in for `xtask/gpu-check/workload.py`, on which the check's own logic is tested."""

import os

import standin_torch as torch
from standin_torch import OutOfMemoryError, Tensor, memory_reserved

__all__ = ["OutOfMemoryError", "memory_reserved"]

torch.set_device(0)
weights = Tensor(50 << 20)


def describe():
    return "a stand-in, not a GPU"


def capacity():
    return 8 << 30


def step():
    return [Tensor(size << 20) for size in (2, 8, 30)]


def tensor(size):
    return Tensor(size)


def memory_allocated():
    return torch.memory_allocated() + int(os.environ.get("STANDIN_MISREPORT", "0"))
