"""A cohort: rows of images and labels, grouped into exams."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from binocula.data.problems import Problem
from binocula.data.tables import Table
from binocula.outcomes import HIGH_MYOPIA, SE, Layout


@dataclass(frozen=True, repr=False)
class Cohort:
    """What `read_cohort` makes of a clinic's files.

    Attributes:
        rows: patient, visit, view, image (as written), path and fault, a row an eye. The index
            is the row's position in `table`.
        values: the parsed labels of each row, NaN where missing.
        table: the sheets' text, for other columns and for saying where a cell is.
        fields: the table's fields that labels were read from.
        problems: everything that was left out or must be corrected.
    """

    rows: pd.DataFrame
    values: pd.DataFrame
    layout: Layout
    table: Table
    fields: tuple[str, ...]
    problems: tuple[Problem, ...]
    simulated: bool = False

    def __repr__(self) -> str:
        counts = f"{self.rows['patient'].nunique()} patients, {self.has_image.sum()} images"
        return f"Cohort({counts}, targets {', '.join(self.layout.names)})"

    @property
    def has_image(self) -> NDArray[np.bool_]:
        return np.asarray(self.rows["path"] != "")

    def where(self, position: int, field: str = "") -> str:
        return self.table.where(self.rows.index[position], field)

    def column(self, name: str) -> pd.Series:
        """The text of any other column of the sheets, by row."""
        return self.text(self.table.require(name))

    def text(self, cells: pd.Series) -> pd.Series:
        """The table's cells by row. A row merged into another may be the one that holds a cell."""
        filled = cells.where(cells != "").groupby(self.table.origin["kept"]).first()
        return filled.reindex(self.rows.index).fillna("")

    def with_cutoff(self, cutoff: float) -> Self:
        if self.layout.cutoff is None:
            return self
        return replace(self, layout=self.layout.model_copy(update={"cutoff": cutoff}))

    def label(self, name: str) -> NDArray[np.float64]:
        """One target by row; high myopia follows from SE unless the sheet supplied it."""
        if name == HIGH_MYOPIA and name not in self.values and SE in self.values:
            se = self.values[SE].to_numpy(float)
            return np.where(np.isnan(se), np.nan, se <= self.layout.cutoff)
        if name not in self.values:
            return np.full(len(self.rows), np.nan)
        return np.asarray(self.values[name], dtype=float)

    def exams(self) -> NDArray[np.int64]:
        """(exams, views): the position of each exam's rows, or -1.

        A second photograph of an eye starts another exam, and so does a row without a patient
        or one marked `alone`.
        """
        rows, views = self.rows, self.layout.views
        view = (
            pd.Index(views).get_indexer(rows["view"])
            if len(views) > 1
            else np.zeros(len(rows), int)
        )
        keys = rows[["patient", "visit"]].assign(view=view)
        keys["take"] = keys.groupby(["patient", "visit", "view"], sort=False).cumcount()
        alone = ((rows["patient"] == "") | rows.get("alone", False)).to_numpy()
        keys["take"] = np.where(alone, -1 - np.arange(len(rows)), keys["take"])
        known = np.flatnonzero(view >= 0)
        exam = (
            keys.iloc[known].groupby(["patient", "visit", "take"], sort=False).ngroup().to_numpy()
        )
        slots = np.full((exam.max(initial=-1) + 1, len(views)), -1)
        slots[exam, view[known]] = known
        return slots

    def outcomes(
        self, slots: NDArray[np.int64], names: list[str] | None = None
    ) -> NDArray[np.float64]:
        """(exams, outcomes): the labels of the rows in `slots`, of all targets or of `names`."""
        labels = np.full((len(slots), len(self.layout.outcomes)), np.nan)
        for t, name in enumerate(self.layout.names):
            if names is None or name in names:
                by_view = np.append(self.label(name), np.nan)[slots]
                for v, column in enumerate(self.layout.columns[:, t]):
                    labels[:, column] = np.fmax(labels[:, column], by_view[:, v])
        return labels
