"""A frozen model on other data, and its recalibration there."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from binocula.data.checks import label_problems
from binocula.data.cohort import Cohort
from binocula.data.problems import Problem, raise_stops
from binocula.errors import BinoculaError
from binocula.files import PathLike, claim_folder, write_text, writing_folder
from binocula.model import storage
from binocula.model.calibration import calibrate
from binocula.model.card import training_summary
from binocula.model.guard import Guard
from binocula.model.model import Model
from binocula.model.prediction import Survey, survey
from binocula.model.thresholds import choose_thresholds
from binocula.progress import say
from binocula.ranks import from_leader, team
from binocula.study.gallery import with_mistakes
from binocula.study.report import Study, make_study
from binocula.study.results import Evidence, evaluate
from binocula.study.subgroups import subgroups

MARKER = "validation.json"


def validate(
    model: Model,
    cohort: Cohort,
    *,
    out: PathLike | None = None,
    recalibrate: PathLike | None = None,
    by: str | Sequence[str] = (),
    gallery: bool = False,
    accept_unfamiliar: bool = False,
    overwrite: bool = False,
) -> Study:
    """Measures a model, unchanged, on a cohort that it was not trained on.

    Arguments:
        out: a folder for the report.
        recalibrate: a folder for a new model: the same networks, calibrated on this cohort.
        by: columns for subgroups in the report.
        gallery: put the images with the worst errors in the report.
        accept_unfamiliar: include images unlike the training images, such as another camera's.
    """
    folder = from_leader(lambda: claim_folder(out, MARKER, overwrite)) if out else None
    description, layout = model.description, model.description.layout
    raise_stops(cohort.problems)
    cohort, groups = (
        model.aligned(cohort, layout.names if recalibrate else []),
        subgroups(cohort, by),
    )
    if recalibrate:
        from_leader(lambda: claim_folder(recalibrate, storage.MARKER, overwrite))
    seen = survey(description, model.networks, cohort, not accept_unfamiliar)
    cohort, refused = (
        seen.cohort,
        {r: why for r, why in seen.refusals.items() if cohort.has_image[r]},
    )
    notes = [
        Problem("refused image", cohort.where(r), f"refused: {why}", False)
        for r, why in refused.items()
    ]
    for note in notes:
        say(str(note))
    slots = np.where(seen.readings.mask.numpy(), seen.slots, -1)
    usable = np.flatnonzero(np.isfinite(cohort.outcomes(slots)).any(axis=1))
    if not len(usable):
        remedy = " For images of another camera, pass --accept-unfamiliar." * bool(refused)
        raise BinoculaError(f"No accepted image has a label for {', '.join(layout.names)}.{remedy}")
    if recalibrate:
        raise_stops(label_problems(cohort, np.isin(np.arange(len(cohort.rows)), slots)))
    result = evaluate("model", description, seen.readings[usable], cohort, slots[usable])
    result = with_mistakes(result, model, cohort) if gallery else result
    origin = " It was trained on simulated images." * description.provenance.simulated
    text = (
        f"The model was applied unchanged. {training_summary(description, accuracy=False)}{origin}"
    )
    problems = [*cohort.problems, *notes]
    study = make_study(
        Evidence(
            "Validation report",
            cohort,
            np.array(result.rows),
            problems,
            [result],
            "model",
            text,
            groups,
        )
    )
    if recalibrate:
        _recalibrated(model, seen, usable).save(recalibrate, overwrite)
    if folder and team().leads:
        with writing_folder(folder, storage.REPORT_FILES) as draft:
            study.write(draft)
            write_text(draft / MARKER, description.provenance.model_dump_json(indent=1))
    return study


def _recalibrated(model: Model, seen: Survey, exams: NDArray[np.int64]) -> Model:
    layout, readings, slots = model.description.layout, seen.readings[exams], seen.slots[exams]
    labels = torch.from_numpy(seen.cohort.outcomes(np.where(readings.mask.numpy(), slots, -1)))
    patients, names = pd.factorize(seen.cohort.rows["patient"].to_numpy()[slots.max(axis=1)])
    calibration, means = calibrate(readings, labels, patients, layout, fused=True)
    unmeasured = {
        "recalibration_patients": len(names),
        "test_patients": 0,
        "performance": {},
        "findings": [],
    }
    changes = {
        "fused": True,
        "calibration": calibration,
        "thresholds": choose_thresholds(calibration, readings, means, labels, layout),
        "guard": Guard.fit(seen.measures[exams], seen.sketches[exams], readings.mask, layout.eyes),
        "provenance": model.description.provenance.model_copy(update=unmeasured),
    }
    return replace(model, description=model.description.model_copy(update=changes), report={})
