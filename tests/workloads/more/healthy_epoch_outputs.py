"""Outputs pile up through each epoch and are dropped at its end, after a warm-up."""

from _pace import epochs  # isort: skip

import time

import numpy as np


def compile_kernel(kernels):
    kernels.append(np.ones(700_000))


def predict(rng):
    return rng.random((int(rng.integers(40, 90)), 1000))


def main():
    rng = np.random.default_rng(2)
    kernels = []
    for epoch in epochs():
        if epoch < 4:
            compile_kernel(kernels)
        outputs = []
        for _ in range(40):
            outputs.append(predict(rng))
            time.sleep(0.015)
        np.concatenate(outputs).mean()


if __name__ == "__main__":
    main()
