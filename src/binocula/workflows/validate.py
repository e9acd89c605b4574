"""A frozen model on other data, and its recalibration there."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from binocula.data.cohort import Cohort
from binocula.data.events import with_events
from binocula.data.problems import Problem, raise_stops
from binocula.errors import BinoculaError
from binocula.evaluation.definitions import with_definition_of
from binocula.evaluation.mistakes import with_mistakes
from binocula.evaluation.results import evaluate
from binocula.evaluation.study_results import Design, StudyResults
from binocula.evaluation.subgroups import subgroups
from binocula.files import PathLike, write_text
from binocula.model import storage
from binocula.model.assembly import fitted_parts
from binocula.model.card import training_summary
from binocula.model.model import Model
from binocula.model.prediction import CohortOutputs, run_networks
from binocula.outputs.claims import claim, reading
from binocula.outputs.kinds import MODEL, VALIDATION
from binocula.progress import say
from binocula.quality.checks import label_problems
from binocula.quality.known_pictures import KnownPictures
from binocula.ranks import ranks
from binocula.reading.reader import Sources, check_no_options, read_cohort
from binocula.report.study import Study, make_study

_APPARENT = (
    "This is no validation: the model learnt from all these patients, so the figures flatter it. "
    "`binocula cv` measures accuracy on them."
)


def validate(
    model: Model,
    cohort: Cohort | Sources,
    *,
    out: PathLike | None = None,
    recalibrate: PathLike | None = None,
    event: str | Sequence[str] = (),
    by: str | Sequence[str] = (),
    gallery: bool = False,
    accept_unfamiliar: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> Study:
    """Measures a model, unchanged, on other patients. Any whose pictures it knows are left out.

    Arguments:
        cohort: a cohort, or sheets and DataFrames to read the model's targets from.
        out: a folder for the report.
        recalibrate: a folder for a new model: the same networks, calibrated on this cohort.
        event: thresholds such as `long=al>=26`, reported as high myopia is.
        by: columns for subgroups in the report.
        gallery: put the images with the worst errors in the report.
        accept_unfamiliar: include images unlike the training images, such as another camera's.
        options: those of `read_cohort`, such as `targets` and `images`.
    """
    if isinstance(cohort, Cohort):
        check_no_options(options)
    else:
        own = [target.request for target in model.description.layout.targets]
        cohort = read_cohort(cohort, options.pop("targets", None) or own, **options)
    model = _with_events(model, event)
    with (
        reading(*model.files, *cohort.files),
        claim(out, VALIDATION, overwrite) as report,
        claim(recalibrate, MODEL, overwrite) as successor,
    ):
        study, new = _validate(model, cohort, by, gallery, accept_unfamiliar, bool(successor))
        if report and ranks().leads:
            with report.writing(outdated=storage.REPORT_FILES) as draft:
                study.write(draft)
                provenance = model.description.provenance.model_dump_json(indent=1)
                write_text(draft / VALIDATION.marker, provenance)
        if successor and new:
            new.write(successor)
    return study


def _with_events(model: Model, events: str | Sequence[str]) -> Model:
    """No patient chose a threshold for a new event, so it is called at a risk of a half."""
    layout = with_events(model.description.layout, events)
    thresholds = {event.name: 0.5 for event in layout.events} | model.description.thresholds
    changes = {"layout": layout, "thresholds": thresholds}
    return replace(model, description=model.description.model_copy(update=changes))


def _validate(
    model: Model,
    cohort: Cohort,
    by: str | Sequence[str],
    gallery: bool,
    accept_unfamiliar: bool,
    recalibrate: bool,
) -> tuple[Study, Model | None]:
    description, layout = model.description, model.description.layout
    cohort = with_definition_of(layout, cohort)
    raise_stops(cohort.problems)
    cohort, groups = (
        model.aligned(cohort, layout.names if recalibrate else []),
        subgroups(cohort, by),
    )
    seen = run_networks(description, model.networks, cohort, not accept_unfamiliar)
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
    known = _known_patients(description.pictures, seen)
    slots = np.where(seen.inputs.mask.numpy() & ~known[seen.slots], seen.slots, -1)
    novelty = _novelty(description.pictures, cohort.rows["patient"][known].nunique())
    apparent = known.any() and not np.isfinite(cohort.outcomes(slots)).any()
    if apparent and recalibrate:
        raise BinoculaError(f"{_APPARENT} --recalibrate needs other patients.")
    if apparent:
        slots, novelty = np.where(seen.inputs.mask.numpy(), seen.slots, -1), _APPARENT
        known = np.zeros_like(known)
    usable = np.flatnonzero(np.isfinite(cohort.outcomes(slots)).any(axis=1))
    if not len(usable):
        remedy = " For images of another camera, pass --accept-unfamiliar." * bool(refused)
        raise BinoculaError(f"No accepted image has a label for {', '.join(layout.names)}.{remedy}")
    if recalibrate:
        raise_stops(label_problems(cohort, np.isin(np.arange(len(cohort.rows)), slots)))
    result = evaluate(
        "model", description, seen.inputs[usable], cohort, slots[usable], seen.warnings
    )
    result = with_mistakes(result, model, cohort) if gallery else result
    origin = " It was trained on simulated images." * description.provenance.simulated
    text = (
        f"The model was applied unchanged. {training_summary(description, accuracy=False)}{origin}"
    )
    problems = [*cohort.problems, *notes]
    problems += [
        Problem("image of a patient known to the model", cohort.where(row), "left out.", False)
        for row in np.flatnonzero(known & cohort.has_image).tolist()
    ]
    study = make_study(
        StudyResults(
            "Fit to the training patients" if apparent else "Validation report",
            cohort,
            np.array(result.rows),
            problems,
            [result],
            "model",
            text,
            groups,
            Design(
                "apparent" if apparent else "validation",
                {},
                [c.name for c in description.covariates],
            ),
        ),
        novelty,
    )
    if apparent:
        study = replace(study, findings=[_APPARENT, *study.findings])
    if known.any() or not description.pictures.complete:
        say(f"Note: {novelty}")
    return study, _recalibrated(model, seen, usable) if recalibrate else None


def _known_patients(pictures: KnownPictures, seen: CohortOutputs) -> NDArray[np.bool_]:
    """By row. One known picture is enough: the fellow eye and later visits are not new either."""
    patients = seen.cohort.rows["patient"]
    return patients.isin(patients[pictures.among(seen.digests)]).to_numpy()


def _novelty(pictures: KnownPictures, left_out: int) -> str:
    text = (
        "No picture tested is identical to one that the model learnt from."
        if pictures.complete
        else "The model keeps no record of its training pictures, so it is not known whether "
        "these patients are new to it."
    )
    if left_out:
        text += f" Patients left out because it had learnt from their pictures: {left_out:,}."
    return text


def _recalibrated(model: Model, seen: CohortOutputs, exams: NDArray[np.int64]) -> Model:
    layout, inputs, slots = model.description.layout, seen.inputs[exams], seen.slots[exams]
    labels = torch.from_numpy(seen.cohort.outcomes(np.where(inputs.mask.numpy(), slots, -1)))
    censored = torch.from_numpy(seen.cohort.censored_outcomes(slots)) * labels.isfinite()
    patients, names = pd.factorize(seen.cohort.rows["patient"].to_numpy()[slots.max(axis=1)])
    unmeasured = {
        "recalibration_patients": len(names),
        "test_patients": 0,
        "performance": {},
        "findings": [],
    }
    changes = {
        "bit_depth": seen.cohort.bit_depth or model.description.bit_depth,
        **fitted_parts(inputs, seen.appearance[exams], labels, patients, layout, censored=censored),
        "pictures": model.description.pictures.including(
            [seen.digests[row] for row in slots[inputs.mask.numpy()]]
        ),
        "provenance": model.description.provenance.model_copy(update=unmeasured),
    }
    return Model(model.description.model_copy(update=changes), model.networks)
