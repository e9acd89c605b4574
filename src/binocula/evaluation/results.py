"""Held-out predictions, and all else that a report is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from binocula.calibration.calibration import CalibrationInputs
from binocula.calibration.summaries import Question, column_names, log_likelihood, summarise
from binocula.data.cohort import Cohort
from binocula.data.covariates import encode_covariates
from binocula.data.problems import Problem
from binocula.evaluation.subgroups import Groups
from binocula.learners.fitting import Fitted
from binocula.learners.learner import Curve
from binocula.learners.training_set import Indices, TrainingSet
from binocula.model.description import Description
from binocula.model.inference import accepted, image_warnings
from binocula.model.prediction import identified, status_of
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
    `log_likelihood` has a value for each exam with a label. `refusals` are by row, of the test
    images that are not among `rows`. Format 1 has no `statuses`.
    """

    method: str
    repeat: int = 1
    fold: int = 1
    rows: list[int]
    first: list[bool]
    columns: dict[str, list[float]]
    log_likelihood: list[float | None]
    thresholds: dict[str, float]
    statuses: list[str] = []  # noqa: RUF012
    refusals: dict[int, str] = {}  # noqa: RUF012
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
    warnings: Mapping[int, list[str]],
) -> Result:
    """`slots` are the cohort's rows behind the `inputs`, and `warnings` are by row."""
    calibration, layout, mask = description.calibration, description.layout, inputs.mask.numpy()
    columns: dict[str, list[float]] = {name: [] for name in column_names(layout)}
    likelihood: list[float | None] = []
    if mask.any():
        found = summarise(calibration, inputs, layout, Question())
        columns = {name: values[mask].tolist() for name, values in found.items()}
        labels = cohort.outcomes(np.where(mask, slots, -1))
        sides = cohort.censored_outcomes(np.where(mask, slots, -1))
        values = log_likelihood(
            calibration, inputs, layout, *map(torch.from_numpy, (labels, sides))
        )
        labelled = np.isfinite(labels).sum(axis=1) > 0
        likelihood = [v if known else None for v, known in zip(values, labelled, strict=True)]
    rows, records = slots[mask].tolist(), pd.DataFrame(columns).to_dict("records")
    return Result(
        method=method,
        rows=rows,
        first=(mask.cumsum(1) == 1)[mask].tolist(),
        columns=columns,
        log_likelihood=likelihood,
        thresholds=description.thresholds,
        statuses=[
            status_of(description, "", warnings.get(row, []), record)
            for row, record in zip(rows, records, strict=True)
        ],
        correlation=calibration.errors[0].correlation,
    )


def evaluate_fitted(method: str, fitted: Fitted, data: TrainingSet, test: Indices) -> Result:
    """As `predict` would answer. Refusals rest on no network, so a split's methods share them."""
    description, appearance, slots = fitted.description, fitted.appearance[test], data.slots[test]
    mask, refusals = accepted(description, appearance, data.mask[test])
    warnings = {
        int(slots[slot]): notes
        for slot, notes in image_warnings(description, appearance, mask).items()
    }
    for row, note in encode_covariates(description.covariates, data.cohort, slots)[1].items():
        warnings.setdefault(row, []).append(note)
    inputs, answered = fitted.inputs[test], np.flatnonzero(mask.any(1))
    inputs = replace(
        inputs,
        mask=mask,
        outputs=inputs.outputs * mask[..., None],
        difficulty=inputs.difficulty * mask[..., None],
    )
    result = evaluate(method, description, inputs[answered], data.cohort, slots[answered], warnings)
    training = {
        "refusals": {int(slots[slot]): reason for slot, reason in refusals.items()},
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
        for result in (result for result in self.results if result.rows):
            keys = {"method": result.method, "repeat": result.repeat, "fold": result.fold}
            thresholds = {f"{name}_threshold": value for name, value in result.thresholds.items()}
            likelihood = np.full(len(result.rows), np.nan)
            likelihood[result.first] = np.array(result.log_likelihood, float)
            own = {"_row": result.rows, "_first": result.first, "_log_likelihood": likelihood}
            own |= {"_status": result.statuses or "ok"}
            frames.append(pd.DataFrame(keys | own | result.columns | thresholds))
        cases = pd.concat(frames, ignore_index=True)
        for target in self.cohort.layout.reported:
            exact = self.cohort.censored(target.name) == 0  # a limit has no error to measure
            truth = np.where(exact, self.cohort.label(target.name), np.nan)[cases["_row"]]
            if not target.per_view:  # a patient's outcome counts once an exam
                truth = pd.Series(truth).groupby(cases["_first"].cumsum()).transform("first")
                truth = truth.where(cases["_first"]).to_numpy()
            cases[f"{target.name}_truth"] = truth
        return cases

    @cached_property
    def refused(self) -> pd.DataFrame:
        """The test images that each method refused, which are not among the `cases`."""
        records = [
            (result.method, result.repeat, result.fold, row, f"refused: {reason}")
            for result in self.results
            for row, reason in result.refusals.items()
        ]
        return pd.DataFrame(records, columns=["method", "repeat", "fold", "_row", "_status"])

    def predictions(self) -> pd.DataFrame:
        """Refused images come last."""
        keys, cases = ["method", "repeat", "fold"], self.cases
        if len(self.refused):
            cases = pd.concat([cases, self.refused], ignore_index=True)
        values = cases[list(self.results[0].columns)].assign(status=cases["_status"])
        rows, cutoff = cases["_row"].to_numpy(), self.cohort.layout.myopia_cutoff
        return pd.concat([cases[keys], identified(self.cohort, rows, values, cutoff)], axis=1)
