"""Held-out predictions, and all else that a report is made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from binocula.calibration.calibration import CalibrationInputs
from binocula.calibration.summaries import Question, log_likelihood, summarise
from binocula.data.cohort import Cohort
from binocula.data.problems import Problem
from binocula.evaluation.subgroups import Groups
from binocula.learners.fitting import Fitted
from binocula.learners.learner import Curve
from binocula.learners.training_set import Indices, TrainingSet
from binocula.model.description import Description
from binocula.model.prediction import answered, identified
from binocula.outcomes import Record


class Mistake(Record):
    """One of the worst errors, with its heat map as a data URI."""

    target: str
    size: float
    caption: str
    picture: str


class Result(Record):
    """One method's predictions for one set of test patients.

    `rows` are positions in the cohort, `first` marks each exam's first row, and
    `log_likelihood` has a value for each exam.
    """

    method: str
    repeat: int = 1
    fold: int = 1
    rows: list[int]
    first: list[bool]
    columns: dict[str, list[float]]
    log_likelihood: list[float]
    thresholds: dict[str, float]
    status: str = "ok"
    correlation: list[list[float]]
    loss_correlation: list[list[float]] | None = None
    curves: list[Curve] = []  # noqa: RUF012
    mistakes: list[Mistake] = []  # noqa: RUF012


def evaluate(
    method: str,
    description: Description,
    inputs: CalibrationInputs,
    cohort: Cohort,
    slots: NDArray[np.int64],
) -> Result:
    """`slots` are the cohort's rows behind the `inputs`."""
    calibration, layout, mask = description.calibration, description.layout, inputs.mask.numpy()
    columns = summarise(calibration, inputs, layout, Question())
    labels = torch.from_numpy(cohort.outcomes(np.where(mask, slots, -1)))
    return Result(
        method=method,
        rows=slots[mask].tolist(),
        first=(mask.cumsum(1) == 1)[mask].tolist(),
        columns={name: values[mask].tolist() for name, values in columns.items()},
        log_likelihood=log_likelihood(calibration, inputs, layout, labels).tolist(),
        thresholds=description.thresholds,
        status=answered(description.cautions),
        correlation=calibration.errors[0].correlation,
    )


def evaluate_fitted(method: str, fitted: Fitted, data: TrainingSet, test: Indices) -> Result:
    result = evaluate(
        method, fitted.description, fitted.inputs[test], data.cohort, data.slots[test]
    )
    training = {
        "curves": [curve for trained in fitted.trained for curve in trained.curves],
        "loss_correlation": fitted.trained[-1].correlation if fitted.trained else None,
    }
    return result.model_copy(update=training)


@dataclass(frozen=True)
class StudyResults:
    """`used` are the cohort's rows that took part, and `main` is the method to feature."""

    title: str
    cohort: Cohort
    used: NDArray[np.int64]
    problems: Sequence[Problem]
    results: Sequence[Result]
    main: str
    methods_text: str
    groups: Groups

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(result.method for result in self.results))

    @property
    def folds(self) -> int:
        return max(result.fold for result in self.results)

    @cached_property
    def cases(self) -> pd.DataFrame:
        """Every prediction, with `NAME_threshold` and `NAME_truth` (NaN if it does not count)."""
        frames = []
        for result in self.results:
            keys = {"method": result.method, "repeat": result.repeat, "fold": result.fold}
            thresholds = {f"{name}_threshold": value for name, value in result.thresholds.items()}
            likelihood = np.full(len(result.rows), np.nan)
            likelihood[result.first] = result.log_likelihood
            own = {"_row": result.rows, "_first": result.first, "_log_likelihood": likelihood}
            frames.append(
                pd.DataFrame(keys | {"_status": result.status} | own | result.columns | thresholds)
            )
        cases = pd.concat(frames, ignore_index=True)
        for target in self.cohort.layout.reported:
            truth = self.cohort.label(target.name)[cases["_row"]]
            if not target.per_view:  # a patient's outcome counts once an exam
                truth = pd.Series(truth).groupby(cases["_first"].cumsum()).transform("first")
                truth = truth.where(cases["_first"]).to_numpy()
            cases[f"{target.name}_truth"] = truth
        return cases

    def predictions(self) -> pd.DataFrame:
        keys = ["method", "repeat", "fold"]
        values = self.cases[list(self.results[0].columns)].assign(status=self.cases["_status"])
        rows, cutoff = self.cases["_row"].to_numpy(), self.cohort.layout.myopia_cutoff
        table = identified(self.cohort, rows, values, cutoff)
        return pd.concat([self.cases[keys], table], axis=1)
