"""Repeated k-fold cross-validation by patient, in which methods share everything but their loss."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from binocula.data.cohort import Cohort
from binocula.errors import BinoculaError
from binocula.evaluation.folds import run_folds
from binocula.evaluation.saved_folds import open_folds
from binocula.evaluation.splits import random_folds, split_table
from binocula.evaluation.study_results import Design, StudyResults
from binocula.evaluation.subgroups import subgroups
from binocula.files import PathLike, write_csv
from binocula.learners.idle_options import check_settings, refuse_ignored
from binocula.learners.learner import Learner
from binocula.learners.methods import METHODS, choose_methods
from binocula.learners.training import Training
from binocula.outputs.claims import claim, reading
from binocula.outputs.kinds import STUDY
from binocula.ranks import from_leader, ranks
from binocula.report.methods import cross_validation_text, training_text
from binocula.report.study import Study, make_study
from binocula.settings import Settings, split_names

_FEATURED = ("adapters-copula", "copula", "copula-kernel")


def cross_validate(
    cohort: Cohort,
    methods: str | Sequence[str] = (),
    *,
    out: PathLike | None = None,
    folds: int = 5,
    repeats: int = 1,
    jobs: int = 1,
    by: str | Sequence[str] = (),
    gallery: bool = False,
    overwrite: bool = False,
    learners: Sequence[Learner] = (),
    **settings: Any,
) -> Study:
    """Compares methods on the same folds, seeds, warm-up and training budget.

    Arguments:
        methods: by default mean, empirical and copula.
        out: the study's folder. The same call again resumes it.
        jobs: folds to run at once.
        by: columns for subgroups in the report.
        gallery: put the images with the worst errors in the report.
        overwrite: start the study in `out` again.
        learners: your own, in place of the recipe's; see docs/architecture.md.
        settings: the fields of `binocula.settings.Settings`, such as `recipe="quick"`.
    """
    if folds < 2 or repeats < 1 or jobs < 1:
        raise BinoculaError("--folds must be at least 2, and --repeats and --jobs at least 1.")
    options, groups = Settings.of(**settings), subgroups(cohort, by)
    with ExitStack() as stack:
        stack.enter_context(reading(*cohort.files, options.weights))
        # An earlier study is resumed, so `open_folds` decides whether it takes --overwrite.
        output = stack.enter_context(claim(out, STUDY, overwrite=True))
        folder = output.path if output else None
        training = Training.start(cohort, options, learners)
        data, recipe, named = training.data, training.recipe, split_names(methods)
        chosen = choose_methods(named, options, data.layout, recipe.uses_loss)
        check_settings(options, recipe, data.layout, named)
        names = [method.name for method in chosen]
        main = next((name for name in _FEATURED if name in names), names[-1])
        if not METHODS[main].loss:
            refuse_ignored({"gallery": gallery}, {"gallery": f"the method {main} uses no image"})
        splits = list(random_folds(data, folds, repeats, options.seed))
        design = {"methods": names, "folds": folds, "repeats": repeats, "gallery": gallery}
        saved = from_leader(
            lambda: stack.enter_context(open_folds(folder, training, design, overwrite))
        )
        if folder and ranks().leads:
            write_csv(split_table(training, splits), folder / "splits.csv")
        results = run_folds(splits, training, chosen, saved, main if gallery else "", jobs)
        text = training_text(saved.identity, data.layout, chosen, results)
        text = cross_validation_text(data.layout, folds, repeats, text)
        title, used = "Cross-validation report", data.rows(data.everyone)
        study = make_study(
            StudyResults(
                title,
                data.cohort,
                used,
                data.cohort.problems,
                results,
                main,
                text,
                groups,
                Design("folds", {}, options.covariates),
            )
        )
        if folder and ranks().leads:
            study.write(folder)
    return study
