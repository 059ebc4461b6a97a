"""One of four DataLoader workers leaks. The validation workers cache, but are new each epoch."""

import os
import sys
import time

import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

EPOCHS = 16
seen = []


class Training(Dataset):
    def __len__(self):
        return 32

    def __getitem__(self, index):
        time.sleep(0.02)
        if get_worker_info().id == 2:
            seen.append(torch.ones(1 << 17))  # the leak
        return torch.full([64], float(index)), os.getpid()


class Validation(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        time.sleep(0.05)
        seen.append(bytes([index]) * (1 << 20))  # the cache
        return torch.full([64], float(index))


torch.set_num_threads(1)
model = torch.nn.Linear(64, 1)
training = DataLoader(Training(), batch_size=4, num_workers=4, persistent_workers=True)
print("ready", flush=True)
sys.stdin.readline()
for epoch in range(EPOCHS):
    print(f"Epoch {epoch + 1}/{EPOCHS}", flush=True)
    for step, (batch, pids) in enumerate(training):
        model(batch).sum().backward()
        if step == 2:
            leaker = int(pids[0])
    for step, batch in enumerate(DataLoader(Validation(), num_workers=2)):
        model(batch)
        if (epoch, step) == (EPOCHS - 1, 3):
            print("leaker", leaker, flush=True)
            sys.stdin.readline()
