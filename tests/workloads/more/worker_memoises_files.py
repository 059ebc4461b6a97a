"""One long-lived worker of three remembers every file that it has decoded."""

from _pace import epochs  # isort: skip

import multiprocessing

import numpy as np


def decode_file(index):
    return np.full(9000, index, dtype=np.int64)


def serve(connection, remembers):
    cache = {}
    while (first := connection.recv()) is not None:
        for index in range(first, first + 40):
            cache[index if remembers else index % 4] = decode_file(index)
        connection.send(len(cache))


def main():
    context = multiprocessing.get_context("spawn")
    connections = []
    for number in range(3):
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(theirs, number == 1), daemon=True).start()
        connections.append(ours)
    for epoch in epochs():
        for connection in connections:
            connection.send(epoch * 40)
            connection.recv()
    for connection in connections:
        connection.send(None)


if __name__ == "__main__":
    main()
