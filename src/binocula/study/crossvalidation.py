"""Repeated k-fold cross-validation by patient, in which methods share everything but their loss."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from binocula.data.cohort import Cohort
from binocula.errors import BinoculaError
from binocula.files import PathLike, write_csv
from binocula.progress import say, silenced, track
from binocula.settings import Settings, split_names
from binocula.study.gallery import with_mistakes
from binocula.study.ledger import Ledger, check_folder, open_ledger
from binocula.study.narrative import cross_validation_text, training_text
from binocula.study.report import Study, make_study
from binocula.study.results import Evidence, evaluate_fitted
from binocula.study.subgroups import subgroups
from binocula.training.exams import Exams, Indices
from binocula.training.fitting import assemble
from binocula.training.learners import Learners
from binocula.training.methods import Method, choose_methods

_FEATURED = ("adapters-copula", "copula", "copula-kernel")


@dataclass(frozen=True)
class Split:
    repeat: int
    fold: int
    learn: Indices
    test: Indices
    seed: int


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
    with nullcontext(out) if out else tempfile.TemporaryDirectory() as place:
        folder, exams = check_folder(place), Exams(cohort, options)
        chosen = choose_methods(split_names(methods), exams)
        names = [method.name for method in chosen]
        main = next((name for name in _FEATURED if name in names), names[-1])
        splits = list(make_splits(exams, folds, repeats))
        design = {"methods": names, "folds": folds, "repeats": repeats, "gallery": gallery}
        with open_ledger(folder, exams, design, overwrite) as ledger:
            write_csv(_split_table(exams, splits), folder / "splits.csv")
            pending = [split for split in splits if not ledger.read(split.repeat, split.fold)]
            if len(pending) < len(splits):
                say(f"Resuming: {len(splits) - len(pending)} of {len(splits)} folds are finished.")
            if pending and any(method.loss for method in chosen):
                exams.share_features()
            arguments = (exams, chosen, ledger, main if gallery else "")
            work = Parallel(jobs, return_as="generator_unordered")
            list(
                track(
                    work(delayed(_run)(s, *arguments, jobs > 1) for s in pending),
                    "Folds",
                    len(pending),
                )
            )
            results = [result for s in splits for result in ledger.read(s.repeat, s.fold) or []]
            text = cross_validation_text(
                exams, folds, repeats, training_text(exams, chosen, results)
            )
            used = exams.slots[exams.slots >= 0]
            study = make_study(
                Evidence(
                    "Cross-validation report",
                    exams.cohort,
                    used,
                    exams.problems,
                    results,
                    main,
                    text,
                    groups,
                )
            )
            if out:
                study.write(folder)
    return study


def make_splits(exams: Exams, folds: int, repeats: int) -> Iterator[Split]:
    for repeat in range(1, repeats + 1):
        seeds = np.random.default_rng([exams.settings.seed, repeat]).integers(2**31, size=folds + 1)
        assigned = 1 + exams.folds(exams.everyone, folds, int(seeds[0]))
        for fold in range(1, folds + 1):
            learn, test = exams.everyone[assigned != fold], exams.everyone[assigned == fold]
            yield Split(repeat, fold, learn, test, int(seeds[fold]))


def _run(
    split: Split,
    exams: Exams,
    methods: Sequence[Method],
    ledger: Ledger,
    pictured: str,
    quiet: bool,
) -> None:
    learners, results = Learners(exams, split.learn, split.test, split.seed), []
    with silenced() if quiet else nullcontext():
        for method in methods:
            fitted = assemble(exams, learners.train(method), split.learn, method)
            result = evaluate_fitted(method.name, fitted, exams, split.test)
            if method.name == pictured and split.repeat == 1:
                result = with_mistakes(result, fitted.model(), exams.cohort)
            results.append(result.model_copy(update={"repeat": split.repeat, "fold": split.fold}))
    ledger.write(results)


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
