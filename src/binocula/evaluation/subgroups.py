"""Subgroups of a cohort's rows, from other columns of its sheets."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from binocula.data.cohort import Cohort
from binocula.data.numbers import is_missing, number_parser, parse_cells
from binocula.errors import BinoculaError
from binocula.settings import split_names

MIN_PATIENTS = 5
_MAX_GROUPS = 30
_LAST = ("missing", "other")
_NUMBER = re.compile(r"((?:(?<![\w.])-)?\d+(?:\.\d+)?(?:e[+-]\d+)?)")
Groups = dict[str, NDArray[np.str_]]


def subgroups(cohort: Cohort, by: str | Sequence[str]) -> Groups:
    """Each row's group under each name. A numeric column with many values is cut in thirds.

    Groups of under five patients are pooled, so that no name in a report points to a person.
    """
    groups = {}
    for name in split_names(by):
        cells = cohort.column(name)
        values, causes = parse_cells(cells, number_parser(cells))
        labels = cells.map(lambda cell: "missing" if is_missing(cell) else cell)
        if not causes and values.nunique() > _MAX_GROUPS:
            ends = values.groupby(pd.qcut(values, 3, labels=False, duplicates="drop"))
            text = (
                ends.transform("min").map("{:g}".format)
                + " to "
                + ends.transform("max").map("{:g}".format)
            )
            labels = text.where(values.notna(), "missing")
        counts = cohort.rows["patient"].groupby(labels).transform("nunique")
        labels = labels.where(counts >= MIN_PATIENTS, "other")
        if labels.nunique() > _MAX_GROUPS:
            raise BinoculaError(
                f"--by {name}: it makes {labels.nunique()} groups; the limit is {_MAX_GROUPS}."
            )
        groups[name] = labels.to_numpy(str)
    return groups


def in_natural_order(labels: NDArray[np.str_]) -> list[str]:
    """Numbers by value, so that `<5` and `5 to 9` come before `10 to 14`."""

    def place(label: str) -> tuple[bool, list[str | float]]:
        parts = _NUMBER.split(label.replace("−", "-").lstrip("<≤>≥=+ ").casefold())
        pieces: list[str | float] = [float(p) if i % 2 else p for i, p in enumerate(parts)]
        return label in _LAST, pieces

    return sorted(np.unique(labels).tolist(), key=place)
