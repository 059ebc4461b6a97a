"""Each batch gets a shared memory segment, and one in four is never closed."""

from _pace import epochs  # isort: skip

import mmap

import numpy as np

SEGMENT = 768 * 1024


def share_batch(value):
    segment = mmap.mmap(-1, SEGMENT)
    segment.write(bytes([value]) * SEGMENT)
    return segment


def main():
    pending = []
    for _ in epochs():
        for step in range(16):
            segment = share_batch(step)
            np.frombuffer(segment, dtype=np.uint8).sum()
            if step % 4 == 0:
                pending.append(segment)
            else:
                segment.close()


if __name__ == "__main__":
    main()
