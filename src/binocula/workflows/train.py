"""Training one model, with a report on patients held out from it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from binocula.data.cohort import Cohort
from binocula.errors import BinoculaError
from binocula.evaluation.chosen_splits import named_test
from binocula.evaluation.mistakes import with_mistakes
from binocula.evaluation.results import evaluate_fitted
from binocula.evaluation.splits import Split, random_holdout
from binocula.evaluation.statistics import EVERYONE
from binocula.evaluation.study_results import Design, StudyResults
from binocula.evaluation.subgroups import Groups, subgroups
from binocula.files import PathLike
from binocula.learners.checkpoint import Checkpoint
from binocula.learners.fitting import assemble
from binocula.learners.identity import identity_of
from binocula.learners.idle_options import refuse_ignored
from binocula.learners.learner import Learner
from binocula.learners.methods import METHODS, default_method
from binocula.learners.parent import Parent
from binocula.learners.training import Training
from binocula.model.model import Model, load
from binocula.outputs.claims import claim, reading
from binocula.outputs.kinds import MODEL
from binocula.reading.selection import shareable
from binocula.report.designs import holdout_text
from binocula.report.methods import training_text, with_methods
from binocula.report.study import Study, make_study
from binocula.settings import Settings

_HOLDOUT = 0.2


def train(
    cohort: Cohort,
    *,
    out: PathLike | None = None,
    holdout: float = _HOLDOUT,
    test: str | None = None,
    by: str | Sequence[str] = (),
    gallery: bool = False,
    overwrite: bool = False,
    learners: Sequence[Learner] = (),
    from_model: Model | PathLike | None = None,
    **settings: Any,
) -> Model:
    """Trains and calibrates a model.

    Arguments:
        out: a folder to save the model in. The same call again then resumes a broken run.
        holdout: the share of patients to test on, for the report; 0 for no test. Once they have
            been tested, the pretrained recipes refit their closed-form parts on everyone.
        test: a condition for the test exams, such as `site=B` or `visit>=2024-03-01`, in place
            of a random share. The saved model is then the very one that was tested.
        by: columns for subgroups in the report.
        gallery: put the images with the worst errors in the report.
        overwrite: replace an earlier model in `out`.
        learners: your own, in place of the recipe's; see docs/architecture.md.
        from_model: a model, or its folder, to start from in place of a recipe.
        settings: the fields of `binocula.settings.Settings`, such as `recipe="quick"`.
    """
    if not 0 <= holdout <= 0.5:
        raise BinoculaError(f"--holdout is a share from 0 to 0.5, not {holdout}.")
    if test is not None:
        refuse_ignored({"holdout": holdout != _HOLDOUT}, {"holdout": "--test names the patients"})
    if not holdout:
        given = {"by": by, "gallery": gallery}
        refuse_ignored(given, dict.fromkeys(given, "--holdout 0 makes no report"))
    start = _starting_model(from_model, settings.pop("from", None), learners)
    options, groups = Settings.of(**settings), subgroups(cohort, by)
    inputs = [*cohort.files, options.weights, *(start.files if start else ())]
    with reading(*inputs), claim(out, MODEL, overwrite) as output:
        training = Training.start(cohort, options, learners, Parent(start) if start else None)
        identity = identity_of(training, holdout=holdout, test=test)
        if output:
            training = training.resumable(Checkpoint.beside(output.path, identity))
        split = (
            random_holdout(training.data, holdout, options.seed)
            if test is None
            else named_test(training.data, test, options.seed)
        )
        model = _train(training, split, identity, groups, gallery)
        if output:
            model.write(output)
            training.checkpoint.discard()
            model = replace(model, folder=output.path)
    return model


def _starting_model(
    named: Model | PathLike | None, keyed: Model | PathLike | None, learners: Sequence[Learner]
) -> Model | None:
    """`from` is a reserved word in Python, so it has two spellings."""
    given = [model for model in (named, keyed) if model is not None]
    if len(given) + bool(learners) > 1:
        raise BinoculaError("Give only one of from_model, from and learners.")
    if not given:
        return None
    return given[0] if isinstance(given[0], Model) else load(given[0], "cpu")


def _train(
    training: Training, split: Split, identity: dict[str, Any], groups: Groups, gallery: bool
) -> Model:
    data, method, mean = training.data, default_method(training.settings), METHODS["mean"]
    task = training.task(split.learn, split.test, split.seed, method)
    trained = training.run(task)
    test = identity["test"]
    refits = len(split.test) and not test and any(one.refits for one in training.recipe.learners)
    fitted = assemble(training, task, trained, kept=not refits)
    if not len(split.test):
        return fitted.model()

    baseline = assemble(training, replace(task, method=mean), [])
    result = evaluate_fitted(method.name, fitted, data, split.test)
    if not result.rows:
        raise BinoculaError(
            "The model refused every held-out image, so it cannot be tested. Look at the images, "
            "or test on other patients. For another camera, `binocula validate "
            "--accept-unfamiliar` measures a model that was trained without them."
        )
    results = [
        evaluate_fitted(mean.name, baseline, data, split.test),
        with_mistakes(result, fitted.model(), data.cohort) if gallery else result,
    ]
    text = [
        *holdout_text(data, split, shareable(data.cohort, test) if test else ""),
        *training_text(identity, data.layout, results),
    ]
    if refits:
        whole = replace(task, learn=data.everyone, test=split.test[:0])
        refitted = assemble(training, whole, training.run(whole, trained), kept=True)
        fitted = refitted.with_thresholds_of(fitted)
        text.append(
            "After the test, the saved model's ridge regression and calibration were refitted on "
            "all patients." + " It keeps the thresholds that were tested." * bool(result.thresholds)
        )
    parts = {"Development": data.rows(split.learn), "Test": data.rows(split.test)}
    design = Design("test" if test else "holdout", parts, training.settings.covariates)
    used, problems = np.concatenate(list(parts.values())), data.cohort.problems
    found = StudyResults(
        "Training report", data.cohort, used, problems, results, method.name, "", groups, design
    )
    study = make_study(with_methods(found, text, identity["libraries"]))
    answered = data.cohort.rows["patient"].iloc[result.rows].nunique()
    return _with_performance(fitted.model(), study, method.name, answered)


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
