"""Tests of a difference between two methods, over folds or over patients."""

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import stdtr, stdtrit

from binocula.evaluation.intervals import ALPHA, TINY, Estimate, interval
from binocula.evaluation.jackknife import Array

Difference = tuple[float, float, float, float]  # its size, its 95% interval and p
_SMALLEST_P = 1e-12


def corrected_t_test(differences: Array, folds: int) -> Difference:
    """Allows for the training patients that folds share (Nadeau and Bengio 2003)."""
    variance = (1 / len(differences) + 1 / (folds - 1)) * float(differences.var(ddof=1))
    return _t_test(float(differences.mean()), variance, len(differences) - 1)


def paired_test(first: Estimate, second: Estimate) -> Difference:
    """`first` minus `second`, of the same patients. All but the size is NaN if they are too few."""
    difference = Estimate(first.values - second.values)
    if not difference.judged:
        return difference.value, np.nan, np.nan, np.nan
    same = first.varies and np.abs(difference.values).max() < TINY
    if same or "share" not in (first.scale, second.scale):
        return _t_test(difference.value, difference.variance, difference.freedom)

    def past_zero(log_alpha: float) -> float:
        low, high = _combined_interval(first, second, np.exp(log_alpha))
        return max(low, -high)

    least = np.log(_SMALLEST_P)
    if past_zero(least) > 0:
        p = _SMALLEST_P
    else:
        p = float(np.exp(brentq(past_zero, least, 0))) if past_zero(0) > 0 else 1
    return difference.value, *_combined_interval(first, second, ALPHA), p


def holm(p: pd.Series) -> pd.Series:
    ordered = p.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p.index)


def _t_test(mean: float, variance: float, freedom: float) -> Difference:
    """A difference that never varies is none at all, or has no error to be judged by."""
    error = float(np.sqrt(variance))
    if error < TINY:
        return (0, 0, 0, 1) if abs(mean) < TINY else (mean, np.nan, np.nan, np.nan)
    margin = float(stdtrit(freedom, 1 - ALPHA / 2)) * error
    return mean, mean - margin, mean + margin, 2 * float(stdtr(freedom, -abs(mean) / error))


def _combined_interval(first: Estimate, second: Estimate, alpha: float) -> tuple[float, float]:
    """From each one's own interval (Zou and Donner 2008), which holds where a t-test's does not.

    Against a constant, such as an AUC of 0.5, it is the other's interval, shifted.
    """
    correlation = 0.0
    if first.varies and second.varies:
        covariance = first.deviations @ second.deviations
        correlation = covariance / np.sqrt(first.variance * second.variance)
    one, other = (
        np.nan_to_num(np.abs(np.subtract(interval(estimate, alpha), estimate.value)))
        for estimate in (first, second)
    )
    other = other[::-1]
    below, above = np.sqrt((one**2 + other**2 - 2 * correlation * one * other).clip(0)).tolist()
    return first.value - second.value - below, first.value - second.value + above
