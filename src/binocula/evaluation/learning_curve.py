"""Accuracy on the same test patients, after learning from fewer patients."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from binocula.errors import BinoculaError
from binocula.evaluation import statistics
from binocula.evaluation.common_cases import on_common_exams
from binocula.evaluation.results import Result
from binocula.evaluation.splits import Split
from binocula.evaluation.study_results import StudyResults
from binocula.learners.training_set import TrainingSet
from binocula.quality.checks import MIN_PATIENTS, label_problems

_QUARTERS = 4


def smaller_splits(data: TrainingSet, splits: Sequence[Split]) -> list[Split]:
    """The first repeat, on nested quarters of its learning patients, while they are enough."""
    first = [split for split in splits if split.repeat == 1]
    quarters = [data.folds(split.learn, _QUARTERS, split.seed) for split in first]
    found = []
    for count in range(1, _QUARTERS):
        smaller = [
            replace(split, learn=split.learn[quarter < count], share=100 * count // _QUARTERS)
            for split, quarter in zip(first, quarters, strict=True)
        ]
        if not any(any(label_problems(data.cohort, data.rows(s.learn))) for s in smaller):
            found += smaller
    if not found:
        raise BinoculaError(
            "--learning-curve needs more patients: with a quarter of them left out, a fold has "
            f"fewer than {MIN_PATIENTS} with a label, or too few of a class."
        )
    return found


def learning_curve(
    study: StudyResults, data: TrainingSet, splits: Sequence[Split], smaller: Sequence[Result]
) -> pd.DataFrame:
    """A row for each share and target. `gain` is the full fit's measure minus this share's."""
    whole = [r for r in study.results if r.method == study.main and r.repeat == 1]
    named = [r.model_copy(update={"method": str(r.share)}) for r in (*smaller, *whole)]
    curve = replace(study, results=on_common_exams(named), main="100", groups={})
    measures = [
        (target.name, statistics.MEASURES[target.kind][0]) for target in data.layout.reported
    ]
    metrics = statistics.summarise(curve)
    metrics = metrics[metrics["group"] == statistics.EVERYONE]
    metrics = metrics[pd.MultiIndex.from_frame(metrics[["target", "metric"]]).isin(measures)]
    tests = statistics.compare(curve, statistics.by_fold(curve))
    gains = tests[tests["method"] == "100"].drop(columns="method")
    gains = gains.rename(
        columns={
            "reference": "method",
            "difference": "gain",
            "low": "gain_low",
            "high": "gain_high",
        }
    )
    table = metrics.drop(columns="patients").merge(gains, "left", ["method", "target", "metric"])
    sizes = pd.DataFrame(
        [(s.share, len(set(data.patients[s.learn]))) for s in splits if s.repeat == 1],
        columns=["share", "patients"],
    )
    percent = table["method"].astype(int)
    table["share"] = percent / 100
    table["patients"] = percent.map(sizes.groupby("share")["patients"].mean().round())
    ends = ["value", "low", "high", "gain", "gain_low", "gain_high", "p_holm", "over"]
    return table[["share", "patients", "target", "metric", *ends]]
