"""The tables of a study's results."""

from collections.abc import Iterator

import pandas as pd

from binocula.evaluation.bands import MEASURED
from binocula.evaluation.grades import AUC_FROM
from binocula.evaluation.statistics import EVERYONE, JOINT
from binocula.evaluation.subgroups import MIN_PATIENTS
from binocula.evaluation.wording import test_text
from binocula.outcomes import Target
from binocula.phrases import counted
from binocula.report.counts import case_noun
from binocula.report.numbers import number, share
from binocula.report.scores import HEADLINE, NAMES, Scores, estimate, name_of
from binocula.report.text_tables import Cell, Row, TextTable

_BY_GROUP = {
    "continuous": ("mae", "bias", "coverage"),
    "binary": ("auc", "sensitivity", "specificity", "calibration_intercept"),
    "ordinal": ("kappa", "exact"),
}
_SMALL_GROUPS = f"Groups with fewer than {MIN_PATIENTS} tested patients are not shown."


def result_tables(scores: Scores, comparisons: pd.DataFrame) -> list[TextTable]:
    return [
        *_accuracy(scores),
        *_confusion(scores),
        *_differences(scores, comparisons),
        *_by_subgroup(scores),
        *_by_size(scores),
        *_by_eye(scores),
        *_learning_curve(scores),
    ]


def _accuracy(scores: Scores) -> Iterator[TextTable]:
    methods = scores.study.methods
    for target in (*scores.targets, None):
        name = target.name if target else JOINT
        found = scores.of(name)["metric"].tolist()
        cuts = [metric for metric in found if metric.startswith(AUC_FROM)]
        rows: list[Row] = [
            [name_of(metric, target), *(scores.cell(method, name, metric) for method in methods)]
            for metric in (*NAMES, *cuts)
            if metric in found
        ]
        if rows:
            title = scores.titled(target) if target else "All outcomes together"
            note = f"Tested on {_size(scores, target, EVERYONE)}."
            yield TextTable("accuracy", title, ["Measure", *methods], rows, note)


def _size(scores: Scores, target: Target | None, group: str) -> str:
    own = scores.of(target.name if target else JOINT, group).iloc[0]
    noun = case_noun(scores.study.cohort, target)
    text = f"{counted(own['cases'], noun)} of {counted(own['patients'], 'patient')}"
    if target and target.binary:
        patients = counted(int(own["positive_patients"]), "patient")
        text += f"; positive: {counted(int(own['positives']), noun)} of {patients}"
    return text


def _confusion(scores: Scores) -> Iterator[TextTable]:
    """Of the first repeat, so that each case appears once."""
    study = scores.study
    cases = study.cases[(study.cases["method"] == study.main) & (study.cases["repeat"] == 1)]
    for target in (target for target in scores.targets if target.grades):
        truth, median, names = cases[f"{target.name}_truth"], cases[target.name], target.grades
        rows: list[Row] = [
            [f"Measured {a:g}", *(f"{((truth == a) & (median == b)).sum():,}" for b in names)]
            for a in names
        ]
        header = ["Grade", *(f"Predicted {grade:g}" for grade in names)]
        title = f"{target.name}: measured and predicted grades"
        note = f"Counts of {case_noun(study.cohort, target)}s; method {study.main}."
        yield TextTable("grades", title, header, rows, note)


def _differences(scores: Scores, comparisons: pd.DataFrame) -> Iterator[TextTable]:
    if not len(comparisons):
        return
    targets = {target.name: target for target in scores.targets}
    rows: list[Row] = []
    for test in comparisons.sort_values(["reference", "method"], kind="stable").itertuples():
        measure = name_of(test.metric, targets.get(test.target), short=True)
        rows.append(
            [
                f"{test.method} minus {test.reference}",
                measure if test.target == JOINT else f"{scores.label(test.target)}: {measure}",
                estimate(test.difference, test.low, test.high),
                "<0.001" if test.p_holm < 0.001 else _p(test.p_holm),
            ]
        )
    header, note = ["Methods", "Measure", "Difference", "p"], test_text(scores.study)
    yield TextTable("differences", "Differences between methods", header, rows, note)


def _p(value: float) -> str:
    return f"{value:.3f}" if value <= 1 else number(value)  # NaN where nothing could be tested


def _by_subgroup(scores: Scores) -> Iterator[TextTable]:
    for name in scores.study.groups:
        for target in scores.targets:
            title = f"{scores.titled(target)}, by {name}"
            yield from _by_group(scores, target, name, "subgroups", title, name)


def _by_size(scores: Scores) -> Iterator[TextTable]:
    for target in scores.targets if MEASURED not in scores.study.groups else ():
        title = f"{scores.titled(target)}, by the measured value"
        yield from _by_group(scores, target, MEASURED, "sizes", title, "Measured")


def _by_group(
    scores: Scores, target: Target, name: str, kind: str, title: str, corner: str
) -> Iterator[TextTable]:
    groups, main = scores.groups(name, target.name), scores.study.main
    metrics = _BY_GROUP[target.kind]
    rows: list[Row] = []
    for group in (*groups, EVERYONE):
        own = scores.of(target.name, group).iloc[0]
        positives = f"{own['positives']:,.0f} positive" if target.binary else ""
        rows.append(
            [
                "All, pooled" if group == EVERYONE else group.removeprefix(f"{name}="),
                Cell(f"{own['cases']:,}", counted(own["patients"], "patient"), positives),
                *(scores.cell(main, target.name, metric, group) for metric in metrics),
            ]
        )
    noun = f"{case_noun(scores.study.cohort, target).capitalize()}s"
    header = [corner, noun, *(name_of(metric, target, short=True) for metric in metrics)]
    if groups or kind == "subgroups":
        yield TextTable(kind, title, header, rows, f"Method {main}. {_SMALL_GROUPS}")


def _by_eye(scores: Scores) -> Iterator[TextTable]:
    """OUCopula's table: MSE by eye and label, with the sums of each row and column."""
    eyes = scores.groups("eye")
    targets = [t for t in scores.targets if t.kind == "continuous" and t.per_view]
    units = [f"{target.unit}²" * bool(target.unit) for target in targets]
    mixed = len(targets) > 1 and (len(set(units)) > 1 or not units[0])
    rows: list[Row] = []
    for method in (method for method in scores.study.methods if method != "mean"):
        errors = {
            eye.removeprefix("eye="): [scores.value(method, t.name, "mse", eye) for t in targets]
            for eye in eyes
        }
        table = pd.DataFrame(errors).T
        if len(eyes) < 2 or table.empty or table.isna().any(axis=None):  # too few have both eyes
            continue
        table.loc["sum of both eyes"] = table.sum()
        if len(targets) > 1:
            table["sum"] = table.sum(axis=1)
        rows += [[f"{method}: {eye}", *map(number, values)] for eye, values in table.iterrows()]
    if rows:
        header = [
            scores.label(target.name) + f", {unit}" * bool(unit)
            for target, unit in zip(targets, units, strict=True)
        ]
        header += ["Sum, of mixed units" if mixed else "Sum"] * (len(targets) > 1)
        note = (
            "The last column adds squares of unlike units, as the OUCopula paper does. It serves "
            "only to compare methods on the same outcomes."
        ) * mixed
        yield TextTable(
            "eyes", "Mean squared error by eye", ["Method and eye", *header], rows, note
        )


def _learning_curve(scores: Scores) -> Iterator[TextTable]:
    if (curve := scores.study.learning_curve) is None:
        return
    targets = [target for target in scores.targets if target.name in set(curve["target"])]
    rows: list[Row] = []
    for part, points in curve.groupby("share"):
        cells = {p.target: estimate(p.value, p.low, p.high, p.metric) for p in points.itertuples()}
        shown = (cells.get(target.name, "–") for target in targets)
        rows.append([share(part), f"{points['patients'].mean():,.0f}", *shown])
    header = [f"{scores.label(t.name)}: {name_of(HEADLINE[t.kind], t, True)}" for t in targets]
    note = f"Method {scores.study.main}. The number of patients is the mean over the folds."
    header = ["Share of the learning patients", "Patients learnt from", *header]
    yield TextTable("learning-curve", "Accuracy by the number of patients", header, rows, note)
