"""Cross-validation by patient, in which methods share everything but their loss."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from binocula.data.cohort import Cohort
from binocula.errors import BinoculaError
from binocula.evaluation import learning_curve as curves
from binocula.evaluation.chosen_splits import fold_labels, named_folds
from binocula.evaluation.folds import run_folds
from binocula.evaluation.saved_folds import open_folds
from binocula.evaluation.saved_labels import write_labels
from binocula.evaluation.splits import Split, random_folds, split_table
from binocula.evaluation.study_results import Design, StudyResults
from binocula.evaluation.subgroups import subgroups
from binocula.files import PathLike, write_csv
from binocula.learners.idle_options import check_settings, refuse_ignored
from binocula.learners.learner import Learner
from binocula.learners.methods import METHODS, choose_methods, distinct_methods, featured
from binocula.learners.training import Training
from binocula.outputs.claims import claim, reading
from binocula.outputs.kinds import STUDY
from binocula.ranks import from_leader, ranks
from binocula.report import designs
from binocula.report.methods import training_text, with_methods
from binocula.report.study import Study, make_study
from binocula.settings import Settings, split_names

_FOLDS = 5


def cross_validate(
    cohort: Cohort,
    methods: str | Sequence[str] = (),
    *,
    out: PathLike | None = None,
    folds: int = _FOLDS,
    repeats: int = 1,
    split: str | None = None,
    learning_curve: bool = False,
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
        split: a column whose values are the folds, such as a site, in place of random ones.
        learning_curve: also learn from a quarter, half and three quarters of the patients.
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
    if split:
        drawn = {"folds": folds != _FOLDS, "repeats": repeats > 1}
        refuse_ignored(drawn, dict.fromkeys(drawn, f"--split {split} gives the folds"))
        groups = groups | {split: fold_labels(cohort, split).fillna("missing").to_numpy(str)}
    with ExitStack() as stack:
        stack.enter_context(reading(*cohort.files, options.weights))
        # An earlier study is resumed, so `open_folds` decides whether it takes --overwrite.
        output = stack.enter_context(claim(out, STUDY, overwrite=True))
        folder = output.path if output else None
        training = Training.start(cohort, options, learners)
        data, recipe, asked = training.data, training.recipe, split_names(methods)
        chosen = choose_methods(asked, options, data.layout, recipe.uses_loss)
        check_settings(options, recipe, data.layout, asked)
        distinct = distinct_methods(chosen, recipe.uses_loss, named=bool(asked))
        main = featured(distinct)
        if not main.loss:
            refuse_ignored(
                {"gallery": gallery}, {"gallery": f"the method {main.name} uses no image"}
            )
        named = named_folds(data, split, options.seed) if split else {}
        splits = [*named.values()] or [*random_folds(data, folds, repeats, options.seed)]
        smaller = curves.smaller_splits(data, splits) if learning_curve else []
        design = {
            "methods": [method.name for method in chosen],
            "folds": len(named) or folds,
            "repeats": repeats,
            "gallery": gallery,
            "split": _fingerprint(split, splits) if split else None,
        }
        shares = sorted({one.share for one in smaller})
        saved = from_leader(
            lambda: stack.enter_context(open_folds(folder, training, design, overwrite, shares))
        )
        if folder and ranks().leads:
            write_csv(split_table(training, splits), folder / "splits.csv")
            write_labels(data.cohort, folder)
        results = run_folds(splits, training, distinct, saved, main.name if gallery else "", jobs)
        results = [result for result in results if METHODS[result.method] in distinct]
        parts = {name: data.rows(one.test) for name, one in named.items()}
        found = StudyResults(
            "Cross-validation report",
            data.cohort,
            data.rows(data.everyone),
            data.cohort.problems,
            results,
            main.name,
            "",
            groups,
            Design("split" if split else "folds", parts, options.covariates),
        )
        text = [
            *(
                designs.named_folds_text(data, split, splits)
                if split
                else designs.random_folds_text(data, folds, repeats, len(distinct))
            ),
            *training_text(saved.identity, data.layout, results),
        ]
        if smaller:
            fewer = run_folds(smaller, training, [main], saved, "", jobs)
            curve = curves.learning_curve(found, data, [*smaller, *splits], fewer)
            found = replace(found, learning_curve=curve)
            text.append(designs.learning_curve_text(smaller))
        study = make_study(with_methods(found, text, saved.identity.get("libraries")))
        if folder and ranks().leads:
            study.write(folder)
    return study


def _fingerprint(column: str, splits: Sequence[Split]) -> dict[str, str]:
    tested = repr([split.test.tolist() for split in splits])
    return {"column": column, "sha256": hashlib.sha256(tested.encode()).hexdigest()}
