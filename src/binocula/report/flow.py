"""What became of each record, from the files to the predictions, in numbers that add up."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from binocula.evaluation.study_results import StudyResults
from binocula.phrases import counted
from binocula.reading.selection import shareable
from binocula.report.counts import in_words
from binocula.report.flow_diagram import DEVELOPMENT, Stage, diagram
from binocula.report.plotting import Plot
from binocula.report.text_tables import Row, TextTable


class Flow:
    """A record is a row of the cohort: one image, or an eye's labels that have none.

    Repeats may refuse different images; this follows the main method's first repeat.
    """

    def __init__(self, study: StudyResults) -> None:
        self.study, self.cohort = study, study.cohort
        self.results = [r for r in study.results if r.method == study.main and r.repeat == 1]
        self.predicted = {row for r in self.results for row in (*r.rows, *r.repeats)}
        self.refusals = {row: why for r in self.results for row, why in r.refusals.items()}
        self.noted = {(problem.kind, problem.where) for problem in study.problems}
        self.stages = list(self._stages())

    def table(self) -> TextTable:
        rows: list[Row] = []
        for stage in self.stages:
            rows.append([stage.name, f"{stage.records:,}", "; ".join(stage.details)])
            rows += [[reason, f"−{count:,}", ""] for reason, count in stage.lost.items()]
        return TextTable("flow", "Flow of records", ["Stage", "Records", "Of which"], rows)

    def plot(self) -> Plot:
        caption = (
            "A record is one image, or an eye's labels where there is no image. An exam is a "
            "patient's images of one visit. The records at each stage, less those beside the "
            "arrow, are those at the next."
        )
        if any(result.repeat > 1 for result in self.study.results):
            caption += " Folds and refusals are those of the first repeat."
        return Plot("flow", "Flow diagram", caption, diagram(self.stages))

    def _stages(self) -> Iterator[Stage]:
        cohort, design = self.cohort, self.study.design
        everyone, used = set(range(len(cohort.rows))), set(self.study.used.tolist())
        if design.compared:  # each study's own report has the stages before
            yield self._stage("Predicted in every study", used, used, self._folds())
            return
        if cohort.exclusions:
            yield self._before_exclusions()
        yield self._stage("Eligible" if cohort.exclusions else "In the files", everyone, used)
        tested = used
        if design.kind in ("holdout", "test"):
            parts = [set(rows.tolist()) for rows in design.parts.values()]
            tested = set().union(*(rows for rows in parts if rows & self.predicted))
            rest = used - tested
            lost = {DEVELOPMENT: len(rest)}
            yield Stage(
                "Included", len(used), [in_words(cohort, used)], lost, [in_words(cohort, rest)]
            )
        name = "Included" if tested is used else "Test"
        yield self._stage(name, tested, self.predicted, self._folds())
        if tested != self.predicted:
            yield Stage("Predicted", len(self.predicted), [in_words(cohort, self.predicted)])

    def _before_exclusions(self) -> Stage:
        cohort, lost = self.cohort, defaultdict[str, int](int)
        for exclusion in cohort.exclusions:
            lost[f"Excluded: {shareable(cohort, exclusion.reason)}"] += exclusion.rows
        gone = sum(exclusion.patients for exclusion in cohort.exclusions)
        images = sum(exclusion.images for exclusion in cohort.exclusions) + cohort.has_image.sum()
        patients = gone + cohort.rows["patient"].nunique()
        details = [f"{counted(patients, 'patient')}, {counted(int(images), 'image')}"]
        return Stage(
            "In the files", len(cohort.rows) + sum(lost.values()), details, lost, _gone(gone)
        )

    def _stage(
        self, name: str, rows: set[int], kept: set[int], folds: Mapping[str, list[int]] = {}
    ) -> Stage:
        patients, lost = self.cohort.rows["patient"].to_numpy(), defaultdict[str, int](int)
        for reason in self._reasons(sorted(rows - kept)):
            lost[reason] += 1
        gone = len(set(patients[list(rows)]) - set(patients[list(kept)]))
        details = [in_words(self.cohort, rows)] + [
            f"{fold}: {counted(len(own), 'record')}, {counted(len(set(patients[own])), 'patient')}"
            for fold, own in folds.items()
        ]
        return Stage(name, len(rows), details, lost, _gone(gone))

    def _folds(self) -> dict[str, list[int]]:
        design, used = self.study.design, set(self.study.used.tolist())
        if design.kind == "split" and design.parts:
            return {name: rows.tolist() for name, rows in design.parts.items()}
        if design.kind in ("folds", "split"):
            return {
                f"Fold {r.fold}": [row for row in (*r.rows, *r.repeats, *r.refusals) if row in used]
                for r in self.results
            }
        return {}

    def _reasons(self, rows: list[int]) -> Iterator[str]:
        cohort = self.cohort
        labels = np.column_stack([cohort.label(name) for name in cohort.layout.names])
        names, faults = (cohort.rows[column].tolist() for column in ("image", "fault"))
        pictured = cohort.has_image
        for row in rows:
            if faults[row]:  # its text may name a file or a patient
                yield "Its patient, eye or image is in doubt"
            elif not pictured[row]:
                yield "Image unreadable, or another patient's too" if names[row] else "No image"
            elif why := self.refusals.get(row):
                yield f"Refused: {why.partition(':')[0]}"  # a decoder's words may hold a path
            elif ("image of a patient known to the model", cohort.where(row)) in self.noted:
                yield "Patient known to the model"
            elif not np.isfinite(labels[row]).any():
                yield "No label"
            elif self.study.design.kind == "test":
                yield "Another exam of a test patient"
            else:
                yield "Not predicted"


def _gone(patients: int) -> list[str]:
    return [f"({counted(patients, 'patient')} with no record left)"]
