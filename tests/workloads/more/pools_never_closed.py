"""Each epoch makes a new pool of workers, and the old ones are never closed."""

from _pace import epochs  # isort: skip

import multiprocessing

TABLE = None


def load_table():
    global TABLE
    TABLE = bytearray(b"t") * 5_000_000


def make_loader():
    return multiprocessing.get_context("fork").Pool(1, initializer=load_table)


def main():
    loaders = []
    for epoch in epochs():
        loaders.append(make_loader())
        loaders[-1].map(abs, range(epoch))


if __name__ == "__main__":
    main()
