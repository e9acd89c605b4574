"""Where the copula loss helps: the same patients, warm-up and epochs under each loss.

Each repeat learns from patients of its own, and all are tested on the same others. The networks'
outputs are scored before calibration. A change is the mean of the paired differences, as a
percentage of the rival's mean, with its 95% t interval; below zero the copula is better.
"""

import argparse
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from reporting import show
from scipy import stats
from torch import Tensor
from torch.nn import functional

import binocula
from binocula.learners.gradient.schedule import Stage
from binocula.learners.learner import Learner
from binocula.learners.methods import METHODS
from binocula.learners.papers import PapersStages
from binocula.learners.training import Training
from binocula.learners.training_set import Indices, TrainingSet
from binocula.networks.network import Architecture
from binocula.settings import Settings

RARE = 0.05
RIVALS = ("empirical", "uncertainty")


@dataclass(frozen=True)
class Case:
    """`labelled` is the share of learning patients who keep the second target's label."""

    simulation: str
    targets: str
    patients: int
    tested: int
    labelled: float = 1.0
    rivals: tuple[str, ...] = RIVALS
    settings: dict[str, Any] = field(default_factory=lambda: {"size": 9})


CASES = {
    "continuous": Case("rr", "y1,y2", 400, 1000),
    "rare": Case("rr", "y1,rare", 400, 1000),
    "scarce": Case("rr", "y1,y2", 400, 1000, labelled=0.2),
    "cevit": Case(
        "fundus",
        "al,high_myopia",
        80,
        150,
        rivals=RIVALS[:1],
        settings={"recipe": "cevit", "size": 28, "epochs": 3},
    ),
}


def simulated(case: Case, repeats: int, folder: Path) -> Path:
    """`rr` gains a binary target: the top 5% of y2, whose error correlates 0.7 with y1's."""
    count = case.tested + repeats * case.patients
    sheet = folder / f"{case.simulation}-{count}" / "labels.csv"
    if not sheet.exists():
        binocula.simulate(case.simulation, sheet.parent, patients=count)
        table = pd.read_csv(sheet)
        if case.simulation == "rr":
            table["rare"] = (table["y2"] > table["y2"].quantile(1 - RARE)).astype(int)
            table.to_csv(sheet, index=False)
    return sheet


def learners(case: Case) -> list[Learner]:
    """For `rr`, the papers' schedule at 30% of its length."""
    if "recipe" in case.settings:
        return []
    architecture = Architecture(backbone="simulation", size=9, channels="r")
    stage = Stage(100, 1e-2, 25).scaled(0.3)
    return [PapersStages(architecture=architecture, warm_up=stage, main=stage, batch=64)]


def with_scarce_labels(data: TrainingSet, learn: Indices, share: float) -> TrainingSet:
    labels = data.labels.clone()
    labels[learn[round(share * len(learn)) :], 1] = torch.nan
    return replace(data, labels=labels)


def scores(data: TrainingSet, outputs: Tensor, test: Indices) -> dict[str, float]:
    found, mask = {}, data.mask[test]
    for t, target in enumerate(data.layout.targets):
        predicted, labels = (
            outputs[test][mask][:, t].double(),
            data.labels_by_view(test)[mask][:, t],
        )
        if target.binary:
            loss = functional.binary_cross_entropy_with_logits(predicted, labels)
            wins = stats.mannwhitneyu(predicted[labels == 1], predicted[labels == 0]).statistic
            found[f"{target.name} log-loss"] = float(loss)
            found[f"{target.name} 1 - AUC"] = 1 - wins / float(labels.sum() * (1 - labels).sum())
        else:
            found[f"{target.name} MSE"] = float(functional.mse_loss(predicted, labels))
    return found


def run(case: Case, repeats: int, folder: Path) -> pd.DataFrame:
    """A row for each method and repeat."""
    cohort = binocula.read_cohort(simulated(case, repeats, folder), case.targets)
    training = Training.start(cohort, Settings.of(**case.settings), learners(case))
    data, rows = training.data, {}
    test, others = np.split(data.everyone, [case.tested])
    for repeat, learn in enumerate(np.array_split(others, repeats)):
        task = training.task(learn, test, repeat, METHODS["copula"])
        task = replace(task, data=with_scarce_labels(data, learn, case.labelled))
        for name in ("copula", *case.rivals):
            [[trained]] = training.run(replace(task, method=METHODS[name]))
            rows[name, repeat] = scores(data, trained.outputs, test)
    return pd.DataFrame.from_dict(rows, orient="index")


def compared(results: pd.DataFrame, rivals: tuple[str, ...]) -> pd.DataFrame:
    table = results.groupby(level=0).mean().T
    for rival in rivals:
        changes = 100 * (results.loc["copula"] - results.loc[rival]) / table[rival]
        margin = stats.t.ppf(0.975, len(changes) - 1) * changes.sem()
        table[f"change from {rival}"] = [
            f"{mean:+.1f}% ({mean - half:+.1f} to {mean + half:+.1f})"
            for mean, half in zip(changes.mean(), margin, strict=True)
        ]
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--folder", type=Path, help="keeps the simulated cohorts between runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.cases:
            results = run(CASES[name], args.repeats, args.folder or Path(scratch))
            show(f"{name}, {args.repeats} repeats", compared(results, CASES[name].rivals))


if __name__ == "__main__":
    main()
