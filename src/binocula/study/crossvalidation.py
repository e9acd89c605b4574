"""Repeated k-fold cross-validation by patient, in which methods share everything but their loss."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import pandas as pd

from binocula.data.cohort import Cohort
from binocula.errors import BinoculaError
from binocula.files import PathLike, write_csv
from binocula.outputs.claims import claim, reading
from binocula.outputs.kinds import STUDY
from binocula.ranks import from_leader, team
from binocula.settings import Settings, split_names
from binocula.study.folds import Split, run_folds
from binocula.study.ledger import open_ledger
from binocula.study.narrative import cross_validation_text, training_text
from binocula.study.report import Study, make_study
from binocula.study.results import Evidence
from binocula.study.subgroups import subgroups
from binocula.training.exams import Exams
from binocula.training.learners import Learners
from binocula.training.methods import METHODS, choose_methods
from binocula.training.options import refuse_ignored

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
        settings: the fields of `binocula.settings.Settings`, such as `recipe="quick"`.
    """
    if folds < 2 or repeats < 1 or jobs < 1:
        raise BinoculaError("--folds must be at least 2, and --repeats and --jobs at least 1.")
    options, groups = Settings.of(**settings), subgroups(cohort, by)
    with ExitStack() as stack:
        stack.enter_context(reading(*cohort.files, options.weights))
        # An earlier study is resumed, so the ledger decides whether it takes --overwrite.
        output = stack.enter_context(claim(out, STUDY, overwrite=True))
        folder = output.path if output else None
        exams = Exams(cohort, options)
        chosen = choose_methods(split_names(methods), exams)
        names = [method.name for method in chosen]
        main = next((name for name in _FEATURED if name in names), names[-1])
        if not METHODS[main].loss:
            refuse_ignored({"gallery": gallery}, {"gallery": f"the method {main} uses no image"})
        splits = list(make_splits(exams, folds, repeats))
        design = {"methods": names, "folds": folds, "repeats": repeats, "gallery": gallery}
        ledger = from_leader(
            lambda: stack.enter_context(open_ledger(folder, exams, design, overwrite))
        )
        if folder and team().leads:
            write_csv(_split_table(exams, splits), folder / "splits.csv")
        results = run_folds(splits, exams, chosen, ledger, main if gallery else "", jobs)
        text = cross_validation_text(exams, folds, repeats, training_text(exams, chosen, results))
        used = exams.slots[exams.slots >= 0]
        title = "Cross-validation report"
        study = make_study(
            Evidence(title, exams.cohort, used, exams.problems, results, main, text, groups)
        )
        if folder and team().leads:
            study.write(folder)
    return study


def make_splits(exams: Exams, folds: int, repeats: int) -> Iterator[Split]:
    for repeat in range(1, repeats + 1):
        seeds = np.random.default_rng([exams.settings.seed, repeat]).integers(2**31, size=folds + 1)
        assigned = 1 + exams.folds(exams.everyone, folds, int(seeds[0]))
        for fold in range(1, folds + 1):
            learn, test = exams.everyone[assigned != fold], exams.everyone[assigned == fold]
            yield Split(repeat, fold, learn, test, int(seeds[fold]))


def _split_table(exams: Exams, splits: Sequence[Split]) -> pd.DataFrame:
    patients = exams.cohort.rows["patient"].to_numpy()[exams.slots.max(axis=1)]
    tables = []
    for split in splits:
        role = np.full(len(patients), "train", dtype=object)
        role[split.test] = "test"
        if not exams.recipe.probe:
            role[Learners(exams, split.learn, split.test, split.seed).validation()] = "validation"
        table = pd.DataFrame(
            {"repeat": split.repeat, "fold": split.fold, "patient": patients, "role": role}
        )
        tables.append(table.drop_duplicates())
    return pd.concat(tables)
