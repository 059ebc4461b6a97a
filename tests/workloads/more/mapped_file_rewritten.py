"""A data set is mapped copy-on-write, as by `np.load(mmap_mode="c")`, and changed in place."""

from _pace import epochs  # isort: skip

import mmap
import tempfile

SHARD = 1100 * mmap.PAGESIZE


def normalise_shard(data, shard):
    for offset in range(shard * SHARD, (shard + 1) * SHARD, mmap.PAGESIZE):
        data[offset] = 1


def main():
    with tempfile.TemporaryFile() as file:
        file.truncate(50 * SHARD)
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        for epoch in epochs():
            normalise_shard(data, epoch)


if __name__ == "__main__":
    main()
