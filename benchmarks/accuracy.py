"""The recipes side by side: error, time and coverage. Run it again to resume.

python benchmarks/accuracy.py simulated gaps
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import LEARN, simulated
from exports import covered
from reporting import show
from timed_training import timed_training

import binocula

SIZE = 112


def excess(predictions: pd.DataFrame, cohort: Path) -> dict[str, float]:
    oracle = pd.read_csv(cohort / "oracle.csv")[2 * LEARN :].reset_index(drop=True)
    return {f"excess {n}": ((predictions[n] - oracle[n]) ** 2).mean() for n in ("se", "al")}


def uncertainty(run: Path, cohort: Path) -> dict[str, float]:
    """Coverage with one image and with a measured SE, and what that SE does for AL."""
    if not (run / "uncertainty.json").exists():
        model, labels = binocula.load(run / "model"), pd.read_csv(cohort / "test.csv")
        single = labels[labels.index % 4 % 3 == 0].reset_index(drop=True)  # OD and OS in turn
        single.to_csv(cohort / "single.csv", index=False)
        alone = model.predict(cohort / "single.csv", accept_unfamiliar=True)
        given = model.predict(cohort / "test.csv", given="se", accept_unfamiliar=True)
        plain = pd.read_csv(run / "predictions.csv")
        errors = [((table["al"] - labels["al"]) ** 2).mean() for table in (given, plain)]
        found = {
            "coverage, one image": covered(alone, single, ["se", "al"]),
            "coverage, given se": covered(given, labels, ["al"]),
            "al mse given se, ratio": errors[0] / errors[1],
        }
        pd.Series(found).to_json(run / "uncertainty.json")
    return pd.read_json(run / "uncertainty.json", typ="series").to_dict()


def on_simulated(args: argparse.Namespace) -> None:
    rows = {}
    for recipe in args.recipes:
        for seed in args.seeds[:1] if recipe == "oucopula" else args.seeds:
            cohort, run = simulated(args.work, seed), args.work / f"{recipe}-{seed}"
            sheets = cohort / "learn.csv", cohort / "test.csv"
            times = timed_training(run, *sheets, "se,al", recipe=recipe, size=SIZE, seed=seed)
            predictions = pd.read_csv(run / "predictions.csv")
            found = excess(predictions, cohort) | times
            found["coverage"] = covered(predictions, pd.read_csv(sheets[1]), ["se", "al"])
            rows[f"{recipe}, seed {seed}"] = found | (
                uncertainty(run, cohort) if recipe == args.uncertainty else {}
            )
    show("Simulated cohort", pd.DataFrame(rows).T)


def with_gaps(args: argparse.Namespace) -> None:
    """30% of the labels missing at random: keeping the incomplete patients, or dropping them."""
    rows = {}
    for seed in args.seeds:
        cohort = simulated(args.work, seed)
        labels = pd.read_csv(cohort / "learn.csv")
        lost = np.random.default_rng(seed).random((len(labels), 2)) < 0.3
        labels[["se", "al"]] = labels[["se", "al"]].mask(lost)
        complete = ~labels.isna().any(axis=1).groupby(labels["patient"]).transform("any")
        for name, table in {"kept": labels, "dropped": labels[complete]}.items():
            sheet, run = (
                cohort / f"gaps-{name}.csv",
                args.work / f"gaps-{name}-{args.uncertainty}-{seed}",
            )
            table.to_csv(sheet, index=False)
            timed_training(
                run,
                sheet,
                cohort / "test.csv",
                "se,al",
                recipe=args.uncertainty,
                size=SIZE,
                seed=seed,
            )
            rows[f"{name}, seed {seed}"] = excess(pd.read_csv(run / "predictions.csv"), cohort)
    show("Incomplete patients", pd.DataFrame(rows).T)


if __name__ == "__main__":
    parts = {"simulated": on_simulated, "gaps": with_gaps}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--work", type=Path, default=Path("benchmark-results"))
    parser.add_argument("--recipes", nargs="+", default=["quick", "default", "best", "oucopula"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--uncertainty", default="default", help="the recipe for coverage and gaps")
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments)
