"""Rows of one eye and visit become one, if nothing tells them apart; and rows become exams."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from binocula.data.numbers import tidy
from binocula.data.problems import Problem
from binocula.phrases import column_option
from binocula.reading.date_columns import birth_fields
from binocula.reading.options import ReadingOptions
from binocula.reading.sheets.tables import Table
from binocula.reading.unused import visit_like


@dataclass(frozen=True)
class Merged:
    """The rows that remain, under their index in the table."""

    rows: pd.DataFrame
    values: pd.DataFrame
    cells: pd.DataFrame
    problems: list[Problem]


def with_exams(
    table: Table, rows: pd.DataFrame, used: Collection[str], options: ReadingOptions
) -> pd.DataFrame:
    """Numbers each row's `occasion`, and its `exam`: rows of an occasion that no sign parts."""
    nameless = np.where(rows["patient"] == "", rows.index, -1)
    occasion = numbered(rows["patient"], rows["occasion"], nameless)
    dated = [table.cells[field] for field in visit_like(table, used, options)]
    signs = [rows["day"], *(cells.mask(rows["joined"], "") for cells in dated)]
    parting = [sign.where(_distinct(sign, occasion) > 1, "") for sign in signs]
    return rows.assign(occasion=occasion, exam=numbered(occasion, *parting))


def merge_rows(
    table: Table,
    rows: pd.DataFrame,
    values: pd.DataFrame,
    used: Collection[str],
    options: ReadingOptions,
) -> Merged:
    """Each photograph stays a row, and takes the cells of its eye's rows that have no image."""
    index, pictured = rows.index.to_series(), rows["path"] != ""
    # Without an eye, a patient's images are separate things with labels of their own.
    separate = (rows["fault"] != "") | ((rows["view"] == "") & _several_images(rows))
    eye = numbered(
        rows["occasion"],
        rows["view"],
        rows["path"].where(separate, ""),
        index.where(separate & ~pictured, -1),
    )
    if eye.is_unique:
        return Merged(rows, values, table.cells, [])
    photograph = numbered(eye, rows["path"])
    first = index.groupby(photograph).transform("first")
    holder = index.where(pictured).groupby(eye).transform("first").fillna(first).astype(int)
    kept = first.where(pictured, holder)

    groups = photograph.where(pictured), eye
    apart = _told_apart(table, kept != index, rows["joined"], *groups, used, options)
    problems = list(
        _apart_problems(table, apart[pictured[kept].to_numpy()[apart.index]], kept, options)
    )
    kept[apart.index] = apart.index
    lenders = ~pictured & ~index.isin(apart.index)
    compared = numbered(
        eye, rows["exam"][kept].to_numpy(), index.where(index.isin(apart.index), -1)
    )
    values, conflicts = _without_conflicts(table, values, compared, options)
    same_sheet = table.part == table.part[kept]
    for row in index[(kept != index) & same_sheet]:
        message = f"repeats {table.where(kept[row])}, and counts once."
        problems.append(Problem("repeated row", table.where(row), message, stops=False))

    def joined(frame: pd.DataFrame) -> pd.DataFrame:
        # Another photograph's cells are not borrowed: it may be of another day.
        lent = _first_of(frame.where(lenders, axis=0), eye).where(pictured, axis=0)
        return _first_of(frame, kept).fillna(lent)[kept == index]

    cells = joined(table.cells.where(table.cells != "")).fillna("")
    return Merged(rows[kept == index], joined(values), cells, [*problems, *conflicts])


def _told_apart(
    table: Table,
    merging: pd.Series,
    joined: pd.Series,
    photograph: pd.Series,
    eye: pd.Series,
    used: Collection[str],
    options: ReadingOptions,
) -> pd.Series:
    """For each row that cannot merge, the header of a column in which it differs.

    A row that its date `joined` to a visit may have its own operator or spelling of the sex.
    """
    headers = pd.Series("", merging.index, dtype=object)
    unused = {} if "visit" in options.chosen_fields else table.unused(used)
    likely = visit_like(table, used, options)
    compared = [field for field in unused if field not in birth_fields(table, options)]
    for field in sorted(compared, key=likely.__contains__):
        cells = table.cells[field].mask(joined, "")
        cells = cells.map({cell: tidy(cell).removesuffix(".0") for cell in cells.unique()})
        rivals = _distinct(cells, photograph).fillna(_distinct(cells, eye))
        headers[merging & (cells != "") & (rivals > 1)] = unused[field]
    return headers[headers != ""]


def _apart_problems(
    table: Table, apart: pd.Series, kept: pd.Series, options: ReadingOptions
) -> Iterator[Problem]:
    for row, header in apart.items():
        visits = table.parts[table.part[row]].fields.get("visit")
        own = visits[0].header if visits else table.headers.get("visit", "")
        cause = (
            f"it has the patient and eye of {table.where(kept[row])}, but another {header!r}. If "
            f"that tells visits apart, pass {column_option('visit', header)}; to join such rows, "
            f"{column_option('visit', own)}"
        )
        yield Problem.skippable("rows that differ", table.where(row), cause, options.skip_invalid)


def _without_conflicts(
    table: Table, values: pd.DataFrame, groups: pd.Series, options: ReadingOptions
) -> tuple[pd.DataFrame, list[Problem]]:
    """Labels of one eye and exam must agree. Where they do not, none of them is used."""
    differs = (values - _first_of(values, groups)).abs() > 1e-9
    first = groups.index.to_series().groupby(groups).transform("first")
    problems = [
        Problem.skippable(
            "conflicting labels",
            table.where(row),
            f"repeats the patient, visit and eye of {table.where(first[row])} with different "
            "labels. If a column tells visits apart, pass --column visit=HEADER",
            options.skip_invalid,
        )
        for row in values.index[differs.any(axis=1)]
    ]
    return values.mask(differs.groupby(groups).transform("any")) if problems else values, problems


def _several_images(rows: pd.DataFrame) -> pd.Series:
    return _distinct(rows["path"], rows["occasion"]) != 1


def _distinct(cells: pd.Series, groups: pd.Series) -> pd.Series:
    """How many different texts each row's group holds."""
    return cells.where(cells != "").groupby(groups).transform("nunique")


def numbered(first: pd.Series, *others: object) -> pd.Series:
    """A number for each distinct combination, in the order of the rows."""
    codes = [pd.factorize(np.asarray(key))[0] for key in (first, *others)]
    return first.groupby(codes, sort=False).ngroup()


def _first_of(frame: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    return frame.groupby(groups).transform("first") if len(frame.columns) else frame
