"""Covariates that give a label away, so that the photograph would seem to predict it."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from binocula.data.cohort import Cohort
from binocula.data.fields import REFRACTION, field_of
from binocula.data.numbers import MAX_CATEGORIES, is_missing, number_parser, parse_cells
from binocula.errors import BinoculaError
from binocula.outcomes import HIGH_MYOPIA, SE

_PATIENTS = 8  # in each of two groups, for them not to be apart by chance
_COPY = 0.9975  # a rank correlation, or a share of variance


def check_no_leak(cohort: Cohort, covariates: Sequence[str]) -> None:
    columns = {name: cohort.column(name) for name in covariates}
    for target in cohort.layout.reported if covariates else ():
        labels, patients = pd.Series(cohort.label(target.name)), cohort.rows["patient"]
        of_both_eyes = labels.groupby(cohort.rows["exam"]).transform("mean")
        refractive = target.name in (SE, HIGH_MYOPIA)
        sources = {SE, "sphere", *set(REFRACTION) & set(cohort.fields)} if refractive else set()
        for name, cells in columns.items():
            if field_of(name) == field_of(target.name):
                raise BinoculaError(f"{name} cannot be both a target and a covariate.")
            made = any(f in cohort.cells and cohort.cells[f].equals(cells) for f in sources)
            if made or any(_determines(cells, y, patients) for y in (labels, of_both_eyes)):
                raise _leak(name, target.name)
        source = pd.Series(cohort.label(SE)) if refractive and SE in cohort.values else labels
        for pair in combinations(columns, 2):
            if _make_together(columns[pair[0]], columns[pair[1]], source):
                raise _leak(" with ".join(pair), target.name)


def _leak(covariate: str, target: str) -> BinoculaError:
    return BinoculaError(
        f"The covariate {covariate} gives {target} away: one is made from the other, so the "
        "figures would say nothing about the photographs. Leave it out of --covariates. To use a "
        "measured target in predictions, there is --given."
    )


def _make_together(first: pd.Series, second: pd.Series, labels: pd.Series) -> bool:
    """As sphere and cylinder make SE, or a ratio and its denominator make AL."""
    a, b = (parse_cells(cells, number_parser(cells))[0] for cells in (first, second))
    known = (a + b + labels).notna()
    if known.sum() < 4 * _PATIENTS or labels.nunique() <= MAX_CATEGORIES:
        return False
    design, y = np.c_[a, b, a * b, np.ones(len(a))][known], labels[known].to_numpy()
    return bool(np.var(y - design @ np.linalg.lstsq(design, y)[0]) < (1 - _COPY) * np.var(y))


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
