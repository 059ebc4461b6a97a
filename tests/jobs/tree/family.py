"""Starts children in every way, on command. Each keeps a block under its own name on SIGUSR1."""

import itertools
import mmap
import multiprocessing
import os
import signal
import subprocess
import sys
import time

SIZE = 8 << 20
kept = []


def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\n").encode())


def keep(name, size=SIZE):
    exec(f"def {name}(): kept.append(b'x' * {size})\n{name}()")
    say("kept", name)


def child(name):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    say("child", name, os.getpid(), os.getppid())
    signal.sigwait([signal.SIGUSR1])
    keep(name)
    signal.pause()


def forked(work, *args):
    pid = os.fork()
    if pid == 0:
        work(*args)
        os._exit(0)
    return pid


def children(when):
    def again(name):
        return [sys.executable, __file__, f"{when}_{name}"]

    for method in ["fork", "spawn", "forkserver"]:
        context = multiprocessing.get_context(method)
        context.Process(target=child, args=[f"{when}_{method}"]).start()
    os.posix_spawn(sys.executable, again("vfork"), {"RANK": "3", "LOCAL_RANK": "1"})
    forked(os.execve, sys.executable, again("exec"), {"SLURM_PROCID": "5"})
    subprocess.Popen(["sh", "-c", '"$@"; exit', "sh", *again("grandchild")])


def crowd(count):
    for number in range(int(count)):
        forked(child, f"member_{number}")


def churn(count):
    def work(number):
        kept.append(bytearray(100_000))
        mmap.mmap(-1, 1 << 20).write(b"x" * (1 << 20))
        if number % 2:
            os.execvp("true", ["true"])

    for number in range(int(count)):
        os.waitpid(forked(work, number), 0)
    say("churned")


def overlap():
    """Workers that un-share some of their parent's pages, and fill parts of a shared cache."""
    part = 20 << 20
    inherited, cache = bytearray(b"x" * 4 * part), mmap.mmap(-1, 6 * part)

    def work(number):
        inherited[: number * part] = b"y" * number * part
        cache[number * part : (number + 2) * part] = b"y" * 2 * part
        child("worker")

    for number in range(3):
        forked(work, number)
    inherited[-part:] = b"z" * part
    kept.append(inherited)


def epochs():
    """Workers that read a dataset in shared memory, and are made anew again and again."""
    dataset = mmap.mmap(-1, 50_000_000)
    dataset.write(b"x" * len(dataset))
    kept.append(dataset)
    say("loaded")
    sys.stdin.readline()

    def work(seconds):
        dataset[:: mmap.PAGESIZE]
        time.sleep(seconds)

    for epoch in itertools.count():
        for pid in [forked(work, 0.003 * (epoch % 10) * worker) for worker in range(4)]:
            os.waitpid(pid, 0)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        child(sys.argv[1])
    say("ready")
    for line in iter(sys.stdin.readline, ""):
        command, *arguments = line.split()
        globals()[command](*arguments)
