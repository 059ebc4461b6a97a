"""Loads the libraries that it is given, then calls each function that is named on its input.

It prints its PID, and then each call's first argument and status. With no GPU, NVIDIA's functions
all fail early.
"""

import ctypes
import os
import sys

# Where PyTorch's hooks expect a device.
CUDA_3 = 0x0301

libraries = [ctypes.CDLL(path) for path in sys.argv[1:]]
room = ctypes.create_string_buffer(4096)
address = ctypes.addressof(room)
print(os.getpid(), flush=True)
for name in map(str.strip, sys.stdin):
    function = next(getattr(library, name) for library in libraries if hasattr(library, name))
    arguments = [address] * 3 + [CUDA_3 if "c10" in name else 0] * 2
    print(address, function(*map(ctypes.c_uint64, arguments)) & 0xFFFFFFFF, flush=True)
