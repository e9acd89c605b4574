"""Confidence intervals that hold with few patients, whose eyes and visits are alike.

The jackknife over patients gives a variance, and so an effective sample size. A few patients
often show too little variance, or none, so that size starts from a cautious one and moves to the
jackknife's as more patients bear on it. Exact intervals are then taken at that size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import betaincinv, gammaincinv, stdtrit

from binocula.evaluation.jackknife import Array

FEWEST_PATIENTS = 10
ALPHA = 0.05
TINY = 1e-12
_CAUTION = 5  # the cautious size weighs as much as this many informative patients


@dataclass(frozen=True)
class Estimate:
    """A metric of all patients, then without each in turn.

    Attributes:
        scale: where `(value - origin) / unit` lies: between 0 and 1, above 0, or anywhere.
            A `fixed` one has no interval.
        cautious: the effective sample size to assume until the patients show another.
        sizes: the least and the most that this size can be.
        counts: the numerator and denominator of a share of cases.
    """

    values: Array
    scale: Literal["share", "positive", "linear", "fixed"] = "linear"
    cautious: float = 1
    sizes: tuple[float, float] = (0, np.inf)
    origin: float = 0
    unit: float = 1
    counts: tuple[float, float] = (np.nan, np.nan)

    @property
    def value(self) -> float:
        return float(self.values[0])

    @cached_property
    def deviations(self) -> Array:
        left_out = self.values[1:]
        return (left_out - left_out.mean()) * np.sqrt(1 - 1 / len(left_out))

    @cached_property
    def variance(self) -> float:
        return float(self.deviations @ self.deviations)

    @property
    def varies(self) -> bool:
        return self.variance > TINY**2

    @cached_property
    def informative(self) -> float:
        """How many patients the variance rests on: one, if it all comes from one."""
        return self.variance**2 / float(np.square(self.deviations**2).sum()) if self.varies else 0

    @property
    def freedom(self) -> float:
        """Of the variance (Satterthwaite 1946). Normal data reach the usual number."""
        return min(len(self.deviations) - 1, 3 * self.informative)

    @property
    def judged(self) -> bool:
        """A metric that is lost with one patient, such as the only positive one, is not."""
        return len(self.values) > FEWEST_PATIENTS and bool(np.isfinite(self.values).all())


def mean_of(repeats: Sequence[Estimate]) -> Estimate:
    """Repeats test the same patients, so they add none. Counts are the first repeat's."""
    first, *others = repeats
    return replace(first, values=np.mean([one.values for one in repeats], 0)) if others else first


def interval(estimate: Estimate, alpha: float = ALPHA) -> tuple[float, float]:
    """NaN for a constant, or for too few patients."""
    if estimate.scale == "fixed" or not estimate.judged:
        return np.nan, np.nan
    value = (estimate.value - estimate.origin) / estimate.unit
    if estimate.scale == "share":
        value = min(max(value, 0), 1)
        ends = _clopper_pearson(value, _size(estimate, value * (1 - value)), alpha)
    elif estimate.scale == "positive" and value > TINY:
        size = _size(estimate, value**2)
        ends = value * size / gammaincinv(size, [1 - alpha / 2, alpha / 2])
    elif not estimate.varies:
        return np.nan, np.nan
    else:
        margin = stdtrit(estimate.freedom, 1 - alpha / 2) * np.sqrt(estimate.variance)
        ends = value + margin * np.array([-1, 1])
    low, high = sorted((estimate.origin + estimate.unit * ends).tolist())
    return low, high


def _size(estimate: Estimate, variance_of_one: float) -> float:
    observed = estimate.variance / estimate.unit**2 / max(variance_of_one, TINY**2)
    trust = estimate.informative / (estimate.informative + _CAUTION)
    size = 1 / (trust * observed + (1 - trust) / estimate.cautious)
    return min(max(size, estimate.sizes[0]), estimate.sizes[1])


def _clopper_pearson(share: float, size: float, alpha: float) -> Array:
    hits, misses = share * size, (1 - share) * size
    low = betaincinv(hits, misses + 1, alpha / 2) if hits > TINY else 0
    high = betaincinv(hits + 1, misses, 1 - alpha / 2) if misses > TINY else 1
    return np.array([low, high], float)
