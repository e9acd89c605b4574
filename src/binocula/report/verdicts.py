"""The tests between methods, in words. Only an adjusted p under 0.05 reads as a win."""

from collections.abc import Iterator

import pandas as pd

from binocula.evaluation.intervals import ALPHA
from binocula.evaluation.scores import BASELINE
from binocula.evaluation.statistics import COMPARED, JOINT, MEASURES
from binocula.evaluation.study_results import StudyResults
from binocula.outcomes import Target
from binocula.phrases import listed
from binocula.report.numbers import number, p_value, quantity

_NAMES = {
    "mae": "mean absolute error",
    "rmse": "root mean squared error",
    "auc": "AUC",
    "kappa": "kappa",
    "log_likelihood": "log-likelihood",
}


def against_baseline(
    study: StudyResults, comparisons: pd.DataFrame, target: Target, baseline: float
) -> str:
    """Of the measure that the opening quotes, which the mean scored `baseline` on."""
    metric = MEASURES[target.kind][0]
    tests = _tests(comparisons, study.main, BASELINE)
    tests = tests[(tests["target"] == target.name) & (tests["metric"] == metric)]
    if not len(tests):
        return "The patients are too few to judge that against predicting the mean."
    test, unit = tests.iloc[0], target.unit * (metric == "mae")
    rival = f"predicting the mean ({quantity(baseline, unit)})"
    p = f"adjusted p {p_value(test['p_holm'])}"
    if test["p_holm"] < ALPHA:
        size = quantity(abs(test["difference"]), unit)
        return f"That is {test['way']} than {rival}, by {size}{_over(test)} ({p})."
    size = quantity(test["difference"], unit)
    return (
        f"That is not detectably better than {rival}: the difference was {size}{_over(test)} ({p})."
    )


def between_methods(study: StudyResults, comparisons: pd.DataFrame) -> Iterator[str]:
    for other in (name for name in study.methods if name not in (study.main, BASELINE)):
        tests, both = _tests(comparisons, study.main, other), f"methods {study.main} and {other}"
        clear = tests[tests["p_holm"] < ALPHA]
        if not len(tests):
            yield f"The patients are too few to judge between the {both}."
        elif not len(clear):
            same = ": with these settings and data they gave the same predictions"
            same *= _predict_alike(study, other)
            yield f"There was no detectable difference between the {both}{same}."
        else:
            ways = [
                f"{way} than {other} in {listed([_size(study, t) for _, t in part.iterrows()])}"
                for way, part in clear.groupby("way")
            ]
            rest = "; otherwise there was no detectable difference" * (len(clear) < len(tests))
            yield f"Method {study.main} was {', and '.join(ways)}{rest}."


def more_patients(study: StudyResults) -> Iterator[str]:
    """By the last doubling of the learning curve, or by its smallest share if that is larger."""
    if (curve := study.learning_curve) is None:
        return
    earlier = curve[curve["share"] == curve["share"][curve["share"] >= 0.5].min()]
    step = f"from {earlier['patients'].max():,.0f} to {curve['patients'].max():,.0f} patients"
    improved = earlier["gain"] * earlier["metric"].map(COMPARED) > 0
    clear = earlier[improved & (earlier["p_holm"] < ALPHA)].rename(columns={"gain": "difference"})
    if len(clear):
        gains = listed([_size(study, test) for _, test in clear.iterrows()])
        yield f"More patients would probably help: going {step} improved {gains}."
    else:
        yield (
            f"Going {step} brought no detectable gain. That does not show that more patients "
            "would not help: see the learning curve."
        )


def _tests(comparisons: pd.DataFrame, main: str, other: str) -> pd.DataFrame:
    """Those that have a p, as `main` minus `other`, with the `way` that each one points."""
    pair = comparisons[["method", "reference"]].isin([main, other]).all(axis=1)
    tests = comparisons[pair].dropna(subset="p_holm")
    difference = tests["difference"].where(tests["method"] == main, -tests["difference"])
    improved = difference * tests["metric"].map(COMPARED) > 0
    return tests.assign(difference=difference, way=improved.map({True: "better", False: "worse"}))


def _over(test: pd.Series) -> str:
    return " on average over the folds" * (test["over"] == "folds")


def _size(study: StudyResults, test: pd.Series) -> str:
    layout, size, name = study.cohort.layout, abs(test["difference"]), _NAMES[test["metric"]]
    if test["target"] == JOINT:
        return f"the {name} of an exam (by {number(size)}{_over(test)})"
    unit = layout.target(test["target"]).unit if test["metric"] in MEASURES["continuous"] else ""
    return f"the {name} for {layout.label(test['target'])} (by {quantity(size, unit)}{_over(test)})"


def _predict_alike(study: StudyResults, other: str) -> bool:
    first, second = (
        [result.columns for result in study.results if result.method == method]
        for method in (study.main, other)
    )
    return first == second
