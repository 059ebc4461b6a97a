"""One array is replaced by a longer one at every step: a leak of a single block."""

from _pace import epochs  # isort: skip

import numpy as np


def embed(rng):
    return rng.random((400, 256), dtype=np.float32)


def extend_history(history, embeddings):
    return np.concatenate([history, embeddings])


def main():
    rng = np.random.default_rng(3)
    history = embed(rng)
    for _ in epochs():
        for _ in range(6):
            history = extend_history(history, embed(rng))


if __name__ == "__main__":
    main()
