"""A leak in a loop that calls malloc too often for its probes to stay on."""

from _pace import epochs  # isort: skip

import time

import numpy as np


def augment(image):
    for _ in range(300):
        image = image * 0.5 + 1.0
    return image


def remember_mask(masks, image):
    masks.append(np.repeat(image, 6))


def main():
    image = np.ones(400)
    masks = []
    for _ in epochs(count=30):
        busy_until = time.monotonic() + 0.9
        kept = 0
        while (left := busy_until - time.monotonic()) > 0:
            image = augment(image)
            while kept < 150 * (1 - left / 0.9):
                remember_mask(masks, image)
                kept += 1


if __name__ == "__main__":
    main()
