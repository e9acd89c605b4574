"""The methods paragraph, built from what ran."""

from collections.abc import Mapping, Sequence
from typing import Any

from binocula.evaluation.results import Result
from binocula.evaluation.statistics import DRAWS
from binocula.learners.methods import METHODS, Method
from binocula.model.description import library_versions
from binocula.outcomes import HIGH_MYOPIA, Layout


def training_text(
    run: Mapping[str, Any], layout: Layout, methods: Sequence[Method], results: Sequence[Result]
) -> str:
    """Describes the `run`, an identity as `identity_of` gives it."""
    recipe = run["recipe details"]
    text = [f"Images were resized to {recipe['size']} × {recipe['size']} pixels."]
    trained = [result for result in results if METHODS[result.method].loss]
    for learner in recipe["learners"] if trained else ():
        text.append(learner["text"])
        if learner["kind"] == "FineTuning" and (dropped := sum(not r.curves for r in trained)):
            text.append(
                "It was clearly worse than the ridge regression, and left out, in "
                f"{dropped} of {len(trained)} fits."
            )
    if recipe["fused"]:
        sources = [
            "the outputs for its own image",
            *["those for the exam's other images"] * (len(layout.views) > 1),
            *run["covariates"],
        ]
        text.append(
            f"Each prediction was a regression on {', '.join(sources)}, fitted on "
            "held-out learning patients."
        )
    text.append(
        "Intervals and risks came from a Gaussian copula fitted on held-out learning patients."
    )
    text.append("The methods were: " + "; ".join(f"{m.name} ({m.summary})" for m in methods) + ".")
    return " ".join([*text, f"The recipe was {recipe['name']} and the seed {run['seed']}."])


def cross_validation_text(layout: Layout, folds: int, repeats: int, training: str) -> str:
    repeated = f", repeated {repeats} times" * (repeats > 1)
    stratified = " and stratified on the rarest binary outcome" * any(
        t.binary for t in layout.reported
    )
    return (
        f"Accuracy was estimated by {folds}-fold cross-validation{repeated}. Folds were drawn by "
        f"patient{stratified}; all methods shared them, with the same seeds and training budget. "
        f"{training} Methods were compared by the corrected resampled t-test (Nadeau and Bengio "
        "2003) with Holm's adjustment."
    )


def statistics_text(layout: Layout) -> str:
    derived = f"The label “{layout.label(HIGH_MYOPIA)}” was made from the measured SE. "
    versions = library_versions()
    return derived * (layout.myopia_cutoff is not None) + (
        "Thresholds maximised Youden's index on the calibration patients. The 95% confidence "
        f"intervals came from {DRAWS:,} bootstrap samples of patients, with the fitted models held "
        f"fixed. The software was Binocula {versions['binocula']} with PyTorch {versions['torch']}."
    )
