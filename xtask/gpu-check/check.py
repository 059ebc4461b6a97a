"""Compares memcreep with PyTorch and NVML on a real GPU. Run it as root, with PyTorch installed."""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

HERE = Path(__file__).resolve().parent
# The value of PYTORCH_ALLOC_CONF for each.
ALLOCATORS = {
    "default": "",
    "expandable": "expandable_segments:True",
    "async": "backend:cudaMallocAsync",
}
PARTS = [*ALLOCATORS, "out-of-memory", "slowdown"]
RATE_TOLERANCE = 0.15
# What cuBLAS and its kin may take from the driver, beside PyTorch's allocator.
LIBRARY_BYTES = 128 << 20
TIMEOUT_SECONDS = 300


class Stopped(Exception):
    """A part of the check could not be run to its end."""


@contextmanager
def started(command: list[Any], allocator: str = "default") -> Iterator[subprocess.Popen[str]]:
    """A process with its output piped, which is killed with its group if it takes too long."""
    environment = dict(os.environ)
    for name in ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"):
        environment[name] = ALLOCATORS[allocator]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    words = [str(word) for word in command]
    process = subprocess.Popen(words, env=environment, text=True, start_new_session=True, **pipes)

    def kill() -> None:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)

    timer = threading.Timer(TIMEOUT_SECONDS, kill)
    timer.start()
    try:
        yield process
        process.communicate()
    finally:
        timer.cancel()
        kill()


def read_until(process: subprocess.Popen[str], word: str) -> str:
    """What follows `word` on the first line that begins with it."""
    lines = []
    for line in process.stdout or []:
        if line.startswith(word):
            return line[len(word) :]
        lines.append(line)
    raise Stopped("".join(lines[-15:]).strip())


def functions(holder: dict[str, Any]) -> list[str]:
    return [frame["function"] for frame in holder["stack"]]


class Check:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.failures = 0

    def note(self, what: str, passed: bool, detail: str) -> None:
        self.failures += not passed
        print(f"  {'ok  ' if passed else 'FAIL'}  {what}: {detail}", flush=True)

    def equal(self, what: str, seen: Any, true: Any) -> None:
        self.note(what, seen == true, f"memcreep {seen}, expected {true}")

    def between(self, what: str, seen: float | None, low: float, high: float) -> None:
        passed = seen is not None and low <= seen <= high
        self.note(what, passed, f"memcreep {seen}, expected {low:.0f} to {high:.0f}")

    def names(self, what: str, holder: dict[str, Any], function: str) -> None:
        stack = functions(holder)
        self.note(what, function in stack, function if function in stack else " > ".join(stack))

    def job(self, task: str, seconds: float) -> list[Any]:
        return [sys.executable, HERE / "job.py", task, seconds, self.options.workload]

    def recording(self, part: str) -> Path:
        return self.options.output / f"{part}.mcr"

    def tracer(self, verb: str, part: str) -> list[Any]:
        return [self.options.memcreep, verb, "--no-tui", "--force", "-o", self.recording(part)]

    def truth(self, command: list[Any], allocator: str = "default") -> dict[str, Any]:
        with started(command, allocator) as job:
            return json.loads(read_until(job, "truth"))

    def memcreep(self, *words: Any) -> subprocess.CompletedProcess[str]:
        command = [self.options.memcreep, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)

    def report(self, part: str) -> dict[str, Any]:
        done = self.memcreep("report", self.recording(part), "--json")
        if done.returncode:
            raise Stopped(done.stderr.strip())
        report = json.loads(done.stdout)
        self.equal("no event lost", report["complete"], True)
        return report

    def leak(self, allocator: str) -> None:
        job = self.job("leak", self.options.seconds)
        truth = self.truth([*self.tracer("run", allocator), "--", *job], allocator)
        report = self.report(allocator)
        first = next((row for row in report["findings"] if row["memory"] == "gpu"), None)
        self.equal("first GPU finding", first and first["kind"], "leak")
        if first:
            self.names("its stack", first, "keep_for_good")
            low, high = (truth["bytes_per_epoch"] * (1 + s * RATE_TOLERANCE) for s in (-1, 1))
            self.between("its bytes per epoch", first["bytes_per_epoch"], low, high)
        self.equal("out-of-memory errors", len(report["gpu_failures"]), 0)
        uses = [use for use in report["gpu_use"] if use["pid"] == truth["pid"]]
        self.equal("devices", [use["device"] for use in uses], [0])
        if uses:
            self.layers(uses[0], truth, has_hooks=allocator != "async")

    def layers(self, use: dict[str, Any], truth: dict[str, Any], has_hooks: bool) -> None:
        # With no cache in PyTorch, each tensor is a driver block and the pool cannot be seen.
        for figure in ("allocated", "reserved"):
            self.equal(figure, use[f"{figure}_bytes"], truth[figure] if has_hooks else None)
        least = truth["reserved" if has_hooks else "allocated"]
        self.between("driver blocks", use["driver_bytes"], least, least + LIBRARY_BYTES)
        # In a container NVML may know the job by another PID, and then any of its figures will do.
        own = [size for pid, size in truth["nvml"] if pid == truth["pid"]]
        figures = own or [size for _, size in truth["nvml"]] or [None]
        seen = use["nvml_bytes"]
        self.note("NVML", seen in figures, f"memcreep {seen}, expected one of {figures}")

    def out_of_memory(self, part: str) -> None:
        with started(self.job(part, 0)) as job:
            read_until(job, "ready")
            with started([*self.tracer("attach", part), job.pid]) as tracer:
                while self.memcreep("mark", job.pid).returncode:
                    if tracer.poll() is not None:
                        raise Stopped(tracer.communicate()[0].strip())
                    time.sleep(0.2)
                print(file=job.stdin, flush=True)
                truth = json.loads(read_until(job, "truth"))
        failures = self.report(part)["gpu_failures"]
        self.equal("out-of-memory errors", len(failures), 1)
        for failure in failures[-1:]:
            for figure in ("requested", "allocated", "reserved"):
                self.equal(figure, failure[f"{figure}_bytes"], truth[figure])
            self.names("asked by", failure["asked_by"], "ask_too_much")
            largest = (failure["holders"] or [{"bytes": None, "stack": []}])[0]
            self.names("largest holder", largest, "hold_much")
            self.equal("its bytes", largest["bytes"], truth["held"])

    def slowdown(self, part: str) -> None:
        job = self.job("speed", 3 * self.options.seconds)
        commands = (job, [*self.tracer("run", part), "--", *job])
        alone, traced = (self.truth(command)["steps_per_second"] for command in commands)
        print(f"  {alone / traced:.2f}x: {alone:.1f} steps a second alone, {traced:.1f} traced")

    def run(self) -> int:
        try:
            print(f"Checking on {self.truth(self.job('speed', 0))['gpu']}.")
        except Stopped as error:
            print(f"{error}\nFAILED: this check needs a GPU, and a PyTorch that can use it.")
            return 1
        others = {"out-of-memory": self.out_of_memory, "slowdown": self.slowdown}
        for part in self.options.only:
            print(f"{part}:", flush=True)
            try:
                others.get(part, self.leak)(part)
            except Stopped as error:
                self.note("it stopped early", False, str(error))
        verdict = f"FAILED: {self.failures} of the comparisons" if self.failures else "PASSED"
        print(f"{verdict}. The recordings are in {self.options.output}.")
        return 1 if self.failures else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seconds", type=float, default=12, help="the length of each leak")
    parser.add_argument("--output", type=Path, help="a folder for the recordings")
    parser.add_argument("--memcreep", type=Path, default=HERE / "memcreep")
    parser.add_argument("--workload", type=Path, default=HERE / "workload.py")
    options = parser.parse_args()
    options.output = options.output or Path(tempfile.mkdtemp(prefix="memcreep-gpu-check-"))
    options.output.mkdir(parents=True, exist_ok=True)
    return Check(options).run()


if __name__ == "__main__":
    sys.exit(main())
