"""The `server` part of screening.py: one patient's wait, a folder's time and memory, and load."""

import argparse
import base64
import io
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
from reporting import show

import binocula
from binocula.cli.process import tune_memory

FOLDER = 400  # photographs


def server(args: argparse.Namespace) -> None:
    if not args.others:
        with serving(args.model) as (client, pid):
            return show("Load", pd.Series(load(client, pid, args)).to_frame("value"))
    tune_memory()  # as the command line does, so that `predict` is at its best
    photographs = sorted(args.others[0].glob("colour*.jpg"))
    with tempfile.TemporaryDirectory() as scratch:
        model = accepting_all(args.model).save(Path(scratch, "model"))
        folder = filled(Path(scratch, "day"), photographs)
        with serving(model) as (client, pid):
            exam = confirmed_exam(client, photographs[:2])
            found = latency(client, exam) | folder_run(client, pid, model, folder, exam)
    return show("Server", pd.Series(found).to_frame("value"))


@contextmanager
def serving(model: Path) -> Iterator[tuple[httpx.Client, int]]:
    command = [sys.executable, "-m", "binocula", "serve", model, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().split()[1]
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                yield client, process.pid
        finally:
            process.terminate()


def accepting_all(path: Path) -> binocula.Model:
    """A refused image runs no network, so any model is timed as if it knew this camera."""
    model = binocula.load(path)
    usual = model.description.familiarity
    wide = usual.model_copy(update={"ranges": dict.fromkeys(usual.ranges, (-1e6, 1e6, 0.0))})
    return replace(model, description=model.description.model_copy(update={"familiarity": wide}))


def filled(folder: Path, photographs: list[Path]) -> Path:
    folder.mkdir()
    for number in range(FOLDER):
        name = f"P{number // 2:03}_{('OD', 'OS')[number % 2]}.jpg"
        (folder / name).write_bytes(photographs[number % len(photographs)].read_bytes())
    return folder


def body(paths: list[Path], **options: object) -> str:
    views = {
        eye: {"data": base64.b64encode(p.read_bytes()).decode()}
        for eye, p in zip(("OD", "OS"), paths, strict=True)
    }
    return json.dumps({"views": views, **options})


def confirmed_exam(client: httpx.Client, pair: list[Path]) -> dict:
    """Any two photographs may be of the same side."""
    mixups = client.post("api/exam", content=body(pair)).json()["mixups"]
    return json.loads(body(pair, confirmed=[mixup["id"] for mixup in mixups]))


def wait_for(client: httpx.Client, exam: dict) -> float:
    request, start = json.dumps(exam), time.perf_counter()
    eyes = client.post("api/exam", content=request).json()["result"]["eyes"]
    assert all(eye["figures"] for eye in eyes)
    return time.perf_counter() - start


def latency(client: httpx.Client, exam: dict) -> dict[str, float]:
    return {
        f"two images, {kind} heat maps: median seconds": np.median(
            [wait_for(client, exam | {"heat_maps": kind == "with"}) for _ in range(9)]
        )
        for kind in ("without", "with")
    }


def screen(client: httpx.Client, pid: int, folder: Path) -> tuple[pd.DataFrame, list[float]]:
    """As the page does, two batches at a time. The list, and the memory after each batch."""
    files = [{"name": path.name, "size": path.stat().st_size} for path in folder.iterdir()]
    batches = client.post("api/folder/plan", json={"files": files}).json()["batches"]

    def send(batch: dict) -> list[dict]:
        parts = [f"{json.dumps(batch)}\n".encode()]
        parts += [(folder / name).read_bytes() for name in batch["files"]]
        return client.post("api/folder/patients", content=iter(parts)).json()["rows"]

    rows, memory = [], []
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(send, batches):
            rows += found
            memory.append(megabytes(pid))
    table = client.post("api/folder/table", json={"rows": rows}).json()
    return pd.read_csv(io.StringIO(table["csv"])), memory


def folder_run(
    client: httpx.Client, pid: int, model: Path, folder: Path, exam: dict
) -> dict[str, float]:
    """`predict` is timed without starting Python or loading the model, as the server is."""
    loaded, listed = binocula.load(model), folder.parent / "referrals.csv"
    start, own_cpu = time.perf_counter(), time.process_time()
    loaded.predict(folder, referrals=listed)
    by_predict, own_cpu = time.perf_counter() - start, time.process_time() - own_cpu

    start, cpu = time.perf_counter(), cpu_seconds(pid)
    table, memory = screen(client, pid, folder)
    by_server, cpu = time.perf_counter() - start, cpu_seconds(pid) - cpu
    both = (one.set_index("patient").sort_index() for one in (table, pd.read_csv(listed)))
    pd.testing.assert_frame_equal(*both, atol=1e-4)

    waits = []
    with ThreadPoolExecutor(1) as pool:
        again = pool.submit(screen, client, pid, folder)
        while not again.done():
            time.sleep(2)
            waits.append(wait_for(client, exam))
    memory += again.result()[1]
    return {
        "folder by predict: seconds": by_predict,
        "folder by the server: seconds": by_server,
        "ratio": by_server / by_predict,
        "ratio of CPU time": cpu / own_cpu,
        "a single patient meanwhile: median seconds": np.median(waits),
        "a single patient meanwhile: longest": max(waits),
        **{
            f"most MB up to photograph {FOLDER // 2 * (half + 1)}": max(part)
            for half, part in enumerate(np.array_split(memory, 4))
        },
    }


def megabytes(pid: int) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 1024


def cpu_seconds(pid: int) -> float:
    clock = subprocess.check_output(["ps", "-o", "time=", "-p", str(pid)], text=True).split(":")
    return sum(float(part) * 60**place for place, part in enumerate(reversed(clock)))


def load(client: httpx.Client, pid: int, args: argparse.Namespace) -> dict[str, float]:
    """2,000 requests from 8 clients, a tenth malformed; each answer must be its own exam's."""
    images = [args.sheet.parent / path for path in pd.read_csv(args.sheet)["image"][:40]]
    requests = [body(images[n : n + 2]) for n in range(0, 40, 2)]
    expected = [client.post("api/predict", content=request).json() for request in requests]
    malformed = ["", "[]", '{"views": 3}', requests[0][:999], requests[1].replace('"OS"', '"OU"')]

    def ask(number: int) -> str:
        if number % 10 == 9:
            return (
                "malformed: "
                f"{client.post('api/predict', content=malformed[number // 10 % 5]).status_code}"
            )
        response = client.post("api/predict", content=requests[number % 20])
        return (
            f"good: {response.status_code}, "
            f"{'right' if response.json() == expected[number % 20] else 'WRONG'}"
        )

    outcomes, memory = Counter(), {}
    with ThreadPoolExecutor(8) as pool:
        for start in range(0, 2000, 500):
            outcomes.update(pool.map(ask, range(start, start + 500)))
            memory[f"MB after {start + 500}"] = megabytes(pid)
    return dict(outcomes) | memory
