"""The report's tables, as text."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from binocula.evaluation.grades import AUC_FROM
from binocula.evaluation.statistics import EVERYONE, JOINT
from binocula.evaluation.study_results import StudyResults
from binocula.evaluation.subgroups import MIN_PATIENTS
from binocula.outcomes import Target

NAMES = {
    "kappa": "Quadratic kappa",
    "exact": "Exactly the right grade",
    "log_score": "Log-score (higher is better)",
    "mae": "Mean absolute error",
    "rmse": "Root mean squared error",
    "r2": "R² (share of variation explained)",
    "bias": "Bias (predicted − measured)",
    "agreement_low": "Lower limit of agreement",
    "agreement_high": "Upper limit of agreement",
    "within_0.5": "Within ±0.5",
    "within_1": "Within ±1",
    "coverage": "Coverage of the 90% interval",
    "width": "Width of the 90% interval",
    "auc": "AUC",
    "accuracy": "Accuracy at a risk of 0.5",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope (ideal 1)",
    "calibration_intercept": "Calibration intercept (ideal 0)",
    "threshold": "Threshold, chosen without the test patients",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "log_likelihood": "Log-likelihood of an exam (higher is better)",
}
_SHARES = (
    "exact",
    "within_0.5",
    "within_1",
    "coverage",
    "accuracy",
    "sensitivity",
    "specificity",
    "ppv",
    "npv",
)


@dataclass(frozen=True)
class TextTable:
    """A cell is a value, and optionally an interval after a tab."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


def number(value: float, metric: str = "") -> str:
    if not math.isfinite(value):
        return "–"
    if metric in _SHARES:
        return f"{value:.1%}"
    decimals = sum(abs(value) < limit for limit in (10, 100, 1000))
    return f"{value:z.{decimals}f}"


def inclusion(study: StudyResults) -> list[TextTable]:
    cohort, used = study.cohort, study.used
    patients, tested = cohort.rows["patient"].to_numpy(), study.cases["_row"].unique()
    left_out = np.setdiff1d(np.flatnonzero(cohort.has_image), used)
    stages = {
        "In the sheets": np.arange(len(patients)),
        "Left out: no image": np.flatnonzero(~cohort.has_image),
        "Left out: no label, image refused, or known to the model": left_out,
        "Included": used,
        "Refused when held out, and not in the figures": study.refused["_row"].unique().astype(int),
        "Tested": tested,
    }
    flow = [
        [name, f"{len(rows):,}", f"{len(set(patients[rows])):,}"] for name, rows in stages.items()
    ]
    labels = []
    for target in cohort.layout.reported:
        values = pd.Series(cohort.label(target.name)[used]).dropna()
        limits = np.count_nonzero(cohort.censored(target.name)[used])
        labels.append(
            [
                cohort.layout.label(target.name),
                f"{len(values):,}",
                f"{len(used) - len(values):,}",
                _described(values, target) + f", with {limits} taken at their limit" * bool(limits),
            ]
        )
    unit = "Eyes" if cohort.layout.eyes else "Images"
    tables = [
        TextTable("Patients", ["", unit, "Patients concerned"], flow),
        TextTable(
            f"Labels of the included {unit.lower()}", ["", "Labelled", "Missing", "Values"], labels
        ),
    ]
    # An invalid cell is listed by its place alone, which names nobody.
    places = [p.where for p in study.problems if p.kind == "invalid label"]
    if counts := Counter(problem.kind for problem in study.problems):
        note = f"Invalid labels, taken as missing: {'; '.join(places)}." if places else ""
        rows = [[kind.capitalize(), f"{count:,}"] for kind, count in counts.items()]
        tables.append(TextTable("Notes on the data", ["", "Count"], rows, note))
    return tables


def accuracy(study: StudyResults, metrics: pd.DataFrame) -> Iterator[TextTable]:
    overall = metrics[metrics["group"] == EVERYONE]
    units = {target.name: target.unit for target in study.cohort.layout.reported}
    for name, part in overall.groupby("target", sort=False):
        graded = [metric for metric in part["metric"] if metric.startswith(AUC_FROM)]
        cuts = {metric: f"AUC, grade {metric.removeprefix(AUC_FROM)} or above" for metric in graded}
        rows = [
            [f"{text} {units[name]}" if metric.startswith("within") else text, *_cells(found)]
            for metric, text in (NAMES | cuts).items()
            if len(found := part[part["metric"] == metric])
        ]
        title = "All outcomes together" if name == JOINT else study.cohort.layout.label(name)
        title += f" ({units[name]})" if units.get(name) else ""
        note = f"{part['cases'].iloc[0]:,} cases of {part['patients'].iloc[0]:,} patients."
        yield TextTable(title, ["", *study.methods], rows, note)


def confusion(study: StudyResults) -> Iterator[TextTable]:
    """Of the first repeat, so that each case appears once."""
    cases = study.cases[(study.cases["method"] == study.main) & (study.cases["repeat"] == 1)]
    for target in (target for target in study.cohort.layout.targets if target.grades):
        truth, median, names = cases[f"{target.name}_truth"], cases[target.name], target.grades
        rows = [
            [f"Measured {a:g}", *(f"{((truth == a) & (median == b)).sum():,}" for b in names)]
            for a in names
        ]
        header = ["", *(f"Predicted {grade:g}" for grade in names)]
        yield TextTable(f"{target.name}: measured and predicted grades", header, rows)


def by_eye(study: StudyResults, metrics: pd.DataFrame) -> Iterator[TextTable]:
    """OUCopula's table: MSE by eye and label, with the sums of each row and column."""
    found = metrics[metrics["group"].str.startswith("eye=") & (metrics["metric"] == "mse")]
    for method, part in found[found["method"] != "mean"].groupby("method", sort=False):
        table = part.pivot(index="group", columns="target", values="value")[part["target"].unique()]
        if len(table) < 2 or table.isna().any(axis=None):  # too few patients have one of the eyes
            continue
        table.loc["Both eyes (sum)"] = table.sum()
        cells = zip(table.index, np.c_[table, table.sum(axis=1)], strict=True)
        rows = [[name.removeprefix("eye="), *map(number, values)] for name, values in cells]
        yield TextTable(
            f"Mean squared error by eye: {method}",
            ["", *map(study.cohort.layout.label, table), "Sum"],
            rows,
        )


def by_subgroup(study: StudyResults, metrics: pd.DataFrame) -> Iterator[TextTable]:
    for name in study.groups:
        part = metrics[
            metrics["group"].str.startswith(f"{name}=") & (metrics["method"] == study.main)
        ]
        targets, rows = study.cohort.layout.reported, []
        for group, found in part.groupby("group", sort=False):
            cells = [
                found[(found["target"] == t.name) & (found["metric"] == headline(t))]
                for t in targets
            ]
            values = [next(iter(_cells(cell)), "–") for cell in cells]
            rows.append([group.removeprefix(f"{name}="), f"{found['patients'].max():,}", *values])
        header = [f"{study.cohort.layout.label(t.name)}: {headline(t).upper()}" for t in targets]
        note = f"Groups with fewer than {MIN_PATIENTS} tested patients are not shown."
        yield TextTable(f"By {name}: {study.main}", ["", "Patients", *header], rows, note)


def differences(study: StudyResults, comparisons: pd.DataFrame) -> Iterator[TextTable]:
    rows = [
        [
            f"{test.method} − {test.reference}",
            "Log-likelihood"
            if test.target == JOINT
            else f"{study.cohort.layout.label(test.target)}: {test.metric.upper()}",
            f"{number(test.difference)}\t{number(test.low)} to {number(test.high)}",
            "< 0.001" if test.p_holm < 0.001 else f"{test.p_holm:.3f}",
        ]
        for test in comparisons.sort_values(["reference", "method"], kind="stable").itertuples()
    ]
    if rows:
        note = (
            "Corrected resampled t-test over folds. p is Holm-adjusted over each pair's measures."
        )
        yield TextTable(
            "Differences between methods", ["Methods", "Measure", "Difference", "p"], rows, note
        )


def _described(values: pd.Series, target: Target) -> str:
    if target.grades:
        return ", ".join(f"grade {grade:g}: {(values == grade).sum():,}" for grade in target.grades)
    if target.binary:
        return f"{values.sum():,.0f} positive ({values.mean():.1%})"
    return f"mean {number(values.mean())}, SD {number(values.std())} {target.unit}".rstrip()


def headline(target: Target) -> str:
    return {"binary": "auc", "ordinal": "kappa", "continuous": "mae"}[target.kind]


def _cells(found: pd.DataFrame) -> list[str]:
    return [
        number(row.value, row.metric)
        + (
            f"\t{number(row.low, row.metric)} to {number(row.high, row.metric)}"
            if row.low < row.high
            else ""
        )
        for row in found.itertuples()
    ]
