"""Prints epochs as training scripts do, in the style that each line of input names."""

import os
import sys

from tqdm import tqdm, trange

SECRET = "loss=0.4242"


def steps(**options):
    for _ in tqdm(range(20), postfix=SECRET, mininterval=0, **options):
        pass


def lightning():
    for epoch in range(3):
        steps(desc=f"Epoch {epoch}", colour="green", file=sys.stdout)
        steps(desc="Validation DataLoader 0", leave=False)


def nested():
    for _ in trange(3, 6, initial=3, total=6, desc="Epochs", mininterval=0):
        steps(leave=False)


def split():
    for byte in f"\x1b[1mEPOCH 7\x1b[0m {SECRET}\n".encode():
        os.write(2, bytes([byte]))
    # .NET's console writes to a duplicate too.
    os.writev(os.dup(1), [b"Train Epo", b"ch: 8 [0/60000]", b"\n"])
    os.write(os.open(os.devnull, os.O_WRONLY), b"Train Epoch: 50 is not on the console\n")


def ranks():
    for epoch in [9, 10]:
        for rank in range(8):
            if os.fork() == 0:
                os.write(1, f"[rank {rank}] Epoch [{epoch}/10] {SECRET}\n".encode())
                os._exit(0)
        for _ in range(8):
            os.wait()


def rounds():
    for number in range(3):
        print(f"epoch 9{number}", flush=True)
        print(f"finished Round {number}: {SECRET}", flush=True)


def buffered():
    os.write(1, b"epoch 11\nepoch 12\nepoch 13\n")


print("ready", flush=True)
for style in iter(sys.stdin.readline, ""):
    globals()[style.strip()]()
    print("done", flush=True)
