"""The report of a study that leaves out each site in turn."""

from dataclasses import replace

import numpy as np

from binocula.evaluation import statistics
from binocula.report.checklist import checklist
from binocula.report.figures import Figures
from binocula.report.patients import Patients
from binocula.report.scores import Scores
from binocula.report.text_tables import TextTable


def test_each_column_of_table_one_is_that_of_its_own_rows(made_up):
    def moved(table):
        table.loc[:1, "site"] = "B"  # the first patient's later visit
        table.loc[:3, "se"] = -9
        return table

    study = made_up(moved)
    table = Patients(study).table()
    for place, rows in enumerate(study.design.parts.values(), 2):
        alone = Patients(replace(study, used=rows, design=replace(study.design, parts={}))).table()
        assert [row[place] for row in table.rows] == [row[1] for row in alone.rows]
        assert "more than All" not in alone.note
    assert "more than All" in table.note


def test_only_the_tables_by_site_answer_for_centres(made_up):
    study = made_up()
    study = replace(study, groups=study.groups | {"sex": np.resize(["F", "M"], 240)})
    tables = [TextTable("subgroups", "", [name], []) for name in ("sex", "site")]
    items = {row[0]: row[2] for row in checklist(study, tables, []).rows}
    assert items["23b"].startswith("In part: Table 2.")


def test_the_figure_of_folds_names_each_site_beside_its_result(made_up):
    study = made_up(targets="se", methods=("copula",))
    folds = statistics.by_fold(study).query("metric == 'mae'")
    (plot,) = Figures(Scores(study, statistics.summarise(study)), folds)._by_fold()
    axes = plot.figure.axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["A", "B", "C"]
    assert list(axes.lines[0].get_xdata()) == folds.sort_values("fold")["value"].tolist()
