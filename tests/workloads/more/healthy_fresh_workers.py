"""Workers are forked anew each epoch. They copy pages and keep batches, and then exit."""

from _pace import epochs  # isort: skip

import multiprocessing
import time

import numpy as np


def load_batches(captions):
    batches = []
    for start in range(0, len(captions), 20_000):
        lengths = [len(caption) for caption in captions[start : start + 20_000]]
        batches.append(np.outer(lengths, np.ones(16)))
        time.sleep(0.02)


def main():
    captions = [f"a photograph, number {index}" for index in range(200_000)]
    context = multiprocessing.get_context("fork")
    for _ in epochs():
        workers = [context.Process(target=load_batches, args=(captions,)) for _ in range(2)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()


if __name__ == "__main__":
    main()
