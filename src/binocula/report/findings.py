"""The result, in words."""

from collections.abc import Iterator

import pandas as pd

from binocula.evaluation.statistics import COMPARED, EVERYONE, JOINT
from binocula.evaluation.study_results import StudyResults
from binocula.outcomes import Layout, Target

_SIGNIFICANCE = 0.05
_LIKE_CHANCE = " That is not detectably better than chance."


def findings_of(
    study: StudyResults, metrics: pd.DataFrame, comparisons: pd.DataFrame
) -> Iterator[str]:
    table = (
        metrics[metrics["group"] == EVERYONE].set_index(["method", "target", "metric"]).sort_index()
    )
    layout = study.cohort.layout
    for target in layout.reported:
        text = "no test patient has this label."
        if (study.main, target.name) in table.index:
            say = {"binary": _of_risks, "ordinal": _of_grades, "continuous": _of_numbers}
            text = say[target.kind](study, table.xs(target.name, level="target"), target)
        yield f"{layout.label(target.name)}: {text}{_left_out(study, target)}"
    for other in study.methods:
        if other not in (study.main, "mean") and len(comparisons):
            yield _verdict(study.main, other, comparisons, layout)


def _of_grades(study: StudyResults, metrics: pd.DataFrame, _: Target) -> str:
    kappa, exact = metrics.loc[study.main, "kappa"], metrics["value"][study.main, "exact"]
    return (
        f"the grade was exactly right for {exact:.0%}, and quadratic kappa was "
        f"{kappa['value']:z.2f} (95% CI {kappa['low']:z.2f} to {kappa['high']:z.2f}), where 0 is "
        "chance and 1 is perfect."
    ) + _LIKE_CHANCE * (not kappa["low"] > 0)


def _of_risks(study: StudyResults, metrics: pd.DataFrame, _: Target) -> str:
    auc, value = metrics.loc[study.main, "auc"], metrics["value"][study.main]
    if pd.isna(auc["value"]):
        return "the test patients are all of one class, so accuracy cannot be judged."
    at = "thresholds with a mean" if study.folds > 1 else "a threshold"
    return (
        f"AUC {auc['value']:.3f} (95% CI {auc['low']:.3f} to {auc['high']:.3f}), where 0.5 is "
        f"chance and 1 is perfect.{_LIKE_CHANCE * (not auc['low'] > 0.5)} At {at} of "
        f"{value['threshold']:.1%}, the model found {value['sensitivity']:.0%} of cases and "
        f"cleared {value['specificity']:.0%} of the rest."
    )


def _of_numbers(study: StudyResults, metrics: pd.DataFrame, target: Target) -> str:
    mae, value, unit = metrics.loc[study.main, "mae"], metrics["value"], f" {target.unit}".rstrip()
    text = (
        f"predictions were off by {mae['value']:.2f}{unit} on average (95% CI {mae['low']:.2f} to "
        f"{mae['high']:.2f})"
    )
    if "mean" in metrics.index and study.main != "mean":
        text += f", against {value['mean', 'mae']:.2f}{unit} for predicting the mean"
    if not metrics["low"][study.main, "r2"] > 0:
        text += ". That is not detectably better than the mean"
    held = value[study.main, "coverage"]
    return f"{text}. The 90% intervals held {held:.0%} of the measured values."


def _left_out(study: StudyResults, target: Target) -> str:
    """A limit has no error to measure, and does not settle an event that lies beyond it."""
    sources = {event.name: event.target for event in study.cohort.layout.derived}
    limits = study.cohort.censored(sources.get(target.name, target.name)) != 0
    if target.name in sources:
        limits &= pd.isna(study.cohort.label(target.name))
    count = limits[study.cases["_row"].unique()].sum()
    return f" Labels that are only a limit are left out of these figures: {count}." * bool(count)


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
