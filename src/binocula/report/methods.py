"""The methods paragraph. Each sentence is written only if what it says took place."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from binocula.evaluation.results import Result
from binocula.evaluation.study_results import StudyResults
from binocula.evaluation.wording import intervals_text, test_text
from binocula.learners.methods import METHODS
from binocula.model.description import library_versions
from binocula.outcomes import HIGH_MYOPIA, SE, Layout
from binocula.phrases import listed
from binocula.reading.selection import shareable

_UNCHOSEN = 0.5  # the threshold where no patients could choose one


def with_methods(
    study: StudyResults, design: Iterable[str], libraries: Mapping[str, str] | None = None
) -> StudyResults:
    """`design` tells how the models were made and tested, and `libraries` what trained them."""
    sentences = [*_data(study), *design, *_thresholds(study), intervals_text(study)]
    sentences += [test_text(study), _software(libraries)]
    return replace(study, methods_text=" ".join(filter(None, sentences)))


def _data(study: StudyResults) -> Iterator[str]:
    cohort, layout = study.cohort, study.cohort.layout
    rows = cohort.rows.iloc[study.used]
    if cohort.within is not None:
        yield f"Records were joined to the nearest visit within {cohort.within} days."
    if cohort.exclusions:
        reasons = dict.fromkeys(shareable(cohort, one.reason) for one in cohort.exclusions)
        yield f"Rows were excluded before the analysis: {'; '.join(reasons)}."
    visits = rows.groupby("patient")["exam"].nunique()
    if (visits > 1).any():
        yield (
            f"Of the {len(visits):,} included patients, {(visits > 1).sum():,} contributed several "
            f"exams, up to {visits.max()}."
        )
    if any(result.repeats for result in study.results):
        each = "eye" if layout.eyes else "view"
        yield f"The outputs for several photographs of one {each} at one exam were averaged."
    reported = [target.name for target in layout.reported]
    if layout.myopia_cutoff is not None and HIGH_MYOPIA in reported:
        yield f"The label “{layout.label(HIGH_MYOPIA)}” was made from the measured {SE.upper()}."
    if any(np.isnan(cohort.label(name)[study.used]).any() for name in layout.names):
        yield "An outcome was scored only where it had been measured."


def training_text(run: Mapping[str, Any], layout: Layout, results: Sequence[Result]) -> list[str]:
    """Describes the `run`, an identity as `identity_of` gives it."""
    recipe, names = run["recipe details"], list(dict.fromkeys(result.method for result in results))
    trained = [result for result in results if METHODS[result.method].loss]
    text = list(_networks(run, layout, trained)) if trained else []
    source = "a Gaussian copula" if len(layout.outcomes) > 1 else "a distribution of the errors"
    answers = ["intervals"] * any(not target.binary for target in layout.targets)
    answers += ["risks"] * any(target.binary for target in layout.reported)
    text.append(
        f"{listed(answers).capitalize()} came from {source} fitted on held-out learning patients."
    )
    # A loss that no network was trained under is not named.
    by_loss = any(result.curves for result in trained)
    if any(METHODS[name].separate for name in names) and by_loss:
        text.append("The method independent-eyes had no adapters.")
    summaries = [
        f"{name} ({METHODS[name].summary if by_loss or not METHODS[name].loss else _plain(name)})"
        for name in names
    ]
    text.append(f"The method{'s were' if len(names) > 1 else ' was'} {listed(summaries)}.")
    used = f"recipe was {recipe['name']} and the seed" if trained else "seed was"
    return [*text, f"The {used} {run['seed']}."]


def _plain(name: str) -> str:
    return "the image model" + ", with each eye predicted on its own" * METHODS[name].separate


def _networks(run: Mapping[str, Any], layout: Layout, trained: Sequence[Result]) -> Iterator[str]:
    recipe = run["recipe details"]
    yield f"Images were resized to {recipe['size']} × {recipe['size']} pixels."
    for learner in recipe["learners"]:
        yield learner["text"]
        if learner["kind"] == "FineTuning" and (dropped := sum(not r.curves for r in trained)):
            yield (
                "It was clearly worse than the ridge regression, and left out, in "
                f"{dropped} of {len(trained)} fits."
            )
    if recipe["fused"]:
        fellow = len(layout.views) > 1 and not all(METHODS[r.method].separate for r in trained)
        others = "the fellow eye's" if layout.eyes else "the exam's other images"
        covariates = f", and on {listed(run['covariates'])}" if run["covariates"] else ""
        yield (
            "Each prediction came from a regression on the networks' outputs for its own image"
            f"{f' and for {others}' * fellow}{covariates}, which was fitted on held-out learning "
            "patients."
        )


def _thresholds(study: StudyResults) -> Iterator[str]:
    layout, own = study.cohort.layout, [r for r in study.results if r.method == study.main]
    scored = [
        target.name
        for target in layout.reported
        if target.binary and study.cases[f"{target.name}_truth"].count()
    ]
    fixed = [name for name in scored if all(r.thresholds[name] == _UNCHOSEN for r in own)]
    if len(fixed) < len(scored):
        yield "Thresholds maximised Youden's index on the model's calibration patients."
    if fixed:
        yield f"The threshold for {listed(list(map(layout.label, fixed)))} was a risk of 0.5."


def _software(trained_with: Mapping[str, str] | None) -> str:
    def named(versions: Mapping[str, str]) -> str:
        return f"Binocula {versions['binocula']} with PyTorch {versions['torch']}"

    today = named(library_versions())
    if trained_with and named(trained_with) == today:
        return f"The software was {today}."
    earlier = named(trained_with) if trained_with else "an earlier release"
    return f"Training used {earlier}, and this report {today}."
