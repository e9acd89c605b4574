"""A report's files: the page, each figure as SVG and PNG, and each table as CSV."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from typing import Any

import pandas as pd

from binocula.evaluation.mistakes import SHOWN
from binocula.evaluation.results import Mistake
from binocula.evaluation.study_results import StudyResults
from binocula.model.storage import REPORT
from binocula.report.checklist import checklist
from binocula.report.counts import in_words
from binocula.report.figures import Figures
from binocula.report.flow import Flow
from binocula.report.pages import render
from binocula.report.patients import Patients, notes_on_data
from binocula.report.scores import Scores
from binocula.report.tables import result_tables


class Document(Mapping[str, Any]):
    """By file name, bytes for a PNG and otherwise text. Nothing is drawn until it is asked for."""

    def __init__(
        self,
        scores: Scores,
        folds: pd.DataFrame,
        comparisons: pd.DataFrame,
        findings: list[str],
        novelty: str,
    ) -> None:
        self._scores, self._folds, self._comparisons = scores, folds, comparisons
        self._findings, self._novelty = findings, novelty

    def __getitem__(self, name: str) -> Any:
        return self._makers[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copied or pickled model takes the files along, and not the patients behind them."""
        return dict, (dict(self),)

    @cached_property
    def _makers(self) -> dict[str, Callable[[], str | bytes]]:
        """The page comes last, since it marks a study's folder as finished."""
        study = self._scores.study
        flow = Flow(study)
        plots, inclusion = list(Figures(self._scores, self._folds)), []
        if not study.design.compared:
            plots.insert(0, flow.plot())
            inclusion = [Patients(study).table(), flow.table(), *notes_on_data(study)]
        results = result_tables(self._scores, self._comparisons)
        tables = [*inclusion, *results]
        tables.append(checklist(study, tables, plots))

        def page() -> str:
            return render(
                REPORT,
                title=study.title,
                simulated=study.cohort.simulated,
                main=study.main,
                tested=in_words(study.cohort, flow.predicted),
                findings=self._findings,
                novelty=self._novelty,
                tables=tables,
                included=len(inclusion),
                plots=plots,
                mistakes=list(_worst(study)),
                methods=study.methods_text,
            )

        makers: dict[str, Callable[[], str | bytes]] = {}
        for place, table in enumerate(tables, 1):
            makers[f"tables/{place:02}-{table.kind}.csv"] = table.csv
        for plot in plots:
            makers[f"figures/{plot.name}.svg"] = plot.svg
            makers[f"figures/{plot.name}.png"] = plot.png
        return {name: cache(make) for name, make in (makers | {REPORT: page}).items()}


def _worst(study: StudyResults) -> Iterator[Mistake]:
    mistakes = [mistake for result in study.results for mistake in result.mistakes]
    for name in study.cohort.layout.names:
        yield from sorted((m for m in mistakes if m.target == name), key=lambda m: -m.size)[:SHOWN]
