"""What a frozen model must beat. Both baselines are fitted to the very patients that they predict,
which can only favour them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from binocula.calibration.calibration import CalibrationInputs
from binocula.calibration.summaries import Question
from binocula.data.cohort import Cohort
from binocula.evaluation.results import Result
from binocula.outcomes import Target


def mean_baseline(result: Result, cohort: Cohort) -> Result:
    """The same answer for all of `result`'s cases: their labels' own mean and quantiles."""
    constants: dict[str, float] = {}
    for target in cohort.layout.reported:
        exact = cohort.censored(target.name) == 0
        labels = np.where(exact, cohort.label(target.name), np.nan)[result.rows]
        if not target.per_view:
            labels = np.fmax.reduceat(labels, np.flatnonzero(result.first))
        if np.isfinite(labels).any():
            constants |= _summaries(labels[np.isfinite(labels)], target)
    changes = {
        "method": "mean",
        "columns": {n: [constants.get(n, np.nan)] * len(result.rows) for n in result.columns},
        "log_likelihood": [None] * len(result.log_likelihood),
        "thresholds": dict.fromkeys(result.thresholds, 0.5),
    }
    return result.model_copy(update=changes)


def without_images(inputs: CalibrationInputs) -> CalibrationInputs:
    return replace(inputs, outputs=inputs.outputs[..., :0], difficulty=0 * inputs.difficulty)


def _summaries(labels: NDArray[np.float64], target: Target) -> dict[str, float]:
    name, tail = target.name, (1 - Question.level) / 2
    if target.binary:
        return {f"{name}_prob": float(labels.mean())}
    low, median, high = np.quantile(labels, [tail, 0.5, 1 - tail], method="inverted_cdf").tolist()
    shares = [float(np.mean(labels == grade)) for grade in target.grades]
    centre = median if target.grades else float(labels.mean())
    ends = {name: centre, f"{name}_low": low, f"{name}_high": high}
    return ends | dict(zip(target.grade_columns, shares, strict=True))
