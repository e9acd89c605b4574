"""Held-out predictions."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from binocula.calibration.calibration import CalibrationInputs
from binocula.calibration.summaries import (
    Measured,
    Question,
    column_names,
    log_likelihood,
    summarise,
)
from binocula.data.cohort import Cohort
from binocula.data.covariates import encode_covariates
from binocula.learners.fitting import Fitted
from binocula.learners.learner import Curve
from binocula.learners.training_set import Indices, TrainingSet
from binocula.model.description import Description
from binocula.model.inference import accepted, image_warnings
from binocula.model.pooling import Pool
from binocula.model.prediction import status_of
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
    images that were not answered. Format 1 has no `statuses`.

    `rows` has one photograph for each eye of an exam. `repeats` maps the row of each further one
    to that row, whose figures it shares; its status is its own. Formats 1 and 2 have no repeats.
    """

    method: str
    repeat: int = 1
    fold: int = 1
    share: int = 100  # of the fold's learning patients, in a learning curve
    rows: list[int]
    first: list[bool]
    columns: dict[str, list[float]]
    log_likelihood: list[float | None]
    thresholds: dict[str, float]
    statuses: list[str] = []  # noqa: RUF012
    refusals: dict[int, str] = {}  # noqa: RUF012
    repeats: dict[int, int] = {}  # noqa: RUF012
    repeat_statuses: dict[int, str] = {}  # noqa: RUF012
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
    repeats: Mapping[int, int] | None = None,
    measured: Measured | None = None,
) -> Result:
    """`slots` are the cohort's rows behind the `inputs`, and `warnings` are by row."""
    calibration, layout, mask = description.calibration, description.layout, inputs.mask.numpy()
    columns: dict[str, list[float]] = {name: [] for name in column_names(layout)}
    likelihood: list[float | None] = []
    if mask.any():
        known = (measured.values, measured.censored) if measured else ()
        found = summarise(calibration, inputs, layout, Question(), *known)
        columns = {name: values[mask].tolist() for name, values in found.items()}
        scored = [name for name in layout.names if not (measured and name in measured.names)]
        labels = cohort.outcomes(np.where(mask, slots, -1), scored)
        sides = cohort.censored_outcomes(np.where(mask, slots, -1)) * np.isfinite(labels)
        values = log_likelihood(
            calibration, inputs, layout, torch.from_numpy(labels), torch.from_numpy(sides), measured
        )
        labelled = np.isfinite(labels).sum(axis=1) > 0
        likelihood = [v if known else None for v, known in zip(values, labelled, strict=True)]
    rows, records = slots[mask].tolist(), pd.DataFrame(columns).to_dict("records")
    by_row = dict(zip(rows, records, strict=True))
    further = {row: first for row, first in (repeats or {}).items() if first in by_row}

    def status(row: int) -> str:
        return status_of(description, "", warnings.get(row, []), by_row[further.get(row, row)])

    return Result(
        method=method,
        rows=rows,
        first=(mask.cumsum(1) == 1)[mask].tolist(),
        columns=columns,
        log_likelihood=likelihood,
        thresholds=description.thresholds,
        statuses=[status(row) for row in rows],
        repeats=further,
        repeat_statuses={row: status(row) for row in further},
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
    pool, takes = Pool.of(data.photographs, slots, mask, warnings), fitted.inputs[test]
    inputs = pool.inputs(takes.outputs, takes.difficulty, description.covariates, data.cohort)
    for row, note in encode_covariates(description.covariates, data.cohort, slots)[1].items():
        warnings.setdefault(row, []).append(note)
    warnings = pool.warnings(description, takes.outputs, inputs, warnings)
    answered = np.flatnonzero(inputs.mask.any(1))
    inputs, eyes = inputs[answered], pool.slots[answered]
    result = evaluate(method, description, inputs, data.cohort, eyes, warnings, pool.repeats)
    training = {
        "refusals": {int(slots[slot]): reason for slot, reason in refusals.items()},
        "curves": [curve for trained in fitted.trained for curve in trained.curves],
        "loss_correlation": fitted.trained[-1].correlation if fitted.trained else None,
    }
    return result.model_copy(update=training)
