"""Covariates that give a label away, so that the photograph would seem to predict it."""

import pandas as pd

from binocula.data.cohort import Cohort
from binocula.data.fields import REFRACTION, field_of
from binocula.data.numbers import MAX_CATEGORIES, is_missing, number_parser, parse_cells
from binocula.errors import BinoculaError
from binocula.outcomes import HIGH_MYOPIA, SE

_PATIENTS = 8  # in each of two groups, for them not to be apart by chance
_COPY = 0.995  # a rank correlation


def check_no_leak(cohort: Cohort, name: str) -> None:
    cells = cohort.column(name)
    for target in cohort.layout.reported:
        if field_of(name) == field_of(target.name):
            raise BinoculaError(f"{name} cannot be both a target and a covariate.")
        refractive = target.name in (SE, HIGH_MYOPIA)
        sources = {SE, "sphere", *set(REFRACTION) & set(cohort.fields)} if refractive else set()
        made = any(f in cohort.cells and cohort.cells[f].equals(cells) for f in sources)
        if made or _determines(cells, pd.Series(cohort.label(target.name)), cohort.rows["patient"]):
            raise BinoculaError(
                f"The covariate {name} gives {target.name} away: one is made from the other, so "
                "the figures would say nothing about the photographs. Leave it out of "
                "--covariates. To use a measured target in predictions, there is --given."
            )


def _determines(cells: pd.Series, labels: pd.Series, patients: pd.Series) -> bool:
    """A copy in other units, or classes that are cut from the other column."""
    known = labels.notna() & ~cells.map(is_missing)
    values = parse_cells(cells[known], number_parser(cells))[0]
    labels, patients = labels[known], patients[known]
    if _cut_from(cells[known], labels, patients) or _cut_from(labels, values, patients):
        return True
    enough = values.nunique() > MAX_CATEGORIES and labels.nunique() > MAX_CATEGORIES
    return enough and abs(values.corr(labels, method="spearman")) > _COPY


def _cut_from(classes: pd.Series, values: pd.Series, patients: pd.Series) -> bool:
    if classes.nunique() > MAX_CATEGORIES or values.count() < 0.9 * len(values):
        return False
    ends = values.groupby(classes).agg(["min", "max"]).sort_values("min")
    apart = (ends["min"].to_numpy()[1:] > ends["max"].to_numpy()[:-1]).all()
    return bool(apart and (patients.groupby(classes).nunique() >= _PATIENTS).sum() >= 2)
