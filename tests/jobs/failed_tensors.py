"""Catches allocations that PyTorch refuses, and leaks a tensor after each."""

import sys

import torch

kept = []


def fail():
    try:
        torch.empty(1 << 58)
    except RuntimeError:
        return 1
    return 0


def leak():
    kept.append(torch.empty(1 << 20))


fail()
print("ready", flush=True)
sys.stdin.readline()
caught = 0
for _ in range(20):
    caught += fail()
    leak()
print(f"caught {caught}\ndone", flush=True)
sys.stdin.readline()
