"""The report of a study: one HTML file, its figures, and its tables as CSV."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from binocula.errors import printable
from binocula.evaluation import statistics
from binocula.evaluation.mistakes import SHOWN
from binocula.evaluation.results import Mistake
from binocula.evaluation.study_results import StudyResults
from binocula.files import write_csv, write_text
from binocula.model.storage import FIGURE_FILES, REPORT
from binocula.report import tables
from binocula.report.figures import Figures
from binocula.report.findings import findings_of
from binocula.report.methods import statistics_text
from binocula.report.pages import render

_HELD_OUT = "Each patient was predicted by a model that had not learnt from them."


@dataclass(frozen=True, repr=False)
class Study:
    """The outcome of `cross_validate` or `validate`.

    Attributes:
        findings: the result in plain words.
        metrics: each metric with its 95% interval, by method, target and group.
        folds: each metric in each fold.
        comparisons: tests between methods.
        predictions: the held-out predictions.
        files: the report and its figures, by file name.
    """

    findings: list[str]
    metrics: pd.DataFrame
    folds: pd.DataFrame
    comparisons: pd.DataFrame
    predictions: pd.DataFrame
    files: dict[str, str]

    def __repr__(self) -> str:
        return printable("\n".join(self.findings))

    def write(self, folder: Path) -> None:
        frames = {"metrics": self.metrics, "predictions": self.predictions}
        if self.folds["fold"].max() > 1:
            frames |= {"comparisons": self.comparisons, "metrics_by_fold": self.folds}
        for name, table in frames.items():
            write_csv(table, folder / f"{name}.csv")
        for name, contents in self.files.items():
            write_text(folder / name, contents)


def make_study(study: StudyResults, novelty: str = _HELD_OUT) -> Study:
    """`novelty` says what is known of whether the patients were new to the model."""
    metrics, folds = statistics.summarise(study), statistics.by_fold(study)
    comparisons = statistics.compare(folds, study.methods)
    findings = list(findings_of(study, metrics, comparisons))
    plots = list(Figures(study, folds))
    shown = [
        *tables.accuracy(study, metrics),
        *tables.confusion(study),
        *tables.differences(study, comparisons),
        *tables.by_eye(study, metrics),
        *tables.by_subgroup(study, metrics),
    ]
    page = render(
        "report.html",
        title=study.title,
        simulated=study.cohort.simulated,
        main=study.main,
        tested=study.cohort.rows["patient"].iloc[study.cases["_row"].unique()].nunique(),
        findings=findings,
        novelty=novelty,
        inclusion=tables.inclusion(study),
        tables=shown,
        plots=plots,
        mistakes=list(_worst(study)),
        methods=f"{study.methods_text} {statistics_text(study.cohort.layout)}",
    )
    files = {FIGURE_FILES[plot.name]: plot.svg for plot in plots} | {REPORT: page}
    return Study(findings, metrics, folds, comparisons, study.predictions(), files)


def _worst(study: StudyResults) -> Iterator[Mistake]:
    mistakes = [mistake for result in study.results for mistake in result.mistakes]
    for name in study.cohort.layout.names:
        yield from sorted((m for m in mistakes if m.target == name), key=lambda m: -m.size)[:SHOWN]
