"""The simulated cohorts that the benchmarks share."""

from pathlib import Path

import pandas as pd

import binocula

LEARN, TEST = 530, 770


def simulated(work: Path, seed: int) -> Path:
    """A folder with `learn.csv`, `test.csv` and `oracle.csv`."""
    folder = work / f"cohort-{seed}"
    if not (folder / "test.csv").exists():
        sheet = binocula.simulate(
            "fundus", folder, patients=LEARN + TEST, seed=seed, overwrite=True
        )
        labels = pd.read_csv(sheet)
        labels[: 2 * LEARN].to_csv(folder / "learn.csv", index=False)
        labels[2 * LEARN :].to_csv(folder / "test.csv", index=False)
    return folder
