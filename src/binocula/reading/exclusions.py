"""`--exclude`: which rows go, and how many for each reason.

This comes before labels are parsed and images opened, so what is wrong with them stops nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from binocula.data import numbers
from binocula.data.cohort import Cohort
from binocula.data.fields import field_of
from binocula.data.problems import UNUSED, Exclusion, Problem
from binocula.errors import BinoculaError
from binocula.outcomes import AL, HIGH_MYOPIA, SE, Layout
from binocula.reading.labels import LabelReader
from binocula.reading.merging import numbered, with_exams
from binocula.reading.options import ReadingOptions
from binocula.reading.selection import ValueNotFound, parse_condition, rows_where
from binocula.reading.sheets.tables import Table

_OPTION = "--exclude"


@dataclass(frozen=True)
class Excluded:
    """`reasons` has each row's first condition, or "". `units` are the rows that merging leaves."""

    reasons: pd.Series
    units: pd.Series
    counts: tuple[Exclusion, ...] = ()
    notes: tuple[Problem, ...] = ()


class _Reach:
    """A row without an image speaks for its eye and visit; one with an image for that image."""

    def __init__(self, table: Table, rows: pd.DataFrame) -> None:
        self.pictured, self.eyeless = rows["path"] != "", rows["view"] == ""
        # Beside photographs in its own sheet, a row may be of a day that no column names.
        apart = pd.Series([("image" not in part.fields) for part in table.parts])[table.part]
        self.of_other_sheet = apart.to_numpy()
        self.eye = numbered(rows["occasion"], rows["view"])
        self.rows, self.photograph = rows, numbered(self.eye, rows["path"])
        self.lends = ~self.pictured & _any(self.pictured, self.eye)
        self.units = ~self.lends & ~self.photograph.duplicated()

    def of(self, holds: pd.Series) -> pd.Series:
        reached, general = _any(holds & self.pictured, self.photograph), holds & ~self.pictured
        for scope, lent in (("exam", general), ("occasion", general & self.of_other_sheet)):
            reached |= _any(lent, numbered(self.rows[scope], self.rows["view"]))
            reached |= _any(lent & self.eyeless, self.rows[scope])
        return reached


def exclude(table: Table, rows: pd.DataFrame, options: ReadingOptions, training: bool) -> Excluded:
    reasons = pd.Series("", rows.index, dtype=object)
    if not options.exclusions:
        return Excluded(reasons, reasons == "")
    rows = with_exams(table, rows, (), options)
    reach, counts, notes = _Reach(table, rows), [], []
    patients = len(set(rows["patient"]) - {""})
    for text in options.exclusions:
        try:
            holds = rows_where(_as_cohort(table, rows, text, options), text, _OPTION)
        except ValueNotFound as error:
            if training:  # whereas today's patients may well have no such eye among them
                raise
            holds = error.holds
            notes.append(Problem(UNUSED, "", str(error), stops=False))
        condition = parse_condition(text, _OPTION)
        if (condition.comparison, condition.value) == ("=", ""):  # missing in every sheet
            met = ~reach.of(~holds.astype(bool))
        else:
            met = reach.of(holds.fillna(False).astype(bool))
            unknown = reach.units & ~reach.of(holds.notna()) & (reasons == "")
            notes += _unknown_note(text, int(unknown.sum()))
        fresh = met & (reasons == "") & ~reach.lends
        reasons[fresh] = text
        left = len(set(rows["patient"][(reasons == "") & ~reach.lends]) - {""})
        gone = fresh & reach.units
        images = int((gone & reach.pictured).sum())
        counts.append(Exclusion(text, int(gone.sum()), images, patients - left))
        patients = left
    orphaned = reach.lends & ~_any((reasons == "") & ~reach.lends, reach.eye)
    reasons[orphaned] = reasons.replace("", None).groupby(reach.eye).transform("first")
    if training and (reasons != "").all():
        raise BinoculaError(f"{_OPTION} leaves no row. It names the rows to leave out.")
    return Excluded(reasons, reach.units, tuple(counts), tuple(notes))


def as_refusals(table: Table, rows: pd.DataFrame, reasons: pd.Series) -> tuple[Table, pd.DataFrame]:
    """For prediction: the excluded rows stay, with the reason as their fault and no other cell."""
    gone = reasons != ""
    rows = rows.assign(fault=rows["fault"].mask(gone, "excluded by " + reasons))
    cells = table.cells.copy()
    cells.loc[gone, cells.columns.difference(["patient", "visit", "eye", "view", "image"])] = ""
    return replace(table, cells=cells), rows


def _as_cohort(table: Table, rows: pd.DataFrame, text: str, options: ReadingOptions) -> Cohort:
    """The rows as they are, with the one label that the condition needs worked out."""
    labels, field = LabelReader(table, options), field_of(parse_condition(text, _OPTION).column)
    targets = labels.read([field] if field in (SE, AL, HIGH_MYOPIA) and labels.has(field) else [])
    values = labels.values
    if field in (SE, AL) and field in table:  # so that `al>40` can exclude an invalid 999
        values[field] = values[field].fillna(
            numbers.parse_cells(table.cells[field], numbers.parse_number)[0]
        )
    layout = Layout(targets=tuple(targets), views=("image",), view_column=None)
    cohort = Cohort(rows, values, layout, table.cells, table.origins, headers=table.headers)
    return replace(cohort, doubts=table.doubts, others=tuple(table.unused(())))


def _unknown_note(text: str, count: int) -> Iterator[Problem]:
    if count:
        message = f"{count} rows have no value that {_OPTION} {text!r} can judge, and are kept."
        yield Problem(UNUSED, "", message, stops=False)


def _any(flags: pd.Series, groups: pd.Series) -> pd.Series:
    return groups.isin(np.unique(groups[flags]))
