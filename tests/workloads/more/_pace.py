"""Twenty epochs of a second each, announced as a training script would."""

import os
import time

os.environ["OMP_NUM_THREADS"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"


def epochs(count=20, seconds=1.0):
    for epoch in range(count):
        deadline = time.monotonic() + seconds
        print(f"epoch {epoch}", flush=True)
        yield epoch
        time.sleep(max(0.0, deadline - time.monotonic()))
