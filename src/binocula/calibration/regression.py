"""Small penalised regressions, with each patient's prediction from the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from binocula.calibration.weights import row_weights

Array = NDArray[np.float64]
_NEWTON_STEPS = 25
_CONTROL_PENALTY = 3.0


@dataclass(frozen=True)
class Fit:
    """`held_out` predicts each row as if its patient had been left out; `loss` is its deviance."""

    weights: Array
    held_out: Array
    loss: float


def regress(
    inputs: Array,
    labels: Array,
    patients: NDArray[np.int64],
    penalties: Array,
    binary: bool,
    prior: Array | float = 0.0,
    controls: Array | None = None,
) -> Fit:
    """Ridge or logistic regression, each weight drawn to its `prior`. NaN labels are not fitted.

    Each patient counts alike. `controls` are standardised columns that explain some of the noise:
    they enter the fit and its loss, but neither the weights nor the predictions.
    """
    counts, width = row_weights(patients, ~np.isnan(labels)), inputs.shape[1]
    if controls is not None:
        inputs = np.c_[inputs, controls]
        penalties = np.r_[penalties, np.full(controls.shape[1], _CONTROL_PENALTY)]
        prior = np.r_[np.broadcast_to(prior, width), np.zeros(controls.shape[1])]
    labels, weights = np.nan_to_num(labels), np.zeros(inputs.shape[1])
    for _ in range(_NEWTON_STEPS):
        linear = inputs @ weights
        fitted = (1 + np.tanh(linear / 2)) / 2 if binary else linear
        curvature = counts * (fitted * (1 - fitted) + 1e-9 if binary else 1.0)
        residuals = counts * (labels - fitted)
        inverse = np.linalg.inv((inputs.T * curvature) @ inputs + np.diag(penalties))
        step = inverse @ (inputs.T @ residuals - penalties * (weights - prior))
        weights = weights + step
        if np.abs(step).max() < 1e-3:
            break
    # One Newton step away from each patient, who counts as a single point of summed leverage.
    _, patient = np.unique(patients, return_inverse=True)
    pull = inputs @ inverse
    leverage = np.bincount(patient, curvature * (pull * inputs).sum(1)).clip(max=0.9)
    influence = np.stack([np.bincount(patient, residuals * column) for column in pull.T], axis=1)
    terms = inputs * (weights - (influence / (1 - leverage[:, None]))[patient])
    left_out = terms.sum(1)
    losses = np.logaddexp(0, left_out) - labels * left_out if binary else (labels - left_out) ** 2
    return Fit(weights[:width], terms[:, :width].sum(1), float(counts @ losses))


def weigh(
    fits: Sequence[Fit], odds: Array, labels: Array, patients: NDArray[np.int64], binary: bool
) -> Array:
    """Each fit's share: its `odds` times the likelihood of left-out patients, each counted once."""
    seen, losses = ~np.isnan(labels), np.array([fit.loss for fit in fits])
    rows = row_weights(patients, seen).sum()
    per_patient = losses / rows if binary else np.log(losses + 1e-12) / 2
    shares: Array = odds * np.exp(len(set(patients[seen])) * (per_patient.min() - per_patient))
    return shares / float(shares.sum())
