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


def process(
    *arguments: object, source: Path | None = None, cache: Path | None = None, cap_gb: float = 0
) -> dict[str, float]:
    """Python with these arguments, by default with an empty cache. Memory leaves out mapped files.

    `source` is the src folder of another checkout. A process that passes `cap_gb` is killed.
    """
    with tempfile.TemporaryDirectory() as empty:
        settings = {"BINOCULA_CACHE": str(cache or empty)}
        settings |= {"PYTHONPATH": str(source)} if source else {}
        start, peak = time.perf_counter(), 0.0
        child = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=os.environ | settings,
            stdout=subprocess.DEVNULL,
        )
        while child.poll() is None:
            peak = max(peak, _own_memory(child.pid))
            if 0 < cap_gb < peak:
                child.kill()
                raise MemoryError(f"Killed at {peak:.2f} GB.")
            time.sleep(0.02)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, child.args)
        return {"seconds": time.perf_counter() - start, "peak GB": peak}


def command(*arguments: object, **options) -> dict[str, float]:
    return process("-m", "binocula", *arguments, **options)


def _own_memory(pid: int) -> float:
    """Linux only; 0 elsewhere."""
    status = Path(f"/proc/{pid}/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) * 1024 / 1e9
