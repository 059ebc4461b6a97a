"""Allocates a block in each of many ways, then does so again in a forked worker.

Each block is printed with its stack as the interpreter itself sees it. Usage: frames.py LIBRARY
"""

import asyncio
import ctypes
import os
import sys
import threading

SIZE = 100_000
kept = []
# ctypes lets go of the GIL for the length of each call.
native = ctypes.CDLL(sys.argv[1])


def keep(case, block):
    kept.append(block)
    frames, frame = [], sys._getframe(1)
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        frames.append(f"{name} ({os.path.basename(code.co_filename)}:{frame.f_lineno})")
        frame = frame.f_back
    print("block", case, ";".join(reversed(frames)), sep="\t", flush=True)


class Model:
    def __init__(self):
        keep("constructor", bytearray(SIZE))

    def __getitem__(self, index):
        keep("operator", bytearray(SIZE))


def plain():
    keep("plain", bytearray(SIZE))


def without_the_gil():
    keep("released", native.allocate(SIZE))


def in_a_thread():
    keep("thread", bytearray(SIZE))


def generator():
    yield
    keep("generator", bytearray(SIZE))
    yield


async def coroutine():
    await asyncio.sleep(0)
    keep("coroutine", bytearray(SIZE))


async def awaiter():
    await coroutine()


def in_a_handler():
    try:
        raise ValueError
    except ValueError:
        [keep("comprehension", bytearray(SIZE)) for _ in range(1)]


def called_back():
    keep("callback", native.allocate(SIZE))


def through_native_code():
    native.call_back(ctypes.CFUNCTYPE(None)(called_back))


def recurse(depth):
    return recurse(depth - 1) if depth else keep("deep", bytearray(SIZE))


def recurse_through_c(depth):
    if depth:
        return list(map(recurse_through_c, [depth - 1]))
    keep("nested", bytearray(SIZE))


def generated(name):
    """Names of one, two and four bytes a character, in code that is far from its first line."""
    source = f"def {name}():\n" + "\n" * 300 + f"    keep('{name}', bytearray(SIZE))\n"
    exec(compile(source, f"{name}.py", "exec"), globals())
    globals()[name]()


def everything():
    plain()
    Model()[0]
    without_the_gil()
    for _ in generator():
        pass
    asyncio.run(awaiter())
    in_a_handler()
    through_native_code()
    recurse(400)
    recurse_through_c(100)
    for name in ["größe", "数据", "𠀀"]:
        generated(name)
    thread = threading.Thread(target=in_a_thread)
    thread.start()
    thread.join()
    native.allocate_in_a_thread(SIZE)
    print("done", flush=True)


def worker():
    print("forked", flush=True)
    os.read(0, 1)
    everything()
    os.read(0, 1)
    os._exit(0)


print("ready", flush=True)
os.read(0, 1)
everything()
if os.fork() == 0:
    worker()
os.wait()
