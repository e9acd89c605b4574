"""A frozen model on other data, and its recalibration there."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from binocula.data.cohort import Cohort
from binocula.data.events import with_events
from binocula.data.fields import field_of
from binocula.data.problems import raise_stops
from binocula.errors import BinoculaError
from binocula.evaluation import frozen
from binocula.evaluation.baselines import mean_baseline
from binocula.evaluation.definitions import with_definition_of
from binocula.evaluation.mistakes import with_mistakes
from binocula.evaluation.new_patients import APPARENT, Tested
from binocula.evaluation.study_results import Design, StudyResults
from binocula.evaluation.subgroups import Groups, subgroups
from binocula.files import PathLike, write_text
from binocula.model import storage
from binocula.model.model import Model
from binocula.model.prediction import CohortOutputs, run_networks
from binocula.outputs.claims import claim, reading
from binocula.outputs.kinds import MODEL, VALIDATION
from binocula.quality.familiarity import Familiarity
from binocula.ranks import ranks
from binocula.reading.reader import Sources, check_no_options, read_cohort
from binocula.report.designs import validation_text
from binocula.report.methods import with_methods
from binocula.report.study import Study, make_study
from binocula.settings import split_names


def validate(
    model: Model,
    cohort: Cohort | Sources,
    *,
    out: PathLike | None = None,
    given: str | Sequence[str] = (),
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
        given: targets whose cells are measurements to condition on, and not to score.
        recalibrate: a folder for a new model: the same networks, calibrated on this cohort. The
            report estimates its accuracy by cross-validation.
        event: thresholds such as `long=al>=26`, reported as high myopia is.
        by: columns for subgroups in the report.
        gallery: put the images with the worst errors in the report.
        accept_unfamiliar: include images unlike the training images, such as another camera's.
        options: those of `read_cohort`, such as `targets` and `images`.
    """
    layout, measured = model.description.layout, [*map(model.target_name, split_names(given))]
    if set(measured) == set(layout.names):
        raise BinoculaError("--given names every target, which leaves nothing to validate.")
    if isinstance(cohort, Cohort):
        check_no_options(options)
    else:
        wanted = split_names(options.pop("targets", None) or [t.request for t in layout.targets])
        named = {field_of(request.partition(":")[0]) for request in wanted}
        wanted += [layout.target(name).request for name in measured if field_of(name) not in named]
        cohort = read_cohort(cohort, wanted, **options)
    model = _with_events(model, event)
    with (
        reading(*model.files, *cohort.files),
        claim(out, VALIDATION, overwrite) as report,
        claim(recalibrate, MODEL, overwrite) as successor,
    ):
        cohort = with_definition_of(model.description.layout, cohort)
        raise_stops(cohort.problems)
        cohort = model.aligned(cohort, layout.names if successor else measured)
        groups = subgroups(cohort, by)
        seen = run_networks(model.description, model.networks, cohort, not accept_unfamiliar)
        tested = Tested.among(model.description.pictures, seen, measured)
        if successor:
            tested.check_can_recalibrate()
        study = _study(model, tested, measured, groups, gallery, bool(successor))
        if report and ranks().leads:
            with report.writing(outdated=storage.REPORT_FILES) as draft:
                study.write(draft)
                provenance = model.description.provenance.model_dump_json(indent=1)
                write_text(draft / VALIDATION.marker, provenance)
        if successor:
            _recalibrated(model, tested.seen).write(successor)
    return study


def _with_events(model: Model, events: str | Sequence[str]) -> Model:
    """No patient chose a threshold for a new event, so it is called at a risk of a half."""
    layout = with_events(model.description.layout, events)
    thresholds = {event.name: 0.5 for event in layout.events} | model.description.thresholds
    changes = {"layout": layout, "thresholds": thresholds}
    return replace(model, description=model.description.model_copy(update=changes))


def _study(
    model: Model,
    tested: Tested,
    given: Sequence[str],
    groups: Groups,
    gallery: bool,
    recalibrate: bool,
) -> Study:
    description, seen, cohort = model.description, tested.seen, tested.seen.cohort
    own = frozen.evaluate_frozen("model", description, seen, given)
    own = own.model_copy(update={"refusals": tested.refusals})
    results = [mean_baseline(own, cohort)]
    covariates = [covariate.name for covariate in description.covariates]
    if (given or covariates) and frozen.can_calibrate(seen):
        results.append(frozen.no_image_baseline(description, seen, given))
    results.append(with_mistakes(own, model, cohort) if gallery else own)
    if recalibrate:
        results += frozen.recalibrated_results(description, seen, given)
    found = StudyResults(
        "Fit to the training patients" if tested.apparent else "Validation report",
        cohort,
        np.array([*own.rows, *own.repeats]),
        [*cohort.problems, *tested.problems],
        results,
        "model",
        "",
        groups,
        Design("apparent" if tested.apparent else "validation", {}, covariates, given),
    )
    text = validation_text(description, found, recalibrate)
    study = make_study(with_methods(found, text, description.libraries), tested.novelty)
    return replace(study, findings=[APPARENT, *study.findings]) if tested.apparent else study


def _recalibrated(model: Model, seen: CohortOutputs) -> Model:
    description, patients = model.description, frozen.patient_numbers(seen)
    shown = set(seen.answered[seen.answered >= 0].tolist())
    shown |= {row for row, first in seen.repeats.items() if first in shown}
    unmeasured = {
        "recalibration_patients": len(set(patients)),
        "test_patients": 0,
        "performance": {},
        "findings": [],
    }
    mask, eyes = seen.inputs.mask, description.layout.eyes
    changes = {
        "bit_depth": seen.cohort.bit_depth or description.bit_depth,
        "familiarity": Familiarity.fit(seen.appearance, mask, patients, eyes),
        "pictures": description.pictures.including([seen.digests[row] for row in sorted(shown)]),
        "provenance": description.provenance.model_copy(update=unmeasured),
    }
    calibrated = frozen.calibrated_on(description, seen, kept=True)
    return Model(calibrated.model_copy(update=changes), model.networks)
