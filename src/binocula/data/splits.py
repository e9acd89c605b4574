"""Splits that keep all of a patient's exams together."""

import warnings

import numpy as np
from numpy.typing import NDArray

from binocula.errors import BinoculaError


def assign_folds(
    patients: NDArray[np.int64], flags: NDArray[np.float64], folds: int, seed: int
) -> NDArray[np.int64]:
    """The fold of each exam, stratified on the rarest of the binary columns in `flags`."""
    from sklearn.model_selection import StratifiedKFold

    distinct, patient = np.unique(patients, return_inverse=True)
    if len(distinct) < folds:
        raise BinoculaError(f"Too few patients: {len(distinct)} cannot fill {folds} folds.")
    strata = strata_of(patient, flags, folds)
    assigned = np.empty(len(distinct), dtype=np.int64)
    splitter = StratifiedKFold(folds, shuffle=True, random_state=seed % 2**32)
    with warnings.catch_warnings(action="ignore"):  # a class rarer than the folds is still spread
        for fold, (_, held_out) in enumerate(splitter.split(strata, strata)):
            assigned[held_out] = fold
    return assigned[patient]


def strata_of(
    patient: NDArray[np.int64], flags: NDArray[np.float64], folds: int
) -> NDArray[np.bool_]:
    """For patients numbered from 0: whether each has the rarest class of any column."""
    candidates = [np.bincount(patient, column == flag) > 0 for column in flags.T for flag in (0, 1)]
    useful = [c for c in candidates if c.any() and max(c.sum(), (~c).sum()) >= folds]
    return min(useful, key=np.count_nonzero, default=np.zeros(patient.max() + 1, bool))
