"""Training one model, with a report on patients held out from it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from binocula.data.cohort import Cohort
from binocula.errors import BinoculaError
from binocula.files import PathLike
from binocula.model.description import library_versions
from binocula.model.model import Model
from binocula.outputs.claims import claim, reading
from binocula.outputs.kinds import MODEL
from binocula.settings import Settings
from binocula.study.gallery import with_mistakes
from binocula.study.narrative import training_text
from binocula.study.report import Study, make_study
from binocula.study.results import Evidence, evaluate_fitted
from binocula.study.statistics import EVERYONE
from binocula.study.subgroups import Groups, subgroups
from binocula.training.checkpoint import Checkpoint
from binocula.training.exams import Exams
from binocula.training.fitting import assemble
from binocula.training.identity import identity_of
from binocula.training.learners import Learners
from binocula.training.methods import METHODS, default_method
from binocula.training.options import refuse_ignored


def train(
    cohort: Cohort,
    *,
    out: PathLike | None = None,
    holdout: float = 0.2,
    by: str | Sequence[str] = (),
    gallery: bool = False,
    overwrite: bool = False,
    **settings: Any,
) -> Model:
    """Trains and calibrates a model.

    Arguments:
        out: a folder to save the model in. The same call again then resumes a broken run.
        holdout: the share of patients to test on, for the report; 0 for no test. Once they have
            been tested, the pretrained recipes refit their closed-form parts on everyone.
        by: columns for subgroups in the report.
        gallery: put the images with the worst errors in the report.
        overwrite: replace an earlier model in `out`.
        settings: the fields of `binocula.settings.Settings`, such as `recipe="quick"`.
    """
    if not 0 <= holdout <= 0.5:
        raise BinoculaError(f"--holdout is a share from 0 to 0.5, not {holdout}.")
    if not holdout:
        given = {"by": by, "gallery": gallery}
        refuse_ignored(given, dict.fromkeys(given, "--holdout 0 makes no report"))
    options, groups = Settings.of(**settings), subgroups(cohort, by)
    with reading(*cohort.files, options.weights), claim(out, MODEL, overwrite) as output:
        exams = Exams(cohort, options)
        if output:
            identity = identity_of(exams, holdout=holdout, libraries=library_versions())
            exams.checkpoint = Checkpoint.beside(output.path, identity)
        model = _train(exams, holdout, groups, gallery)
        if output:
            model.write(output)
            exams.checkpoint.discard()
            model = replace(model, folder=output.path)
    return model


def _train(exams: Exams, holdout: float, groups: Groups, gallery: bool) -> Model:
    method, everyone, seed = default_method(exams), exams.everyone, exams.settings.seed
    held = np.zeros(len(everyone), bool)
    if holdout:
        parts = min(100, len(set(exams.patients)))
        folds = exams.folds(everyone, parts, seed)
        # Evenly spaced folds, since a rare class fills neighbouring ones.
        held = np.isin(
            folds, np.linspace(0, parts, max(1, round(holdout * parts)), False, dtype=int)
        )
    learn, test = everyone[~held], everyone[held]
    learners = Learners(exams, learn, test, seed)
    fitted = assemble(exams, learners.train(method), learn, method)
    if not holdout:
        return fitted.model()

    mean = METHODS["mean"]
    result = evaluate_fitted(method.name, fitted, exams, test)
    results = [
        evaluate_fitted(mean.name, assemble(exams, [], learn, mean), exams, test),
        with_mistakes(result, fitted.model(), exams.cohort) if gallery else result,
    ]
    tested = len(set(exams.patients[test]))
    text = (
        f"Of {len(set(exams.patients)):,} patients, {tested:,} were drawn at "
        "random for testing and "
        "took no part in fitting the model that was tested. "
        f"{training_text(exams, [mean, method], results)}"
    )
    if probe := exams.recipe.probe:
        trained = [learners.probe(probe, everyone), *fitted.trained[1:]]
        fitted = assemble(exams, trained, everyone, method).with_thresholds_of(fitted)
        text += (
            " After the test, the saved model's ridge regression and calibration were "
            "refitted on all patients; it keeps the thresholds that were tested."
        )
    used = exams.slots[exams.slots >= 0]
    study = make_study(
        Evidence(
            "Training report",
            exams.cohort,
            used,
            exams.problems,
            results,
            method.name,
            text,
            groups,
        )
    )
    return _with_performance(fitted.model(), study, method.name, tested)


def _with_performance(model: Model, study: Study, method: str, tested: int) -> Model:
    own = study.metrics[(study.metrics["method"] == method) & (study.metrics["group"] == EVERYONE)]
    by_target = own.dropna(subset="value").set_index("metric").groupby("target")["value"]
    measured = {
        "test_patients": tested,
        "findings": study.findings,
        "performance": {name: v.to_dict() for name, v in by_target},
    }
    provenance = model.description.provenance.model_copy(update=measured)
    description = model.description.model_copy(update={"provenance": provenance})
    return replace(model, description=description, report=study.files)
