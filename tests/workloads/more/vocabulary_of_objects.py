"""Every unseen token gets a small object that stays, among many more that do not."""

from _pace import epochs  # isort: skip

import random


class Entry:
    def __init__(self, index):
        self.index = index
        self.count = 1


def tokenise(rng):
    return [f"{rng.getrandbits(48):x}" for _ in range(1500)]


def count_pairs(tokens):
    return len({(a[:2], b[:2]): [a, b] for a, b in zip(tokens, tokens[1:])})


def learn_tokens(entries, tokens):
    for token in tokens[:600]:
        entries.append((token.upper(), Entry(len(entries))))


def main():
    rng = random.Random(4)
    entries = []
    for _ in epochs():
        for _ in range(14):
            tokens = tokenise(rng)
            count_pairs(tokens)
            learn_tokens(entries, tokens)


if __name__ == "__main__":
    main()
