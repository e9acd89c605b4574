"""Choosing each target's shape on held-out predictions, by BIC and counting patients."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.calibration.error_scales import ErrorScale
from binocula.calibration.shapes import Graded, Plain, Positive, Skewed
from binocula.calibration.weights import row_weights

_MIN_PATIENTS = 40  # for any shape but the normal
_MIN_RATIO = 3  # of a target's largest label to its smallest; below it, logs are nearly a line
_RARE = 0.1  # labels that each grade is given beforehand, so that an unseen one stays possible
ScaleFitter = Callable[[Tensor], ErrorScale | None]


@dataclass(frozen=True)
class Sample:
    """One target's labels, with the predictions that left their patients out."""

    outputs: Tensor
    labels: Tensor
    patients: NDArray[np.int64]

    @property
    def shares(self) -> Tensor:
        weights = torch.from_numpy(row_weights(self.patients, np.ones(len(self.patients), bool)))
        return weights / weights.sum()


@dataclass(frozen=True)
class Choice:
    """`unit` is the size of a typical error, and `cost` the BIC."""

    shape: Plain
    scale: ErrorScale | None
    unit: float
    cost: float


def choose_shape(sample: Sample, hints: Tensor, fit_scale: ScaleFitter, in_logs: bool) -> Choice:
    """Each shape gets its own error scale: a noisier site is no heavy tail, nor the reverse."""
    lowest = 0.0 if sample.labels.min() >= 0 else None
    count, shares, choices = len(set(sample.patients)), sample.shares, []
    for shape, parameters in _candidates(sample, lowest, in_logs):
        errors, log_slope = shape.error(sample.labels, sample.outputs)
        unit = float((shares @ errors.square()).sqrt()) + 1e-12
        scale = fit_scale(unit * shape.score(errors / unit)[0])
        factors = scale.apply(hints) if scale else torch.ones_like(errors)
        unit = float((shares @ (errors / factors).square()).sqrt()) + 1e-12
        if isinstance(shape, Skewed):
            shape = _fit_skewed(errors / factors / unit, shares, lowest)
        score, log_gain = shape.score(errors / factors / unit)
        fit = shares @ (log_slope + log_gain - (factors * unit).log() - score.square() / 2)
        parameters += sum(map(bool, scale.slopes)) if scale else 0
        choices.append(
            Choice(shape, scale, unit, parameters * math.log(count) - 2 * count * float(fit))
        )
    return min(choices, key=lambda choice: choice.cost)


def _candidates(sample: Sample, lowest: float | None, in_logs: bool) -> Iterator[tuple[Plain, int]]:
    yield Plain(lowest=lowest), 0
    errors, shares = sample.labels - sample.outputs, sample.shares
    if len(set(sample.patients)) < _MIN_PATIENTS or not errors.any():
        return
    yield _fit_skewed(errors / (shares @ errors.square()).sqrt(), shares, lowest), 2
    if in_logs and 0 < _MIN_RATIO * sample.labels.min() < sample.labels.max():
        typical = float(sample.labels.median())
        for floor in (None, float(sample.labels.quantile(0.05))):
            line = Positive(intercept=0, slope=1, floor=floor, typical=typical).centre(
                sample.outputs
            )
            centred = line - shares @ line
            slope = float(
                shares @ (centred * sample.labels.log()) / (shares @ centred.square() + 1e-12)
            )
            slope = max(slope, 0)  # a left-out mean falls as its patient's label rises
            intercept = float(shares @ (sample.labels.log() - slope * line))
            yield Positive(intercept=intercept, slope=slope, floor=floor, typical=typical), 2


def _fit_skewed(errors: Tensor, shares: Tensor, lowest: float | None) -> Skewed:
    from scipy.optimize import minimize

    def shape(values: NDArray[np.float64]) -> Skewed:
        skew, lightness = float(values[0]), math.exp(values[1])
        return Skewed(
            lowest=lowest, skew=skew, lightness=lightness, width=lightness * math.exp(values[2])
        )

    def cost(values: NDArray[np.float64]) -> float:
        score, log_slope = shape(values).score(errors)
        return float(shares @ (score.square() / 2 - log_slope))

    bounds = [(-6, 6), (-0.7, 2.5), (-6, 1)]
    return shape(minimize(cost, [0, 0.6, -0.2], method="L-BFGS-B", bounds=bounds, tol=1e-6).x)


def fit_graded(sample: Sample, grades: int) -> Graded:
    """A cumulative logit, by maximum likelihood."""
    from scipy.optimize import minimize
    from scipy.special import expit, logit

    outputs, count = sample.outputs.double().numpy(), len(set(sample.patients))
    centre, spread = outputs.mean(), outputs.std() + 0.05
    line = np.r_[(outputs - centre) / spread, np.zeros(grades)]
    labels = np.r_[sample.labels.long().numpy(), np.arange(grades)]
    weights = np.r_[count * sample.shares.numpy(), np.full(grades, _RARE)]

    def cuts(values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.cumsum(np.r_[values[1], np.exp(values[2:])])

    def cost(values: NDArray[np.float64]) -> float:
        ends = np.r_[-np.inf, cuts(values), np.inf][[labels, labels + 1]] - values[0] * line
        chances = expit(ends[1]) - expit(ends[0])
        return float(0.01 * values[0] ** 2 - weights @ np.log(chances + 1e-300)) / count

    start = logit(np.bincount(labels, weights).cumsum()[:-1] / weights.sum())
    rising = [(0, None), *[(None, None)] * (grades - 1)]  # as for a positive target's slope
    first = np.r_[0, start[0], np.log(np.diff(start))]
    best = minimize(cost, first, method="L-BFGS-B", bounds=rising).x
    slope = best[0] / spread
    return Graded(slope=slope, cuts=(cuts(best) + slope * centre).tolist())
