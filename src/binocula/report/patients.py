"""Table 1: who was included, by part of the design. It holds no minimum, maximum or rare name."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from binocula.data.cohort import Cohort
from binocula.data.covariates import categories, holds_numbers
from binocula.data.fields import field_of
from binocula.data.numbers import number_parser, parse_cells
from binocula.data.plausibility import implausible
from binocula.errors import BinoculaError
from binocula.evaluation.study_results import StudyResults
from binocula.evaluation.subgroups import MIN_PATIENTS
from binocula.outcomes import Target
from binocula.reading.dates import column_days
from binocula.report.counts import case_keys, case_noun, counts_of
from binocula.report.numbers import number, share
from binocula.report.text_tables import Row, TextTable

_AGE, _SEX = ("age", "年龄"), ("sex", "gender", "性别")
_RARE, _WITHHELD = "rarer values", "–"


class Patients:
    """Each fact is a series for each column, made from that column's own cohort rows.

    A series holds one row for each patient, eye or exam.
    """

    def __init__(self, study: StudyResults) -> None:
        self.cohort, self.used = study.cohort, np.sort(study.used)
        self.patient = self.cohort.rows["patient"]
        self.parts: list[tuple[str, NDArray[np.int64]]] = [*study.design.parts.items()]
        self.parts = [("All", self.used), *(self.parts if len(self.parts) > 1 else [])]
        self.age, self.sex = (_column(self.cohort, names) for names in (_AGE, _SEX))
        shown = {field_of(name) for name in (*_AGE, *_SEX)}
        self.covariates = [n for n in study.design.covariates if field_of(n) not in shown]

    def table(self) -> TextTable:
        counts = [counts_of(self.cohort, rows) for _, rows in self.parts]
        rows: list[Row] = [
            [f"{noun.capitalize()}s", *(f"{own[noun]:,}" for own in counts)] for noun in counts[0]
        ]
        order = self._in_order_of_visit()
        if self.age is not None:
            rows += self._fact("Age at first visit", "age", self.age, order)
        if self.sex is not None:
            rows += self._fact("Sex", "sex", self.sex, order)
        for name in self.covariates:
            rows += self._fact(f"{name} at first visit", name, self.cohort.column(name), order)
        for target in self.cohort.layout.reported:
            rows += self._outcome(target)
        note = (
            "An exam is a patient's images of one visit, and an eye exam is one eye's part of it. "
            "Shares are of those with a value. Values of fewer than "
            f"{MIN_PATIENTS} patients are not summarised ({_WITHHELD}), and categories that rare "
            "are pooled."
        )
        if sum(own["patient"] for own in counts[1:]) > counts[0]["patient"]:
            note += (
                " A patient with exams in several columns counts in each, from the first visit "
                "there, so the columns can sum to more than All."
            )
        header = ["Characteristic", *(name or "(blank)" for name, _ in self.parts)]
        return TextTable("patients", "Included patients", header, rows, note)

    def _in_order_of_visit(self) -> pd.DataFrame:
        """The included rows by date, else age, else the visit's number, else as in the files."""
        rows = self.cohort.rows.iloc[self.used]
        days = {visit: min(own, default=None) for visit, own in column_days(rows["visit"]).items()}
        keys = {
            "day": rows["visit"].map(days),
            "age": np.nan if self.age is None else _numbers(self.cohort, "age", self.age),
            "count": rows["visit"].str.extract(r"(\d+)")[0].astype(float).fillna(0),
        }
        return rows.assign(**keys).sort_values([*keys], kind="stable")

    def _fact(self, label: str, name: str, cells: pd.Series, order: pd.DataFrame) -> Iterator[Row]:
        numeric = holds_numbers(cells) and (name == "age" or categories(cells).nunique() > 2)
        numeric &= name != "sex"
        values = _numbers(self.cohort, name, cells) if numeric else _spelt_alike(cells)
        visits = [order[order.index.isin(rows)] for _, rows in self.parts]
        if name != "sex":  # which any visit may have recorded
            visits = [
                v[v["exam"] == v.groupby("patient")["exam"].transform("first")] for v in visits
            ]
        varies = (values[v.index].groupby(v["exam"]).nunique().gt(1).any() for v in visits)
        by_view = name not in ("age", "sex") and any(varies)
        keys = ["patient", *["view"] * by_view]
        noun = f"{self.cohort.layout.view_column or 'patient'}s" if by_view else "patients"
        columns = [_one_each(values[v.index], [v[key] for key in keys]) for v in visits]
        if numeric:
            yield self._means(f"{label}, mean (SD) of {noun}", columns)
        else:
            shown = pd.concat(columns)
            patients = self.patient[shown.index].groupby(shown.to_numpy()).nunique()
            rare = patients.index[patients < MIN_PATIENTS]
            columns = [own.mask(own.isin(rare), _RARE) for own in columns]
            levels = pd.concat(columns).dropna().unique()
            for level in sorted(levels, key=lambda one: (one == _RARE, one)):
                yield self._shares(f"{label}: {level}, {noun} (%)", columns, level)
        yield self._missing(f"{label}: missing, {noun}", columns)

    def _outcome(self, target: Target) -> Iterator[Row]:
        cohort, label = self.cohort, self.cohort.layout.label(target.name)
        labels, keys = pd.Series(cohort.label(target.name)), case_keys(cohort, target)
        columns = [_one_each(labels[rows], [key[rows] for key in keys]) for _, rows in self.parts]
        noun = f"{case_noun(cohort, target)}s"
        if target.binary:
            ever = [self._ever(own) for own in columns]
            yield self._shares(f"{label}: ever positive, patients (%)", ever, 1)
            yield self._shares(f"{label}: positive, {noun} (%)", columns, 1)
        elif target.grades:
            for grade in target.grades:
                yield self._shares(f"{label}: grade {grade:g}, {noun} (%)", columns, grade)
        else:
            unit = f" ({target.unit})" * bool(target.unit)
            yield self._means(f"{label}{unit}, mean (SD) of {noun}", columns)
        censored = cohort.censored(target.name)
        limits = [np.count_nonzero(censored[own.index]) for own in columns]
        if any(limits):
            yield [f"{label}: taken at their limit, {noun}", *(f"{count:,}" for count in limits)]
        yield self._missing(f"{label}: missing, {noun}", columns)

    def _ever(self, values: pd.Series) -> pd.Series:
        patients = self.patient[values.index]
        return _one_each(values.groupby(patients).transform("max"), [patients])

    def _enough(self, values: pd.Series) -> bool:
        return bool(self.patient[values.dropna().index].nunique() >= MIN_PATIENTS)

    def _means(self, label: str, columns: list[pd.Series]) -> Row:
        cells = (
            f"{number(own.mean())} ({number(own.std())})" if self._enough(own) else _WITHHELD
            for own in columns
        )
        return [label, *cells]

    def _shares(self, label: str, columns: list[pd.Series], level: object) -> Row:
        cells = (
            f"{(own == level).sum():,} ({share((own == level).sum() / own.count())})"
            if self._enough(own)
            else _WITHHELD
            for own in columns
        )
        return [label, *cells]

    def _missing(self, label: str, columns: list[pd.Series]) -> Row:
        return [label, *(f"{own.isna().sum():,}" for own in columns)]


def notes_on_data(study: StudyResults) -> Iterator[TextTable]:
    # An invalid cell is listed by its place alone, which names nobody.
    places = [p.where for p in study.problems if p.kind == "invalid label"]
    if counts := Counter(problem.kind for problem in study.problems):
        note = f"Invalid labels, taken as missing: {'; '.join(places)}." if places else ""
        rows: list[Row] = [[kind.capitalize(), f"{count:,}"] for kind, count in counts.items()]
        yield TextTable("notes", "Notes on the data", ["Note", "Count"], rows, note)


def _one_each(values: pd.Series, keys: list[pd.Series]) -> pd.Series:
    """The first known value of each group, under the group's first row."""
    groups = values.groupby(keys, sort=False)
    return groups.transform("first")[groups.cumcount() == 0]


def _column(cohort: Cohort, names: tuple[str, ...]) -> pd.Series | None:
    for name in names:
        with suppress(BinoculaError):
            return cohort.column(name)
    return None


def _numbers(cohort: Cohort, name: str, cells: pd.Series) -> pd.Series:
    """A code such as 999 is missing, also in a column that no model read."""
    values, field = parse_cells(cells, number_parser(cells, measured=True))[0], field_of(name)
    return values.mask(values.index.isin(implausible(values, field, cohort.ranges.get(field))))


def _spelt_alike(cells: pd.Series) -> pd.Series:
    """`F` and `female` are one category, under its commonest spelling."""
    levels = categories(cells)
    return levels.map(cells.groupby(levels).agg(lambda own: own.mode()[0])).astype(object)
