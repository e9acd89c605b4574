"""Kills train and cv at random moments, 10 times each, and checks that nothing finished is lost."""

import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

import binocula

OPTIONS = ["--targets=y1,y2", "--recipe=cecnn", "--backbone=simulation"]
rng = random.Random(0)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore Ctrl-C


def start(*arguments: object) -> subprocess.Popen:
    line = [sys.executable, "-m", "binocula", *map(str, arguments), *OPTIONS]
    return subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def kill_often(arguments: list[object], finished: Callable[[], set], start_up: float) -> None:
    kept: set = set()
    for kill in range(10):
        process = start(*arguments)
        try:
            process.wait(start_up * rng.uniform(0.4, 1.3))
            raise AssertionError("It ended before the kill: make the work longer.")
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT if kill % 3 == 2 else signal.SIGKILL)
            process.wait()
        before, kept = kept, finished()
        assert before <= kept
        print(f"{arguments[0]}, kill {kill + 1}: {len(kept)} pieces of work are kept", flush=True)
    assert kept
    assert start(*arguments).wait() == 0


def contents(folder: Path, pattern: str = "*.*") -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.glob(pattern)}


with tempfile.TemporaryDirectory() as name:
    work = Path(name)
    sheet = binocula.simulate("rr", work / "data", patients=2000)
    model, study, began = work / "model", work / "study", time.perf_counter()
    assert start("train", sheet, "--epochs=1", "--out", model).wait() == 0
    earlier, start_up = contents(model), time.perf_counter() - began

    def epochs() -> set:
        assert contents(model) == earlier
        states = [torch.load(file) for file in work.glob(".model.checkpoint/*/[!.]*")]
        return {(state["stage"], loss) for state in states for loss in state["train"]}

    def folds() -> set:
        return {(file.name, file.stat().st_mtime_ns) for file in study.glob("folds/[!.]*")}

    train = ["train", sheet, "--epochs=200", "--overwrite"]
    kill_often([*train, "--out", model], epochs, start_up)
    assert start(*train, "--out", work / "unbroken").wait() == 0
    assert contents(model) == contents(work / "unbroken")

    cv = ["cv", sheet, "--epochs=8", "--repeats=5", "--methods=copula"]
    kill_often([*cv, "--out", study], folds, start_up)
    assert start(*cv, "--out", work / "whole").wait() == 0
    assert contents(study, "*.csv") == contents(work / "whole", "*.csv")
    print("The resumed model and study are the unbroken ones, byte for byte.")
