"""Metrics of an ordinal target, for many weightings of the same cases at once."""

import numpy as np
import pandas as pd

from binocula.evaluation.metrics import Array, Metrics, auc, average, ratio
from binocula.outcomes import Target

AUC_FROM = "auc_from_"


def ordinal_metrics(weights: Array, cases: pd.DataFrame, target: Target) -> Metrics:
    """Kappa counts steps between grades. Each cut has the AUC of being that grade or above."""
    truth, median, low, high = (
        target.ranks(cases[target.name + end].to_numpy()) for end in ("_truth", "", "_low", "_high")
    )
    chances = cases[target.grade_columns].to_numpy()
    log_score = np.log(chances[np.arange(len(truth)), truth.astype(int)].clip(1e-12))
    terms = {
        "mae": np.abs(cases[target.name] - cases[f"{target.name}_truth"]).to_numpy(),
        "exact": median == truth,
        "coverage": (low <= truth) & (truth <= high),
        "log_score": log_score,
    }
    apart, first, second, squares = average(
        weights, (median - truth) ** 2, truth, median, truth**2 + median**2
    )
    found = {"kappa": 1 - ratio(apart, squares - 2 * first * second)}
    for rank, grade in enumerate(target.grades[1:], 1):
        found[f"{AUC_FROM}{grade:g}"] = auc(weights, truth >= rank, chances[:, rank:].sum(1))
    return found | dict(zip(terms, average(weights, *terms.values()), strict=True))
