"""Error and coverage with one and with three photographs of each eye.

Each photograph is drawn anew: the eye is the same, and lids, light, colour, blur and position are
not. Models learn from one photograph an eye, from three, or from a mix.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import binocula
from binocula.data.simulations import fundus

TAKES = 3


def draw(folder: Path, count: int, seed: int) -> pd.DataFrame:
    patients, rows = fundus.draw_patients(count, np.random.default_rng(seed)), []
    for patient, side, take in np.ndindex(count, 2, TAKES):
        eye, name = ("OD", "OS")[side], f"S{seed}{patient:04}"
        path = folder / f"{name}_{eye}_{take}.jpg"
        if not path.exists():
            rng = np.random.default_rng([seed, patient, side, take + 1])
            fundus.draw_eye(patients.shown[patient, side], bool(side), rng).save(path, quality=92)
        se, al = patients.labels[patient, 2 * side : 2 * side + 2].round(2)
        rows.append((name, eye, str(path), se, al, take, patient % TAKES))
    return pd.DataFrame(rows, columns=["patient", "eye", "image", "se", "al", "take", "mixed"])


def scores(table: pd.DataFrame, truth: pd.DataFrame, name: str) -> tuple[float, float]:
    answered = table[name].notna()
    inside = truth[name].between(table[f"{name}_low"], table[f"{name}_high"])
    return ((table[name] - truth[name]) ** 2).mean(), inside[answered].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=200)
    parser.add_argument("--tested", type=int, default=300)
    parser.add_argument("--size", type=int, default=112)
    parser.add_argument("--folder", type=Path, help="keeps the images for another run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        learn, test = draw(folder, options.patients, 1), draw(folder, options.tested, 2)
        kinds = {"one": "take == 0", "three": "take >= 0", "mixed": "take <= mixed"}
        for trained_on, chosen in kinds.items():
            cohort = binocula.read_cohort(learn.query(chosen).iloc[:, :5], "se,al")
            model = binocula.train(cohort, recipe="quick", size=options.size, holdout=0)
            for tested_on in ("one", "three"):
                truth = test.query(kinds[tested_on]).iloc[:, :5].reset_index(drop=True)
                table = model.predict(truth)
                found = {name: scores(table, truth, name) for name in ("se", "al")}
                found["al given se"] = scores(model.predict(truth, given="se"), truth, "al")
                cells = [f"{name}: MSE {e:.3f}, covers {c:.1%}" for name, (e, c) in found.items()]
                apart = table["status"].str.contains("disagree").mean()
                print(trained_on, tested_on, *cells, f"disagree {apart:.1%}", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
