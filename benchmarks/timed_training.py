"""Trains and predicts in a fresh process with an empty image cache, and keeps the result."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def timed_training(out: Path, sheet: Path, test: Path, targets: str, **options: object) -> dict:
    """Seconds from start-up to a saved model. A finished run in `out` is not repeated."""
    if not (out / "time.json").exists():
        job = json.dumps([str(out), str(sheet), str(test), targets, options, time.time()])
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"BINOCULA_CACHE": cache}
            subprocess.run([sys.executable, __file__, job], check=True, env=environment)
    return json.loads((out / "time.json").read_text())


def _train(out: str, sheet: str, test: str, targets: str, options: dict, started: float) -> None:
    import binocula

    model = binocula.train(binocula.read_cohort(sheet, targets), holdout=0, **options)
    model.save(Path(out, "model"), overwrite=True)
    times = {"seconds": time.time() - started, "cpu seconds": time.process_time()}
    model.predict(test, accept_unfamiliar=True).to_csv(Path(out, "predictions.csv"), index=False)
    Path(out, "time.json").write_text(json.dumps(times))


if __name__ == "__main__":
    _train(*json.loads(sys.argv[1]))
