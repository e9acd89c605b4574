"""The report of a study: one HTML file, its figures, and its tables as CSV."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from binocula.errors import printable
from binocula.files import write_csv, write_text
from binocula.model.storage import FIGURE_FILES, REPORT
from binocula.pages import render
from binocula.study import narrative, statistics, tabulation
from binocula.study.figures import Figures
from binocula.study.gallery import SHOWN
from binocula.study.results import Evidence, Mistake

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
        tables = {"metrics": self.metrics, "predictions": self.predictions}
        if self.folds["fold"].max() > 1:
            tables |= {"comparisons": self.comparisons, "metrics_by_fold": self.folds}
        for name, table in tables.items():
            write_csv(table, folder / f"{name}.csv")
        for name, text in self.files.items():
            write_text(folder / name, text)


def make_study(evidence: Evidence, novelty: str = _HELD_OUT) -> Study:
    """`novelty` says what is known of whether the patients were new to the model."""
    metrics, folds = statistics.summarise(evidence), statistics.by_fold(evidence)
    comparisons = statistics.compare(folds, evidence.methods)
    findings = list(narrative.findings(evidence, metrics, comparisons))
    plots = list(Figures(evidence, folds))
    tables = [
        *tabulation.accuracy(evidence, metrics),
        *tabulation.differences(evidence, comparisons),
        *tabulation.by_eye(evidence, metrics),
        *tabulation.by_subgroup(evidence, metrics),
    ]
    page = render(
        "report.html",
        title=evidence.title,
        simulated=evidence.cohort.simulated,
        main=evidence.main,
        tested=evidence.cohort.rows["patient"].iloc[evidence.cases["_row"].unique()].nunique(),
        findings=findings,
        novelty=novelty,
        inclusion=tabulation.inclusion(evidence),
        tables=tables,
        plots=plots,
        mistakes=list(_worst(evidence)),
        methods=f"{evidence.methods_text} {narrative.statistics_text(evidence.cohort.layout)}",
    )
    files = {FIGURE_FILES[plot.name]: plot.svg for plot in plots} | {REPORT: page}
    return Study(findings, metrics, folds, comparisons, evidence.predictions(), files)


def _worst(evidence: Evidence) -> Iterator[Mistake]:
    mistakes = [mistake for result in evidence.results for mistake in result.mistakes]
    for name in evidence.cohort.layout.names:
        yield from sorted((m for m in mistakes if m.target == name), key=lambda m: -m.size)[:SHOWN]
