"""Accuracy and calibration, for many weightings of the same cases at once.

`weights` is (draws, cases). The first draw gives the estimate, and others the bootstrap.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

Array = NDArray[np.float64]
Metrics = dict[str, Array]
_AGREEMENT = 1.96


def continuous_metrics(
    weights: Array, truth: Array, mean: Array, low: Array, high: Array
) -> Metrics:
    error, centred = mean - truth, truth - truth.mean()
    terms = {
        "mse": error**2,
        "mae": np.abs(error),
        "bias": error,
        "within_0.5": np.abs(error) <= 0.5,
        "within_1": np.abs(error) <= 1,
        "coverage": (low <= truth) & (truth <= high),
        "width": high - low,
    }
    found = dict(zip(terms, average(weights, *terms.values()), strict=True))
    first, second = average(weights, centred, centred**2)
    count = weights.sum(1)
    spread = np.sqrt((found["mse"] - found["bias"] ** 2).clip(0) * ratio(count, count - 1))
    return {
        "rmse": np.sqrt(found["mse"]),
        "r2": 1 - ratio(found["mse"], second - first**2),
        "agreement_low": found["bias"] - _AGREEMENT * spread,
        "agreement_high": found["bias"] + _AGREEMENT * spread,
    } | found


def binary_metrics(weights: Array, truth: Array, risk: Array, threshold: Array) -> Metrics:
    """Accuracy is at a risk of 0.5; sensitivity and the like are at each case's `threshold`."""
    positive, called = truth == 1, risk >= threshold
    terms = (risk > 0.5) == positive, (risk - truth) ** 2, positive, called, positive & called
    accuracy, brier, prevalence, calls, hits = average(weights, *terms)
    rejections = 1 - prevalence - calls + hits
    return {
        "auc": auc(weights, positive, risk),
        "accuracy": accuracy,
        "brier": brier,
        **_calibration(weights, truth, logit(risk.clip(1e-9, 1 - 1e-9))),
        "threshold": average(weights, threshold)[0],
        "sensitivity": ratio(hits, prevalence),
        "specificity": ratio(rejections, 1 - prevalence),
        "ppv": ratio(hits, calls),
        "npv": ratio(rejections, 1 - calls),
    }


def average(weights: Array, *terms: NDArray[np.generic]) -> Array:
    return ratio(np.array(terms, dtype=float) @ weights.T, weights.sum(1))


def ratio(top: Array, bottom: Array) -> Array:
    return top / np.where(bottom > 1e-12, bottom, np.nan)


def auc(weights: Array, positive: NDArray[np.bool_], risk: Array) -> Array:
    negatives = np.flatnonzero(~positive)[np.argsort(risk[~positive])]
    below = np.pad(weights[:, negatives].cumsum(1), ((0, 0), (1, 0)))
    under, up_to = (
        np.searchsorted(risk[negatives], risk[positive], side) for side in ("left", "right")
    )
    wins = (weights[:, positive] * (below[:, under] + below[:, up_to])).sum(1) / 2
    return ratio(wins, weights[:, positive].sum(1) * below[:, -1])


def _calibration(weights: Array, truth: Array, logits: Array) -> Metrics:
    """The slope of the labels on the logits, and the intercept with the slope fixed at 1."""
    slope = intercept = np.full(len(weights), np.nan)
    ones, cases, controls = np.ones((len(truth), 1)), logits[truth == 1], logits[truth == 0]
    if len(cases) and len(controls):
        intercept = _logistic(weights, truth, ones, logits)[:, 0]
        if cases.min() < controls.max() and controls.min() < cases.max():  # else it is infinite
            slope = _logistic(weights, truth, np.c_[logits, ones], 0 * logits)[:, 0]
    return {"calibration_slope": slope, "calibration_intercept": intercept}


def _logistic(weights: Array, truth: Array, inputs: Array, offset: Array) -> Array:
    """The estimate by Newton's method, and one more step from it for each draw."""
    width = inputs.shape[1]
    products = (inputs[:, :, None] * inputs[:, None]).reshape(len(inputs), -1)

    def steps(draws: Array, at: Array) -> Array:
        risk = expit(inputs @ at + offset)
        curvature = (draws @ (products * (risk * (1 - risk))[:, None])).reshape(-1, width, width)
        slope = draws @ (inputs * (truth - risk)[:, None])
        return np.linalg.solve(curvature + 1e-9 * np.eye(width), slope[..., None])[..., 0]

    estimate = np.zeros(width)
    for _ in range(50):
        step = steps(weights[:1], estimate)[0]
        estimate += step / max(1, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-7:
            return estimate + steps(weights, estimate)
    return np.full((len(weights), width), np.nan)
