"""Weights that make each patient count once, however often they came."""

import numpy as np
from numpy.typing import NDArray

_EYES = 2


def row_weights(patients: NDArray[np.int64], seen: NDArray[np.bool_]) -> NDArray[np.float64]:
    """For rows that are single views: a patient's `seen` ones count as two eyes at most."""
    return np.where(seen, np.minimum(1.0, _EYES / _counts(patients, seen)), 0.0)


def exam_weights(patients: NDArray[np.int64], seen: NDArray[np.bool_]) -> NDArray[np.float64]:
    """For `seen` (exams, columns): the visits that show a column share one patient's weight.

    An exam goes by its rarest column, so that a label measured once keeps its whole weight.
    """
    weights: NDArray[np.float64] = np.max([s / _counts(patients, s) for s in seen.T], axis=0)
    return weights


def moments(
    values: NDArray[np.float64], weights: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each column's weighted mean and SD, without its gaps."""
    known = weights[:, None] * ~np.isnan(values)
    shares = known / known.sum(0).clip(min=1e-12)
    mean = np.nansum(shares * values, axis=0)
    return mean, np.sqrt(np.nansum(shares * (values - mean) ** 2, axis=0))


def _counts(patients: NDArray[np.int64], seen: NDArray[np.bool_]) -> NDArray[np.float64]:
    patient = np.unique(patients, return_inverse=True)[1]
    return np.bincount(patient, seen).clip(min=1).astype(np.float64)[patient]
