"""Accuracy and calibration, each with what its interval needs."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from binocula.evaluation.intervals import FEWEST_PATIENTS, Estimate
from binocula.evaluation.jackknife import Array as Array
from binocula.evaluation.jackknife import Mask, Patients, ratio

Metrics = dict[str, Estimate]
_AGREEMENT = 1.96
# Variance over squared mean, for heavy-tailed errors. Normal ones have 0.57 and 2.
_SPREAD_OF_ABSOLUTE, _SPREAD_OF_SQUARED = 2, 10


def continuous_metrics(
    patients: Patients, truth: Array, mean: Array, low: Array, high: Array
) -> Metrics:
    error, centred = mean - truth, truth - truth.mean()
    mse, bias, width, first, second = patients.means(
        error**2, error, high - low, centred, centred**2
    )
    count = patients.totals(np.ones(len(truth)))
    spread = np.sqrt((mse - bias**2).clip(0) * ratio(count, count - 1))
    size = patients.independent / _SPREAD_OF_SQUARED
    return {
        "rmse": Estimate(np.sqrt(mse), "positive", 4 * size),  # a root varies half as much
        "r2": Estimate(1 - ratio(mse, second - first**2), "positive", size, origin=1, unit=-1),
        "agreement_low": Estimate(bias - _AGREEMENT * spread),
        "agreement_high": Estimate(bias + _AGREEMENT * spread),
        "mse": Estimate(mse, "positive", size),
        "mae": mean_absolute(patients, error),
        "bias": Estimate(bias),
        "within_0.5": share_of(patients, np.abs(error) <= 0.5),
        "within_1": share_of(patients, np.abs(error) <= 1),
        "coverage": share_of(patients, (low <= truth) & (truth <= high)),
        "width": Estimate(width, "fixed"),
    }


def binary_metrics(patients: Patients, truth: Array, risk: Array, threshold: Array) -> Metrics:
    """Accuracy is at a risk of 0.5; sensitivity and the like are at each case's `threshold`."""
    positive, called = truth == 1, risk >= threshold
    brier, mean_threshold = patients.means((risk - truth) ** 2, threshold)
    bases = {"sensitivity": positive, "specificity": ~positive, "ppv": called, "npv": ~called}
    right = called == positive
    return {
        "auc": auc(patients, positive, risk),
        "accuracy": share_of(patients, (risk > 0.5) == positive),
        "brier": Estimate(brier, "share", patients.independent),
        **_calibration(patients, truth, logit(risk.clip(1e-9, 1 - 1e-9))),
        "threshold": Estimate(mean_threshold, "fixed"),
    } | {name: share_of(patients.among(base), right[base]) for name, base in bases.items()}


def mean_absolute(patients: Patients, error: Array) -> Estimate:
    size = patients.independent / _SPREAD_OF_ABSOLUTE
    return Estimate(patients.means(np.abs(error))[0], "positive", size)


def share_of(patients: Patients, hits: Mask) -> Estimate:
    least, cases = patients.independent, len(hits)
    counts = int(hits.sum()), cases
    return Estimate(patients.means(hits)[0], "share", least, (least, cases), counts=counts)


def auc(patients: Patients, positive: Mask, risk: Array) -> Estimate:
    """The cautious size is that of Newcombe's (2006) variance, at its largest."""
    ill, well = patients.among(positive), patients.among(~positive)
    ranks = np.unique(risk, return_inverse=True)[1]
    apart = ranks + patients.owners * len(risk)  # ranks in order of patient, then of risk
    wins = ill.sums(_beaten(ranks[positive], ranks[~positive]))
    losses = well.sums(_beaten(-ranks[~positive], -ranks[positive]))
    negatives = patients.sums(~positive)
    earlier = (negatives.cumsum() - negatives)[ill.owners]
    own = ill.sums(_beaten(apart[positive], apart[~positive]) - earlier)
    # A pair within one patient is both a win and a loss of theirs, and must go only once.
    remaining = wins.sum() - np.concatenate([[0], wins + losses - own])
    pairs = patients.totals(positive) * patients.totals(~positive)
    m, n = ill.independent, well.independent
    size = m * n / (1 + ((m + n) / 2 - 1) * 2 / 3)
    return Estimate(ratio(remaining, pairs), "share", size, (min(m, n), np.inf))


def _beaten(ranks: NDArray[np.int64], others: NDArray[np.int64]) -> Array:
    """How many `others` lie under each rank. A tie counts as a half."""
    ordered = np.sort(others)
    return (np.searchsorted(ordered, ranks, "left") + np.searchsorted(ordered, ranks, "right")) / 2


def _calibration(patients: Patients, truth: Array, logits: Array) -> Metrics:
    """The slope of the labels on the logits, and the intercept with the slope fixed at 1."""
    slope = intercept = np.full(1 + patients.count, np.nan)
    ones, cases, controls = np.ones((len(truth), 1)), logits[truth == 1], logits[truth == 0]
    if len(cases) and len(controls):
        intercept = _logistic(patients, truth, ones, logits)[:, 0]
        if cases.min() < controls.max() and controls.min() < cases.max():  # else it is infinite
            slope = _logistic(patients, truth, np.c_[logits, ones], 0 * logits)[:, 0]
    rarer = min(np.count_nonzero(patients.sums(truth == label)) for label in (0, 1))
    scale: Literal["linear", "fixed"] = "linear" if rarer >= FEWEST_PATIENTS else "fixed"
    return {
        "calibration_slope": Estimate(slope, scale),
        "calibration_intercept": Estimate(intercept, scale),
    }


def _logistic(patients: Patients, truth: Array, inputs: Array, offset: Array) -> Array:
    """The estimate by Newton's method, and one more step from it without each patient."""
    width = inputs.shape[1]
    products = (inputs[:, :, None] * inputs[:, None]).reshape(len(inputs), -1)
    estimate, ridge = np.zeros(width), 1e-9 * np.eye(width)
    for _ in range(50):
        risk = expit(inputs @ estimate + offset)
        weights, residuals = risk * (1 - risk), truth - risk
        curvature = (weights @ products).reshape(width, width)
        step = np.linalg.solve(curvature + ridge, residuals @ inputs)
        if np.abs(step).max() < 1e-7:
            curvatures = np.transpose([patients.totals(weights * term) for term in products.T])
            slopes = np.transpose([patients.totals(residuals * term) for term in inputs.T])
            steps = np.linalg.solve(curvatures.reshape(-1, width, width) + ridge, slopes[..., None])
            return estimate + steps[..., 0]
        estimate += step / max(1, np.abs(step).max() / 2)
    return np.full((1 + patients.count, width), np.nan)
