"""A full deque is slowly renewed, so every block that is seen stays for a long time."""

from _pace import epochs  # isort: skip

import collections

import numpy as np


def play_episode(rng):
    return rng.random(int(rng.integers(2000, 9000)))


def main():
    rng = np.random.default_rng(1)
    episodes = collections.deque((play_episode(rng) for _ in range(3000)), maxlen=3000)
    for _ in epochs():
        for _ in range(90):
            episodes.append(play_episode(rng))


if __name__ == "__main__":
    main()
