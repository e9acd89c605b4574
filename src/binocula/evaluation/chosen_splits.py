"""The splits that a user names: a test set, or a fold for each value of a column.

The test exams are exactly those named. A test patient's other exams are not learnt from.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from binocula.data.cohort import Cohort
from binocula.data.fields import field_of
from binocula.data.numbers import is_missing, tidy
from binocula.errors import BinoculaError
from binocula.evaluation.splits import Split
from binocula.evaluation.subgroups import in_natural_order
from binocula.learners.training_set import TrainingSet
from binocula.progress import say
from binocula.quality.checks import label_problems
from binocula.reading.selection import rows_where

MAX_FOLDS = 100


def named_test(data: TrainingSet, condition: str, seed: int) -> Split:
    """An exam is tested if any of its rows meets the condition."""
    met = rows_where(data.cohort, condition, "--test").fillna(False).to_numpy(bool)
    tested = _by_exam(data, pd.Series(met)).max(axis=1).to_numpy(bool)
    if not tested.any():
        raise BinoculaError(f"--test {condition!r}: no exam with an image and a label meets it.")
    return _apart(data, tested, 1, seed, f"--test {condition!r}")


def fold_labels(cohort: Cohort, column: str) -> pd.Series:
    """Each row's fold under its first spelling; NaN where the cell is empty."""
    if field_of(column) in ("patient", "image"):
        raise BinoculaError(f"--split {column}: a fold for each is not offered. Use --folds.")
    cells = cohort.column(column)
    cells = cells.mask(cells.map(is_missing))
    keys = cells.map(tidy, na_action="ignore")
    numbers = pd.to_numeric(keys, errors="coerce")
    return cells.groupby(numbers if numbers.count() == keys.count() else keys).transform("first")


def named_folds(data: TrainingSet, column: str, seed: int) -> dict[str, Split]:
    """By the column's value, in its natural order."""
    cohort, by_exam = data.cohort, _by_exam(data, fold_labels(data.cohort, column))
    counts = by_exam.nunique(axis=1)
    for exam in counts.index[counts != 1]:
        cause = "the exam's rows differ in it" if counts[exam] else "the cell is empty"
        raise BinoculaError(
            f"{cohort.where(data.slots[exam].max())}: --split {column} needs one value for each "
            f"exam, but {cause} (exams like this: {(counts != 1).sum():,}). Correct it, or leave "
            "such rows out with --exclude."
        )
    labels = by_exam.bfill(axis=1)[0]
    names = in_natural_order(labels.to_numpy(str))
    if not 2 <= len(names) <= MAX_FOLDS:
        raise BinoculaError(
            f"--split {column}: it needs 2 to {MAX_FOLDS} values, and the exams have {len(names)}."
        )
    seeds = np.random.default_rng([seed, 1]).integers(2**31, size=len(names)).tolist()
    return {
        name: _apart(
            data, (labels == name).to_numpy(), fold, seeds[fold - 1], f"--split {column} {name!r}"
        )
        for fold, name in enumerate(names, 1)
    }


def _by_exam(data: TrainingSet, by_row: pd.Series) -> pd.DataFrame:
    """The distinct values in all rows of each exam, also in those without an image."""
    exams = data.cohort.rows["exam"]
    distinct = pd.DataFrame({"exam": exams, "value": by_row}).dropna().drop_duplicates()
    distinct["place"] = distinct.groupby("exam").cumcount()
    table = distinct.pivot(index="exam", columns="place", values="value")
    return table.reindex(exams.to_numpy()[data.slots.max(axis=1)]).reset_index(drop=True)


def _apart(data: TrainingSet, tested: NDArray[np.bool_], fold: int, seed: int, name: str) -> Split:
    learnt = ~np.isin(data.patients, data.patients[tested])
    split = Split(1, fold, data.everyone[learnt], data.everyone[tested], seed)
    both = len(split.on_both_sides(data))
    cause = f" Patients on both sides, who are tested and so not learnt from: {both:,}." * bool(
        both
    )
    for problem in label_problems(data.cohort, data.rows(split.learn)):
        raise BinoculaError(f"{name} leaves too little to learn from: {problem.message}{cause}")
    if both:
        say(f"Note: {name}.{cause}")
    return split
