"""Trains in a fresh process with an empty image cache, predicts, and keeps the result."""

import json
from pathlib import Path

from measuring import command

import binocula


def timed_training(out: Path, sheet: Path, test: Path, targets: str, **options: object) -> dict:
    """Seconds from start-up to a saved model. A finished run in `out` is not repeated."""
    if not (out / "time.json").exists():
        options |= {"targets": targets, "out": out / "model", "holdout": 0, "overwrite": True}
        used = command("train", sheet, *(f"--{name}={value}" for name, value in options.items()))
        predictions = binocula.load(out / "model").predict(test, accept_unfamiliar=True)
        predictions.to_csv(out / "predictions.csv", index=False)
        (out / "time.json").write_text(json.dumps({"seconds": used["seconds"]}))
    return json.loads((out / "time.json").read_text())
