"""The result and the methods, in words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from binocula.evaluation.results import Result, StudyResults
from binocula.evaluation.statistics import COMPARED, DRAWS, EVERYONE, JOINT
from binocula.learners.methods import METHODS, Method
from binocula.model.description import library_versions
from binocula.outcomes import HIGH_MYOPIA, Layout

_SIGNIFICANCE = 0.05


def findings(
    study: StudyResults, metrics: pd.DataFrame, comparisons: pd.DataFrame
) -> Iterator[str]:
    table = (
        metrics[metrics["group"] == EVERYONE].set_index(["method", "target", "metric"]).sort_index()
    )
    layout = study.cohort.layout
    for target in layout.reported:
        label, unit = layout.label(target.name), f" {target.unit}".rstrip()
        if (study.main, target.name) not in table.index:
            yield f"{label}: no test patient has this label."
            continue
        found = table.loc[study.main, target.name]
        value = found["value"]
        if target.grades:
            yield (
                f"{label}: the grade was exactly right for {value['exact']:.0%}, and quadratic "
                f"kappa was {value['kappa']:.2f} (95% CI {found['low']['kappa']:.2f} to "
                f"{found['high']['kappa']:.2f}), where 0 is chance and 1 is perfect."
            )
        elif target.binary and pd.isna(value["auc"]):
            yield f"{label}: the test patients are all of one class, so accuracy cannot be judged."
        elif target.binary:
            at = "thresholds with a mean" if study.folds > 1 else "a threshold"
            yield (
                f"{label}: AUC {value['auc']:.3f} (95% CI {found['low']['auc']:.3f} to "
                f"{found['high']['auc']:.3f}), where 0.5 is chance and 1 is "
                f"perfect. At {at} of {value['threshold']:.1%}, the model found "
                f"{value['sensitivity']:.0%} of cases and cleared "
                f"{value['specificity']:.0%} of the rest."
                + (
                    ""
                    if found["low"]["auc"] > 0.5
                    else " That is not detectably better than chance."
                )
            )
        else:
            text = (
                f"{label}: predictions were off by {value['mae']:.2f}{unit} on average (95% CI "
                f"{found['low']['mae']:.2f} to {found['high']['mae']:.2f})"
            )
            if ("mean", target.name) in table.index and study.main != "mean":
                text += (
                    f", against {table['value']['mean', target.name, 'mae']:.2f}{unit} for "
                    "predicting the mean"
                )
            text += f". The 90% intervals held {value['coverage']:.0%} of the measured values."
            if not found["low"]["r2"] > 0:
                text += " That is not detectably better than the mean."
            if (
                limits := study.cohort.censored(target.name)[study.cases["_row"].unique()]
                .astype(bool)
                .sum()
            ):
                text += f" Labels that are only a limit are left out of these figures: {limits}."
            yield text
    for other in study.methods:
        if other not in (study.main, "mean") and len(comparisons):
            yield _verdict(study.main, other, comparisons, layout)


def _verdict(main: str, other: str, comparisons: pd.DataFrame, layout: Layout) -> str:
    pair = comparisons[
        comparisons["method"].isin([main, other]) & comparisons["reference"].isin([main, other])
    ]
    if not pair[["low", "high"]].any(axis=None):
        return (
            f"There was no detectable difference between the methods {main} and {other}: with "
            "these settings and data they gave the same predictions."
        )
    found: dict[str, list[str]] = {"better": [], "worse": []}
    for test in pair[pair["p_holm"] < _SIGNIFICANCE].itertuples():
        gain = test.difference * COMPARED[test.metric] * (1 if test.method == main else -1)
        name = "the joint likelihood" if test.target == JOINT else layout.label(test.target)
        found["better" if gain > 0 else "worse"].append(name)
    parts = [f"{way} for {', '.join(names)}" for way, names in found.items() if names]
    if not parts:
        return f"There was no detectable difference between the methods {main} and {other}."
    rest = (
        "; otherwise there was no detectable difference"
        if sum(map(len, found.values())) < len(pair)
        else ""
    )
    return f"Method {main} was {' and '.join(parts)} than {other}{rest}."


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
