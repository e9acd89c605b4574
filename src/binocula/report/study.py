"""The outcome of a study: its findings, its metrics and its report."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from binocula.errors import printable
from binocula.evaluation import statistics
from binocula.evaluation.study_results import StudyResults
from binocula.files import csv_text, write_bytes
from binocula.model.storage import REPORT_FILES, Report, as_bytes
from binocula.report.document import Document
from binocula.report.findings import findings_of
from binocula.report.scores import Scores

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
        files: the report, its figures and its tables, by file name; a PNG is bytes.
    """

    findings: list[str]
    metrics: pd.DataFrame
    folds: pd.DataFrame
    comparisons: pd.DataFrame
    predictions: pd.DataFrame
    files: Report

    def __repr__(self) -> str:
        return printable("\n".join(self.findings))

    def write(self, folder: Path) -> None:
        """Also removes the tables and figures of an earlier report that this one lacks."""
        frames = {"metrics": self.metrics, "predictions": self.predictions}
        if len(self.comparisons):
            frames["comparisons"] = self.comparisons
        if self.folds["fold"].max() > 1:
            frames["metrics_by_fold"] = self.folds
        files = {f"{name}.csv": csv_text(table) for name, table in frames.items()} | {**self.files}
        for old in [file for pattern in REPORT_FILES for file in folder.glob(pattern)]:
            if old.relative_to(folder).as_posix() not in files:
                old.unlink()
        for name, contents in files.items():
            write_bytes(folder / name, as_bytes(contents))


def make_study(study: StudyResults, novelty: str = _HELD_OUT) -> Study:
    """`novelty` says what is known of whether the patients were new to the model."""
    metrics, folds = statistics.summarise(study), statistics.by_fold(study)
    comparisons = statistics.compare(study, folds)
    findings = list(findings_of(study, metrics, comparisons))
    # Copies, since the user may change a table before the report is drawn.
    files = Document(
        Scores(study, metrics.copy()), folds.copy(), comparisons.copy(), [*findings], novelty
    )
    return Study(findings, metrics, folds, comparisons, study.predictions(), files)
