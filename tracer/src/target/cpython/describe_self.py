"""Prints what this interpreter knows of itself as one line of JSON, then waits for end of input."""

import argparse
import ctypes
import dis
import json
import os
import sys
import threading
import types


def nested(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested(constant)


def lossy(text):
    return "".join("\ufffd" if "\ud800" <= c <= "\udfff" else c for c in text)


def describe(code):
    if hasattr(code, "co_lines"):
        ranges = list(code.co_lines())
    else:
        starts = list(dis.findlinestarts(code)) + [(len(code.co_code), None)]
        ranges = [(start, end, line) for (start, line), (end, _) in zip(starts, starts[1:])]
    return {
        "address": id(code),
        "name": lossy(getattr(code, "co_qualname", code.co_name)),
        "file": lossy(code.co_filename),
        "first_line": code.co_firstlineno,
        "ranges": ranges,
    }


class Subclass(str):
    """Its characters are stored apart from the object."""


def wait():
    caller = sys._getframe(1)
    print(json.dumps({**facts, "caller": (id(caller.f_code), caller.f_lineno)}), flush=True)
    os.read(0, 1)


with open(argparse.__file__, encoding="utf-8") as file:
    codes = list(nested(compile(file.read(), "argparse.py", "exec")))
for name, path in [("café", "é.py"), ("训练", "训.py"), ("𠀀", "😀.py"), ("f", "\udc80.py")]:
    gap = "\n" * 5000
    codes += nested(compile(f"def {name}(x):\n for y in x:{gap}  yield y\n", path, "exec"))
codes.append(codes[-1].replace(co_filename=Subclass("apart.py")))

ctypes.pythonapi.PyThreadState_Get.restype = ctypes.c_void_p
state = ctypes.pythonapi.PyThreadState_Get()
libc = ctypes.CDLL(None)
libc.pthread_getspecific.restype = ctypes.c_void_p
allocator = (ctypes.c_uint64 * 5)()
ctypes.pythonapi.PyMem_GetAllocator(2, allocator)
facts = {
    "pid": threading.get_native_id(),
    "thread_id": threading.get_ident(),
    "state": state,
    "keys": [key for key in range(32) if libc.pthread_getspecific(key) == state],
    "allocator": list(allocator)[1:],
    "not_code": [id(other) for other in (None, sys, argparse.__file__)],
    "codes": [describe(code) for code in codes],
}
wait()
