"""The job that the check traces: `job.py TASK SECONDS WORKLOAD`.

It ends by printing `truth` and what it knows of its own memory, as JSON.
"""

from __future__ import annotations

import ctypes
import json
import os
import runpy
import sys
import time
from types import SimpleNamespace
from typing import Any

EPOCHS, STEPS = 20, 5
KEPT_BYTES = 4 << 20
# A leak is followed by a rest of this share of its time, in which memcreep reads NVML again. After
# a much longer one, it would rightly say that the growth has stopped.
REST = 1 / 3

kept: list[Any] = []


class NvmlProcess(ctypes.Structure):
    _fields_ = [("pid", ctypes.c_uint), ("bytes", ctypes.c_uint64), ("instances", ctypes.c_uint64)]


def nvml_figures() -> list[tuple[int, int]]:
    """Each process for which NVML has a figure, on any GPU, with that figure."""
    nvml, devices, figures = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_uint(), []
    nvml.nvmlInit_v2()
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(devices))
    for index in range(devices.value):
        device, count, found = ctypes.c_void_p(), ctypes.c_uint(256), (NvmlProcess * 256)()
        failed = nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device))
        if failed or nvml.nvmlDeviceGetComputeRunningProcesses_v3(
            device, ctypes.byref(count), found
        ):
            continue
        figures += [(p.pid, p.bytes) for p in found[: count.value] if 0 < p.bytes < 1 << 63]
    return figures


def keep_for_good(workload: SimpleNamespace) -> None:
    kept.append(workload.tensor(KEPT_BYTES))


def hold_much(workload: SimpleNamespace, size: int) -> None:
    kept.append(workload.tensor(size))


def ask_too_much(workload: SimpleNamespace, size: int) -> None:
    workload.tensor(size)


def leak(workload: SimpleNamespace, seconds: float) -> dict[str, Any]:
    for epoch in range(EPOCHS):
        print(f"epoch {epoch}", flush=True)
        for _ in range(STEPS):
            workload.step()
            keep_for_good(workload)
            time.sleep(seconds / EPOCHS / STEPS)
    return {"bytes_per_epoch": STEPS * KEPT_BYTES}


def out_of_memory(workload: SimpleNamespace, _seconds: float) -> dict[str, Any]:
    """Waits to be attached to, with its context and its model already in place."""
    print("ready", flush=True)
    input()
    held, requested = 1 << 30, (workload.capacity() + (2 << 30)) >> 30 << 30
    hold_much(workload, held)
    try:
        ask_too_much(workload, requested)
    except workload.OutOfMemoryError:
        # Python's names are read from the live process, and a stand-in exits within milliseconds.
        time.sleep(0.5)
        return {"held": held, "requested": requested}
    raise SystemExit("The GPU gave more memory than it has.")


def speed(workload: SimpleNamespace, seconds: float) -> dict[str, Any]:
    began, steps = time.monotonic(), 0
    while time.monotonic() < began + seconds:
        workload.step()
        steps += 1
    return {"steps_per_second": steps / (time.monotonic() - began)}


def main() -> None:
    task = {"leak": leak, "out-of-memory": out_of_memory, "speed": speed}[sys.argv[1]]
    workload = SimpleNamespace(**runpy.run_path(sys.argv[3]))
    for _ in range(3):
        workload.step()
    seconds = float(sys.argv[2])
    truth = task(workload, seconds)
    truth.update(
        gpu=workload.describe(),
        pid=os.getpid(),
        allocated=workload.memory_allocated(),
        reserved=workload.memory_reserved(),
        nvml=nvml_figures(),
    )
    print("truth", json.dumps(truth), flush=True)
    time.sleep(seconds * REST if task is leak else 0)
    # With no clean-up, the last state that memcreep sees is the one just printed.
    os._exit(0)


if __name__ == "__main__":
    main()
