"""What each ingredient of the default recipe gives: the excess error without it.

python benchmarks/ablation.py
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from cohorts import LEARN, simulated
from reporting import show

import binocula
from binocula.learners.fitting import assemble
from binocula.learners.gradient import loop
from binocula.learners.learner import Learners, Trained
from binocula.learners.methods import METHODS
from binocula.learners.recipes import resolve
from binocula.learners.ridge import head as probe
from binocula.learners.training import Exams
from binocula.networks.network import Architecture
from binocula.progress import silenced
from binocula.settings import Settings

COPULA = METHODS["copula"]


def variants(exams: Exams, seed: int) -> Iterator[tuple[str, list[Trained], str]]:
    """Each variant's name, its learners, and the method that calibrates them."""
    learn, test, recipe = exams.everyone[:LEARN], exams.everyone[LEARN:], exams.recipe

    def learners() -> Learners:
        return Learners(exams, learn, test, seed)

    def frozen(architecture: Architecture, **changes: object) -> list[Trained]:
        return [learners().probe(architecture.model_copy(update=changes), learn)]

    whole = learners().train(COPULA)
    yield "default", whole, "copula"
    yield "without the fellow eye", whole, "independent-eyes"
    yield "without fine-tuning", whole[:1], "copula"
    yield "without the frozen DINOv2", whole[1:], "copula"
    yield "without the copula loss", learners().train(METHODS["empirical"]), "copula"
    with patch.object(loop, "augment", lambda images, flip: images):
        yield "without augmentation", learners().train(COPULA), "copula"
    quick = resolve(Settings(recipe="quick", size=recipe.size), exams.layout).probe
    yield "quick", frozen(quick), "copula"
    yield "quick, without mirroring", frozen(quick, mirror=False), "copula"
    yield "quick, with the last stage's mean alone", frozen(quick, regions=False), "copula"
    with patch.object(probe, "_WEIGHT_FLOOR", 1e3):
        yield "quick, without weighting by agreement", frozen(quick), "copula"


def excess(work: Path, seed: int) -> dict[str, pd.Series]:
    folder, found = simulated(work, seed), {}
    exams = Exams(binocula.read_cohort(folder / "labels.csv", "se,al"), Settings(size=112))
    oracle = pd.read_csv(folder / "oracle.csv")[["se", "al"]][2 * LEARN :]
    for name, trained, method in variants(exams, seed):
        fitted = assemble(exams, trained, exams.everyone[:LEARN], METHODS[method])
        means = fitted.description.calibration.marginals(fitted.inputs[LEARN:], exams.layout)[0]
        found[name] = ((oracle - means.numpy().reshape(-1, 2)) ** 2).mean()
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("benchmark-results"))
    parser.add_argument("--seeds", nargs="+", type=int, default=[7, 100])
    args = parser.parse_args()
    with silenced():
        tables = {seed: pd.DataFrame(excess(args.work, seed)).T for seed in args.seeds}
    for title, table in {**tables, "mean": sum(tables.values()) / len(tables)}.items():
        show(f"Excess error, seed {title}", table)
