"""Metrics of an ordinal target."""

import numpy as np

from binocula.evaluation.intervals import Estimate
from binocula.evaluation.jackknife import Array, Patients, ratio
from binocula.evaluation.metrics import Metrics, auc, mean_absolute, share_of
from binocula.outcomes import Target

AUC_FROM = "auc_from_"


def ordinal_metrics(patients: Patients, cases: dict[str, Array], target: Target) -> Metrics:
    """Kappa counts steps between grades. Each cut has the AUC of being that grade or above."""
    truth, median, low, high = (
        target.ranks(cases[target.name + end]) for end in ("_truth", "", "_low", "_high")
    )
    chances = np.column_stack([cases[name] for name in target.grade_columns])
    log_score = np.log(chances[np.arange(len(truth)), truth.astype(int)].clip(1e-12))
    apart, first, second, squares = patients.means(
        (median - truth) ** 2, truth, median, truth**2 + median**2
    )
    kappa = 1 - ratio(apart, squares - 2 * first * second)
    # Where most cases have one grade, kappa rests on the others.
    unusual = patients.among(truth != np.bincount(truth.astype(int)).argmax())
    size = min(patients.independent, max(1, 2 * unusual.independent))
    found = {"kappa": Estimate(kappa, "share", size, origin=-1, unit=2)}
    for rank, grade in enumerate(target.grades[1:], 1):
        found[f"{AUC_FROM}{grade:g}"] = auc(patients, truth >= rank, chances[:, rank:].sum(1))
    error = cases[target.name] - cases[f"{target.name}_truth"]
    return found | {
        "mae": mean_absolute(patients, error),
        "exact": share_of(patients, median == truth),
        "coverage": share_of(patients, (low <= truth) & (truth <= high)),
        "log_score": Estimate(patients.means(log_score)[0]),
    }
