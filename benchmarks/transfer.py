"""`train --from`: a new clinic's model beside the unchanged one and one trained afresh.

python benchmarks/transfer.py
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import SIZE, coverage
from cohorts import simulated
from PIL import Image
from reporting import show

import binocula

TARGETS = ["se", "al"]
TINT, SHIFT = (0.8, 1.15, 1.0), {"se": 1.5, "al": -0.5}
# By name: the number of new patients, whether they are tinted and shifted, and the parent.
CASES = {
    "same": (40, False, "parent"),
    "tinted": (40, True, "parent"),
    "useless parent": (40, False, "shuffled"),
    "300 patients": (300, False, "parent"),
}


def parent(cohort: Path, name: str) -> binocula.Model:
    if not (cohort / name).exists():
        labels = pd.read_csv(cohort / "learn.csv")
        if name == "shuffled":
            by_patient = labels[TARGETS].to_numpy().reshape(-1, 4)
            labels[TARGETS] = np.random.default_rng(0).permutation(by_patient).reshape(-1, 2)
        train(labels, cohort, recipe="quick", size=SIZE, out=cohort / name)
    return binocula.load(cohort / name)


def train(labels: pd.DataFrame, cohort: Path, **options: object) -> binocula.Model:
    labels.to_csv(cohort / "transfer.csv", index=False)
    return binocula.train(
        binocula.read_cohort(cohort / "transfer.csv", TARGETS), holdout=0, **options
    )


def clinic(cohort: Path, tinted: bool) -> pd.DataFrame:
    """The patients whom the parent never saw, with the oracle's predictions."""
    oracle = pd.read_csv(cohort / "oracle.csv")
    table = pd.read_csv(cohort / "test.csv").merge(
        oracle, on=["patient", "eye", "image"], suffixes=("", "_oracle")
    )
    if tinted:
        (cohort / "tinted" / "images").mkdir(parents=True, exist_ok=True)
        for image in table["image"]:
            if not (cohort / "tinted" / image).exists():
                pixels = (np.asarray(Image.open(cohort / image)) * TINT).clip(0, 255)
                Image.fromarray(pixels.astype(np.uint8)).save(cohort / "tinted" / image, quality=92)
        table["image"] = "tinted/" + table["image"]
        for name, shift in SHIFT.items():
            table[[name, f"{name}_oracle"]] += shift
    return table


def scores(model: binocula.Model, test: pd.DataFrame, cohort: Path) -> dict[str, float]:
    test[["patient", "eye", "image"]].to_csv(cohort / "transfer-test.csv", index=False)
    found = model.predict(cohort / "transfer-test.csv", accept_unfamiliar=True)
    excess = {f"excess {n}": ((found[n] - test[f"{n}_oracle"]) ** 2).mean() for n in TARGETS}
    return excess | {"coverage": coverage(found, test, TARGETS)}


def main(args: argparse.Namespace) -> None:
    rows = []
    for seed in args.seeds:
        cohort = simulated(args.work, seed)
        for case in args.cases:
            count, tinted, name = CASES[case]
            start, table = parent(cohort, name), clinic(cohort, tinted)
            test = table[-2 * args.test :].reset_index(drop=True)
            rows.append({"case": case, "model": "unchanged"} | scores(start, test, cohort))
            for draw in range(min(args.draws, (len(table) // 2 - args.test) // count)):
                new = table[2 * count * draw :][: 2 * count][["patient", "eye", "image", *TARGETS]]
                models = {
                    "afresh": train(new, cohort, recipe="quick", size=SIZE),
                    "--from": train(new, cohort, from_model=start),
                }
                for label, model in models.items():
                    rows.append({"case": case, "model": label} | scores(model, test, cohort))
    means = pd.DataFrame(rows).groupby(["case", "model"], sort=False).mean()
    show("Starting from another model", means.set_axis(means.index.map(", ".join)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("benchmark-results"))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--draws", type=int, default=3, help="new clinics for each seed")
    parser.add_argument("--test", type=int, default=200, help="patients to test on")
    main(parser.parse_args())
