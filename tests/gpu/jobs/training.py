"""Training loops on the stand-in caching allocator. The argument names the one to run."""

import os
import random
import sys
import time

import standin_torch as torch

MIB = 1 << 20
EPOCHS, STEPS = 24, 10
random.seed(4)


def steps():
    for epoch in range(EPOCHS):
        print(f"epoch {epoch}", flush=True)
        for step in range(STEPS):
            yield epoch, step
            time.sleep(0.02)


def forward(length):
    features = torch.Tensor(length * 64 * 1024)
    layers = [torch.Tensor(length * 256 * 1024) for _ in range(4)]  # layers
    scores = torch.Tensor(length * length * 1024)  # attention
    time.sleep(0.002)
    return features, layers, scores


def stop():
    print(f"totals {torch.memory_allocated()} {torch.memory_reserved()}", flush=True)
    input()
    os._exit(0)


def leak():
    """It keeps a tensor from each step, inside a pool that is already large enough."""
    torch.Tensor(2048 * MIB)
    reserved, history, batch = torch.memory_reserved(), [], None
    for _ in steps():
        batch = torch.Tensor(random.randrange(100, 200) * MIB)
        forward(random.randrange(50, 300))
        history.append(torch.Tensor(3 * MIB))  # leak
        assert torch.memory_reserved() == reserved and batch
    stop()


def variable_batches():
    """Nothing is kept, but longer batches keep turning up, and at last one is too long."""
    longest = 200
    for epoch, step in steps():
        if step == 3 and epoch in (1, 2, 4, 7, 11, 16, 21):
            longest += 170
            forward(longest)
        forward(random.randrange(50, longest))
    try:
        forward(2560)
    except torch.OutOfMemoryError as error:
        print(error, flush=True)
        stop()


def queues():
    """Each step replaces the oldest of many tensors, and of many blocks from the runtime."""
    for _ in steps():
        tensors.pop(0)
        tensors.append(torch.Tensor(2 * MIB))
        blocks.pop(0)
        blocks.append(torch.Block(2 * MIB))
    stop()


def evaluate():
    return torch.Tensor(3000 * MIB)  # spike


def spike():
    """One evaluation needs far more than any step."""
    for epoch, step in steps():
        forward(100)
        if (epoch, step) == (6, 5):
            evaluate()
    stop()


torch.set_device(1)
weights = torch.Tensor(400 * MIB)  # weights
if sys.argv[1] == "queues":
    tensors = [torch.Tensor(2 * MIB) for _ in range(300)]
    blocks = [torch.Block(2 * MIB) for _ in range(300)]
print("ready", flush=True)
input()
globals()[sys.argv[1]]()
