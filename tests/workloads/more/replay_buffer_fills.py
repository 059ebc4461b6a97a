"""A zeroed replay buffer becomes resident as transitions are stored in it."""

from _pace import epochs  # isort: skip

import numpy as np


def observe(rng):
    return rng.integers(0, 255, (84, 84, 4), dtype=np.uint8)


def store_transition(buffer, position, frame):
    buffer[position] = frame


def sample_batch(rng, buffer, filled):
    return buffer[rng.integers(0, filled, 32)].astype(np.float32).mean()


def main():
    rng = np.random.default_rng(0)
    buffer = np.zeros((8000, 84, 84, 4), dtype=np.uint8)
    position = 0
    for _ in epochs():
        for _ in range(180):
            store_transition(buffer, position, observe(rng))
            position += 1
        sample_batch(rng, buffer, position)


if __name__ == "__main__":
    main()
