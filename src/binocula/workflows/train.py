"""Training one model, with a report on patients held out from it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from binocula.data.cohort import Cohort
from binocula.errors import BinoculaError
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
from binocula.report.methods import training_text
from binocula.report.study import Study, make_study
from binocula.settings import Settings


def train(
    cohort: Cohort,
    *,
    out: PathLike | None = None,
    holdout: float = 0.2,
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
        by: columns for subgroups in the report.
        gallery: put the images with the worst errors in the report.
        overwrite: replace an earlier model in `out`.
        learners: your own, in place of the recipe's; see docs/architecture.md.
        from_model: a model, or its folder, to start from in place of a recipe.
        settings: the fields of `binocula.settings.Settings`, such as `recipe="quick"`.
    """
    if not 0 <= holdout <= 0.5:
        raise BinoculaError(f"--holdout is a share from 0 to 0.5, not {holdout}.")
    if not holdout:
        given = {"by": by, "gallery": gallery}
        refuse_ignored(given, dict.fromkeys(given, "--holdout 0 makes no report"))
    start = _starting_model(from_model, settings.pop("from", None), learners)
    options, groups = Settings.of(**settings), subgroups(cohort, by)
    inputs = [*cohort.files, options.weights, *(start.files if start else ())]
    with reading(*inputs), claim(out, MODEL, overwrite) as output:
        training = Training.start(cohort, options, learners, Parent(start) if start else None)
        identity = identity_of(training, holdout=holdout)
        if output:
            training = training.resumable(Checkpoint.beside(output.path, identity))
        split = random_holdout(training.data, holdout, options.seed)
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
    fitted = assemble(training, task, trained)
    if not len(split.test):
        return fitted.model()

    baseline = assemble(training, replace(task, method=mean), [])
    result = evaluate_fitted(method.name, fitted, data, split.test)
    if not result.rows:
        raise BinoculaError(
            "The model refused every held-out image, so it cannot be tested. Look at the images, "
            "or pass a larger --holdout."
        )
    results = [
        evaluate_fitted(mean.name, baseline, data, split.test),
        with_mistakes(result, fitted.model(), data.cohort) if gallery else result,
    ]
    tested = len(set(data.patients[split.test]))
    text = (
        f"Of {len(set(data.patients)):,} patients, {tested:,} were drawn at random for testing "
        "and took no part in fitting the model that was tested. "
        f"{training_text(identity, data.layout, [mean, method], results)}"
    )
    if any(learner.refits for learner in training.recipe.learners):
        whole = replace(task, learn=data.everyone, test=split.test[:0])
        fitted = assemble(training, whole, training.run(whole, trained)).with_thresholds_of(fitted)
        text += (
            " After the test, the saved model's ridge regression and calibration were "
            "refitted on all patients; it keeps the thresholds that were tested."
        )
    title, used = "Training report", data.rows(data.everyone)
    study = make_study(
        StudyResults(
            title,
            data.cohort,
            used,
            data.cohort.problems,
            results,
            method.name,
            text,
            groups,
            Design(
                "holdout",
                {"Development": data.rows(split.learn), "Test": data.rows(split.test)},
                training.settings.covariates,
            ),
        )
    )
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
