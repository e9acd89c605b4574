"""What each ingredient gives, and what untidy cohorts cost: the excess error on simulated eyes.

python benchmarks/ablation.py [--tuned]
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from cohorts import LEARN, simulated
from exports import changed
from reporting import show

import binocula
from binocula.learners.fitting import Fitted, assemble
from binocula.learners.learner import Learner
from binocula.learners.methods import METHODS
from binocula.learners.recipes import resolve
from binocula.learners.ridge import head
from binocula.learners.training import Training
from binocula.learners.training_set import TrainingSet
from binocula.networks import backbones
from binocula.progress import silenced
from binocula.settings import Settings

TEST, VISITS, SCARCE = 200, 100, 50
PARTS = np.split(np.arange(LEARN + 2 * TEST + VISITS), np.cumsum([LEARN, TEST, TEST]))
LEARNING, CLEAN, CHANGED, REPEATED = PARTS


def sheet_of(folder: Path) -> Path:
    """Learning and test patients, the test patients again as WebP, and one patient's visits."""
    labels = pd.read_csv(folder / "labels.csv")[: 2 * (LEARN + TEST)]
    copies = pd.read_csv(changed(labels[2 * LEARN :], folder, "webp", folder / "ablation"))
    copies = copies.assign(image="ablation/" + copies["image"], patient=copies["patient"] + "w")
    visits = [labels[:2].assign(visit=visit) for visit in range(1, VISITS + 1)]
    table = pd.concat([labels.assign(visit=0), copies.assign(visit=0), *visits])
    table.to_csv(folder / "ablation.csv", index=False)
    return folder / "ablation.csv"


def fit(
    training: Training,
    learners: list[Learner],
    method: str = "copula",
    data: TrainingSet | None = None,
    learn: np.ndarray = LEARNING,
) -> Fitted:
    recipe = replace(training.recipe, learners=tuple(learners))
    training = replace(training, recipe=recipe, data=data or training.data)
    task = training.task(learn, np.r_[CLEAN, CHANGED], 0, METHODS[method])
    return assemble(training, task, training.run(task))


def variants(training: Training, tuned: bool) -> Iterator[tuple[str, Fitted]]:
    (probe,), data = training.recipe.learners, training.data

    def altered(**changes: object) -> list[Learner]:
        architecture = probe.architecture.model_copy(update=changes)
        return [probe.model_copy(update={"architecture": architecture})]

    yield "quick", fit(training, [probe])
    yield "without the fellow eye", fit(training, [probe], "independent-eyes")
    yield "without the close views", fit(training, altered(crops=("whole",)))
    with patch.object(backbones, "_NARROW", 0):
        yield "without their grid", fit(training, altered(crops=probe.architecture.crops[::-1]))
    yield "without indifference", fit(training, [probe.model_copy(update={"indifference": 0})])
    with patch.object(head, "_WEIGHT_FLOOR", 1e3):
        yield "without weighting by agreement", fit(training, [probe])
    yield (
        f"{VISITS} more visits of one patient",
        fit(training, [probe], learn=np.r_[LEARNING, REPEATED]),
    )
    for draw in range(3):
        kept, labels = np.random.default_rng(draw).choice(LEARN, SCARCE, False), data.labels.clone()
        labels[np.setdiff1d(LEARNING, kept), 1::2] = torch.nan
        scarce = replace(data, labels=labels)
        yield f"AL for {SCARCE}, SE for all", fit(training, [probe], data=scarce)
        yield f"those {SCARCE} patients alone", fit(training, [probe], learn=np.sort(kept))
    if tuned:
        *frozen, tuning = resolve(Settings(size=112), data.layout).learners
        yield "default", fit(training, [*frozen, tuning])
        yield "without fine-tuning", fit(training, frozen)
        yield "without DINOv2", fit(training, [probe, tuning])
        yield "without the copula loss", fit(training, [*frozen, tuning], "empirical")
        yield "without re-exported copies", fit(replace(training, copies=None), [*frozen, tuning])


def excess(work: Path, seed: int, tuned: bool) -> Iterator[dict[str, object]]:
    folder = simulated(work, seed)
    cohort = binocula.read_cohort(sheet_of(folder), "se,al")
    with patch("binocula.learners.training.audit", lambda cohort, *_: cohort):  # copies on purpose
        training = Training.start(cohort, Settings(recipe="quick", size=112))
    oracle = pd.read_csv(folder / "oracle.csv")[["se", "al"]][2 * LEARN :][: 2 * TEST]
    for name, fitted in variants(training, tuned):
        found: dict[str, object] = {"variant": name}
        for kind, exams in (("", CLEAN), (" as WebP", CHANGED)):
            calibration, inputs = fitted.description.calibration, fitted.inputs[exams]
            means = calibration.parameters(inputs, cohort.layout)[0].numpy().reshape(-1, 2)
            found |= ((oracle - means) ** 2).mean().add_suffix(kind).to_dict()
        yield found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("benchmark-results"))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--tuned", action="store_true", help="also the default recipe's")
    args = parser.parse_args()
    with silenced():
        rows = [row for seed in args.seeds for row in excess(args.work, seed, args.tuned)]
    show("Excess error", pd.DataFrame(rows).groupby("variant", sort=False).mean())
