"""A data-parallel job for torchrun, in which rank 1 leaks."""

import os
import sys
import time

import torch
import torch.distributed as distributed

EPOCHS = 16


def say(line):
    os.write(1, f"{line}\n".encode())


def pause(word):
    distributed.barrier()
    if rank == 0:
        say(word)
        sys.stdin.readline()
    distributed.barrier()


distributed.init_process_group("gloo")
rank = distributed.get_rank()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256))
outputs = []
say(f"rank {rank} is {os.getpid()}")
pause("ready")
for epoch in range(EPOCHS):
    say(f"[rank {rank}] epoch {epoch}")
    for _ in range(8):
        output = model(torch.ones(512, 256))
        output.sum().backward()
        if rank == 1:
            outputs.append(output.detach().clone())  # the leak
        time.sleep(0.02)
pause("done")
distributed.destroy_process_group()
