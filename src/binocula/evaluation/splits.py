"""Which patients a model learns from, and which it is tested on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from binocula.learners.methods import METHODS
from binocula.learners.training import Training
from binocula.learners.training_set import Indices, TrainingSet

HOLDOUT_PARTS = 100


@dataclass(frozen=True)
class Split:
    """`share` is the percentage of the fold's learning patients that `learn` holds."""

    repeat: int
    fold: int
    learn: Indices
    test: Indices
    seed: int
    share: int = 100

    def on_both_sides(self, data: TrainingSet) -> set[int]:
        """The test patients with further exams, which are neither learnt from nor tested."""
        further = np.delete(data.patients, self.test)
        return set(further.tolist()) & set(data.patients[self.test].tolist())


def random_holdout(data: TrainingSet, share: float, seed: int) -> Split:
    held = np.zeros(len(data.slots), bool)
    if share:
        parts = min(HOLDOUT_PARTS, len(set(data.patients)))
        # Evenly spaced folds, since a rare class fills neighbouring ones.
        chosen = np.linspace(0, parts, max(1, round(share * parts)), False, dtype=int)
        held = np.isin(data.folds(data.everyone, parts, seed), chosen)
    return Split(1, 1, data.everyone[~held], data.everyone[held], seed)


def random_folds(data: TrainingSet, folds: int, repeats: int, seed: int) -> Iterator[Split]:
    for repeat in range(1, repeats + 1):
        seeds = np.random.default_rng([seed, repeat]).integers(2**31, size=folds + 1)
        assigned = 1 + data.folds(data.everyone, folds, int(seeds[0]))
        for fold in range(1, folds + 1):
            learn, test = data.everyone[assigned != fold], data.everyone[assigned == fold]
            yield Split(repeat, fold, learn, test, int(seeds[fold]))


def split_table(training: Training, splits: Sequence[Split]) -> pd.DataFrame:
    """Each patient's role in each split."""
    data, tables = training.data, []
    patients = data.cohort.rows["patient"].to_numpy()[data.slots.max(axis=1)]
    for split in splits:
        role = np.full(len(patients), "test", dtype=object)
        role[split.learn] = "train"
        task = training.task(split.learn, split.test, split.seed, METHODS["copula"])
        for learner in training.recipe.learners:
            role[learner.validation(task)] = "validation"
        table = pd.DataFrame(
            {"repeat": split.repeat, "fold": split.fold, "patient": patients, "role": role}
        )
        tables.append(table.drop_duplicates())
    return pd.concat(tables)
