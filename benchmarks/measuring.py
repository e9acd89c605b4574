"""Timing calls and whole processes."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median time. With several repeats, one more call warms up first."""
    times = []
    for _ in range(repeats + (repeats > 1)):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[-repeats:])


def process(*arguments: object) -> dict[str, float]:
    """Python with these arguments and an empty image cache. Memory leaves out mapped files."""
    with tempfile.TemporaryDirectory() as cache:
        start, peak = time.perf_counter(), 0.0
        child = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=os.environ | {"BINOCULA_CACHE": cache},
            stdout=subprocess.DEVNULL,
        )
        while child.poll() is None:
            peak = max(peak, _own_memory(child.pid))
            time.sleep(0.02)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, child.args)
        return {"seconds": time.perf_counter() - start, "peak GB": peak}


def command(*arguments: object) -> dict[str, float]:
    return process("-m", "binocula", *arguments)


def _own_memory(pid: int) -> float:
    """Linux only; 0 elsewhere."""
    status = Path(f"/proc/{pid}/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) * 1024 / 1e9
