"""A pretend training job with one leak, for a first look at memcreep. It needs no packages.

The dataset is far larger than the leak, and innocent: it is replaced every epoch.
"""

import argparse
import random
import time

STEPS = 20
HISTORY = []


def load_dataset():
    return bytearray(b"\x01") * random.randint(40 << 20, 48 << 20)


def train_step(dataset):
    start = random.randrange(len(dataset) // 2)
    return dataset[start : start + (100 << 10)]


def log_metrics(outputs):
    HISTORY.append(bytes(outputs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=300)
    parser.add_argument("--epoch-seconds", type=float, default=1.0)
    args = parser.parse_args()

    for epoch in range(args.epochs):
        print(f"epoch {epoch}", flush=True)
        dataset = load_dataset()
        for _ in range(STEPS):
            log_metrics(train_step(dataset))
            time.sleep(args.epoch_seconds / STEPS)


if __name__ == "__main__":
    main()
