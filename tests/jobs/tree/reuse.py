"""Gives two workers the same PID, then starts a third in a PID namespace one level down.

Run it only in a PID namespace of its own.
"""

import mmap
import os
import subprocess
import sys

SIZE = 8 << 20


def keep():
    block = mmap.mmap(-1, SIZE, flags=mmap.MAP_PRIVATE)
    block.write(b"x" * SIZE)
    return block


def hold(work, code):
    """Begins an epoch with the block live, and waits for the test to have seen that."""
    with work():
        print(f"epoch {code}", flush=True)
        os.read(0, 1)
        os._exit(code)


def first():
    return keep()


def second():
    return keep()


def nested():
    print("started", flush=True)
    os.read(0, 1)
    return keep()


def run(work, code, wanted=None):
    """Any new thread in the namespace can take the wanted PID first."""
    while True:
        if wanted:
            with open("/proc/sys/kernel/ns_last_pid", "w") as last:
                last.write(str(wanted - 1))
        pid = os.fork()
        if pid == 0:
            if wanted in (None, os.getpid()):
                hold(work, code)
            os._exit(0)
        os.waitpid(pid, 0)
        if wanted in (None, pid):
            return pid


if sys.argv[1:]:
    hold(nested, 3)
assert os.getppid() == 1
run(second, 2, wanted=run(first, 1))
subprocess.run(["unshare", "--pid", "--fork", sys.executable, __file__, "nested"])
