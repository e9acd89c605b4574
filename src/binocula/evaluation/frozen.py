"""A frozen model's results on a cohort, and what they become when it is calibrated there."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from binocula.data.splits import assign_folds
from binocula.evaluation.baselines import without_images
from binocula.evaluation.results import Result, evaluate
from binocula.model.assembly import calibrated_parts
from binocula.model.description import Description
from binocula.model.prediction import CohortOutputs, measurements
from binocula.quality.checks import label_problems

RECALIBRATED, NO_IMAGE = "recalibrated", "no-image"
FOLDS = 5


def evaluate_frozen(
    method: str, description: Description, seen: CohortOutputs, given: Sequence[str]
) -> Result:
    measured, warnings = measurements(description, seen, given)
    inputs, cohort = seen.inputs, seen.cohort
    return evaluate(
        method, description, inputs, cohort, seen.slots, warnings, seen.repeats, measured
    )


def calibrated_on(description: Description, seen: CohortOutputs, kept: bool = False) -> Description:
    slots, cohort = seen.answered, seen.cohort
    labels = torch.from_numpy(cohort.outcomes(slots))
    censored = torch.from_numpy(cohort.censored_outcomes(slots))
    parts: dict[str, Any] = calibrated_parts(
        seen.inputs, labels, patient_numbers(seen), description.layout, censored=censored, kept=kept
    )
    return description.model_copy(update=parts)


def can_calibrate(seen: CohortOutputs) -> bool:
    return not any(label_problems(seen.cohort, seen.answered))


def no_image_baseline(
    description: Description, seen: CohortOutputs, given: Sequence[str]
) -> Result:
    """What the covariates and the given measurements tell on their own."""
    blind = replace(seen, inputs=without_images(seen.inputs))
    return evaluate_frozen(NO_IMAGE, calibrated_on(description, blind), blind, given)


def recalibrated_results(
    description: Description, seen: CohortOutputs, given: Sequence[str]
) -> list[Result]:
    """Each fold's patients under a calibration on the others; none if those are too few."""
    cohort = seen.cohort
    folds = assign_folds(patient_numbers(seen), cohort.flags(seen.answered), FOLDS, seed=0)
    parts = [
        (seen[np.flatnonzero(folds != f)], seen[np.flatnonzero(folds == f)]) for f in range(FOLDS)
    ]
    if not all(can_calibrate(others) for others, _ in parts):
        return []
    return [
        evaluate_frozen(RECALIBRATED, calibrated_on(description, others), held_out, given)
        for others, held_out in parts
    ]


def patient_numbers(seen: CohortOutputs) -> NDArray[np.int64]:
    """By exam."""
    return pd.factorize(seen.cohort.rows["patient"].to_numpy()[seen.slots.max(axis=1)])[0]
