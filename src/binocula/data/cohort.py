"""A cohort: rows of images and labels, grouped into exams."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from binocula.conditions import COMPARISONS
from binocula.data.events import with_events
from binocula.data.fields import field_of, missing_column
from binocula.data.images.sources import EncodedImage, ImageSource
from binocula.data.origins import Origins
from binocula.data.problems import Exclusion, Problem
from binocula.errors import BinoculaError
from binocula.outcomes import Layout, Target


def censoring_of(name: str) -> str:
    """The column of `Cohort.values` that says on which side of its value a label lies."""
    return f"{name}:censored"


@dataclass(frozen=True, repr=False)
class Cohort:
    """What `read_cohort` makes of a clinic's files or frames.

    Attributes:
        rows: patient, visit, view, image (as written), path, fault and exam, a row an image.
            `stated` is false where the patient is only a file's name.
        values: the parsed labels of each row, NaN where missing.
        cells: each row's other facts as text, by field, for covariates and subgroups.
        in_memory: the images that are no files, by what stands for them as `path`.
        headers: the user's name for each of those fields.
        doubts: the message for each field that several columns could be.
        origins: where each row and cell came from.
        fields: the fields that labels were read from.
        others: the fields that neither identify a row nor gave a label.
        problems: everything that was left out or must be corrected.
        sources: the sheets that were read.
        ranges, bit_depth, skip_invalid: the options of reading that apply later.
        exclusions: what each `--exclude` left out.
        within: the days over which photographs and further sheets were joined to a visit.
    """

    rows: pd.DataFrame
    values: pd.DataFrame
    layout: Layout
    cells: pd.DataFrame
    origins: Origins
    in_memory: Mapping[str, ImageSource] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    doubts: Mapping[str, str] = field(default_factory=dict)
    fields: tuple[str, ...] = ()
    others: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
    sources: tuple[Path, ...] = ()
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    bit_depth: int | None = None
    skip_invalid: bool = False
    simulated: bool = False
    exclusions: tuple[Exclusion, ...] = ()
    within: int | None = None

    def __repr__(self) -> str:
        counts = f"{self.rows['patient'].nunique()} patients, {self.has_image.sum()} images"
        return f"Cohort({counts}, targets {', '.join(self.layout.names)})"

    @property
    def has_image(self) -> NDArray[np.bool_]:
        return np.asarray(self.rows["path"] != "")

    @property
    def images(self) -> list[ImageSource | None]:
        held = self.in_memory
        return [
            held.get(path) or EncodedImage(path) if path else None for path in self.rows["path"]
        ]

    @property
    def files(self) -> list[Path | str]:
        """The sheets and the images, which no output may replace."""
        return [*self.sources, *(path for path in self.rows["path"] if path not in self.in_memory)]

    @property
    def source(self) -> str:
        """What to call the data in a message about all of it."""
        return self.origins.sources[0].label

    def where(self, row: int, field: str = "") -> str:
        return self.origins.where(row, field)

    def column(self, name: str) -> pd.Series:
        """The text of any other column, by row."""
        if field_of(name) not in self.cells:
            raise missing_column(self.source, name, self.headers.values())
        if field_of(name) in self.doubts:
            raise BinoculaError(self.doubts[field_of(name)])
        return self.cells[field_of(name)]

    def without_images(self, rows: Collection[int]) -> Self:
        paths = self.rows["path"].mask(self.rows.index.isin(rows), "")
        return replace(self, rows=self.rows.assign(path=paths))

    def with_cutoff(self, cutoff: float) -> Self:
        if self.layout.cutoff is None:
            return self
        return replace(self, layout=self.layout.model_copy(update={"cutoff": cutoff}))

    def with_events(self, texts: str | Sequence[str]) -> Self:
        return replace(self, layout=with_events(self.layout, texts))

    def label(self, name: str) -> NDArray[np.float64]:
        """One target or event by row. Of a censored label it is the limit."""
        if name in self.values:
            return np.asarray(self.values[name], dtype=float)
        for event in (self.layout.myopia, *self.layout.events):
            if event.name == name:
                values, side = self.label(event.target), self.censored(event.target)
                holds = COMPARISONS[event.comparison](values + 1e-9 * side, event.value)
                # `<-20` settles whether SE is below -6, and not whether it is below -25.
                unsettled = (side != 0) & (holds != ((side > 0) == event.above))
                return np.where(np.isnan(values) | unsettled, np.nan, holds)
        return np.full(len(self.rows), np.nan)

    def censored(self, name: str) -> NDArray[np.float64]:
        """By row: -1 where the label is at most its value, 1 where at least, and else 0."""
        return np.nan_to_num(self.label(censoring_of(name)))

    def unknown_grades(self, target: Target) -> dict[int, float]:
        """By row, the labels that are none of this target's grades."""
        grades = self.label(target.name)
        unknown = np.flatnonzero(np.isnan(target.ranks(grades)) & ~np.isnan(grades))
        return {row: float(grades[row]) for row in unknown.tolist()}

    def view_numbers(self) -> NDArray[np.int64]:
        """Each row's place among the layout's views, or -1."""
        if len(self.layout.views) == 1:
            return np.zeros(len(self.rows), np.int64)
        return pd.Index(self.layout.views).get_indexer(self.rows["view"]).astype(np.int64)

    def exams(self) -> NDArray[np.int64]:
        """(exams, views): the position of each exam's rows, or -1.

        This is what networks see: a second photograph of an eye starts another line, a take.
        `model.pooling` gathers an exam's takes again.
        """
        views, keys = self.layout.views, self.rows[["exam"]].assign(view=self.view_numbers())
        keys["take"] = keys.groupby(["exam", "view"], sort=False).cumcount()
        known, view = np.flatnonzero(keys["view"] >= 0), keys["view"].to_numpy()
        exam = keys.iloc[known].groupby(["exam", "take"], sort=False).ngroup().to_numpy()
        slots = np.full((exam.max(initial=-1) + 1, len(views)), -1)
        slots[exam, view[known]] = known
        return slots

    def outcomes(
        self, slots: NDArray[np.int64], names: list[str] | None = None
    ) -> NDArray[np.float64]:
        """(exams, outcomes): the labels of the rows in `slots`, of all targets or of `names`."""
        wanted = [target for target in self.layout.targets if names is None or target.name in names]
        return self._by_outcome(slots, {t.name: t.ranks(self.label(t.name)) for t in wanted})

    def flags(self, slots: NDArray[np.int64]) -> NDArray[np.float64]:
        """(exams, binary targets and events): 1 if any view has it, and NaN if none is known."""
        names = [target.name for target in self.layout.reported if target.binary]
        by_view = np.array([np.append(self.label(name), np.nan)[slots] for name in names])
        return np.fmax.reduce(by_view.reshape(len(names), *slots.shape), axis=2).T

    def censored_outcomes(self, slots: NDArray[np.int64]) -> NDArray[np.float64]:
        sides = {name: self.label(censoring_of(name)) for name in self.layout.names}
        return np.nan_to_num(self._by_outcome(slots, sides))

    def _by_outcome(
        self, slots: NDArray[np.int64], by_row: Mapping[str, NDArray[np.float64]]
    ) -> NDArray[np.float64]:
        table = np.full((len(slots), len(self.layout.outcomes)), np.nan)
        for name, values in by_row.items():
            by_view = np.append(values, np.nan)[slots]
            for view, column in enumerate(self.layout.columns_of(name)):
                table[:, column] = np.fmax(table[:, column], by_view[:, view])
        return table
