"""A table's columns of dates: which says when a row was measured, and what each cell means.

Day and month are settled by the same column of the same sheet, or by `--date-order`.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from binocula.data.fields import key_of, words_of
from binocula.errors import BinoculaError
from binocula.phrases import column_option
from binocula.reading.dates import Days, column_days, is_date, is_open_to_doubt, without_time
from binocula.reading.options import ReadingOptions
from binocula.reading.sheets.columns import Claim, Column, mostly
from binocula.reading.sheets.tables import MEASURED, Part, Table
from binocula.reading.unused import NOT_A_VISIT, sample_of

_WHEN = re.compile(
    r"((visit|exam(ination)?|measure(ment|d)?|acqui(sition|red)|captured?|taken|study|scan|test"
    r"|photo(graph)?|imag(e|ing)|biometry|refraction|encounter|appointment|date|time|stamp|day"
    r"|of|on|at|and|od|os|(untersuchungs|mess|aufnahme)?datum|fecha"
    r"|检查|测量|拍摄|就诊|日期|时间) ?)+"
)
_BIRTH = re.compile(
    r"(patient)?(dob|born|(dateof)?birth(date|day)?|geburts(datum|tag)|gebdatum|datedenaissance"
    r"|fechadenacimiento|出生日期|出生年月日?|生日|生年月日)([dmy]{6,8})?"
)


def birth_fields(table: Table, options: ReadingOptions) -> list[str]:
    if "birth" in options.chosen_fields:
        return ["birth"] if options.columns.get("birth") != "" else []
    return [field for field in table.cells if _BIRTH.fullmatch(key_of(field))]


def date_columns(table: Table, options: ReadingOptions) -> list[list[Column]]:
    """For each part, the columns that may say when its rows were measured."""
    births = birth_fields(table, options)
    return [
        [c for c in _of_part(table, number, part, options) if c.field not in births]
        for number, part in enumerate(table.parts)
    ]


def _of_part(table: Table, number: int, part: Part, options: ReadingOptions) -> list[Column]:
    def dated(column: Column, plainly: bool = False) -> bool:
        cells = sample_of(table.cells[column.field][table.part == number])
        return mostly(cells, lambda cell: is_date(cell) and not (plainly and cell.isdigit()))

    visits = part.fields.get("visit", [])
    if part.claim("visit") <= Claim.CHOSEN or (visits and dated(visits[0])):
        return visits
    if options.columns.get("visit") == "":
        return []
    words = {column: " ".join(words_of(column.header)) for column in part.unused(())}
    if named := [c for c, text in words.items() if _WHEN.fullmatch(text) and dated(c)]:
        return named
    # Among a patient's own facts, a date under any other header is one more fact.
    others = [c for c, text in words.items() if not NOT_A_VISIT.search(text)]
    return [c for c in others if dated(c, plainly=True)] if MEASURED & part.fields.keys() else []


def undecided_dates(part: Part, columns: list[Column]) -> BinoculaError:
    return BinoculaError(
        f"{part.label}: {' and '.join(repr(c.header) for c in columns)} could each be the date to "
        f"join by. Choose once a sheet, as in {column_option('visit', columns[0].header)}."
    )


def with_dates_as_visits(table: Table, options: ReadingOptions) -> Table:
    """Each sheet's date, under whatever header, is its visit.

    Only `--within` puts it in place of a visit that the sheet names.
    """
    cells, parts = table.cells.copy(), list(table.parts)
    for number, columns in enumerate(date_columns(table, options)):
        part, rows = parts[number], table.part == number
        if options.within is None and "visit" in table and table.cells["visit"][rows].any():
            continue
        if len(columns) > 1:
            raise undecided_dates(part, columns)
        if columns and columns[0].field != "visit":
            visits = cells.get("visit", pd.Series("", cells.index, dtype=object))
            cells["visit"] = visits.mask(rows, cells[columns[0].field])
            chosen = replace(columns[0], field="visit", claim=Claim.SYNONYM)
            parts[number] = replace(part, fields=part.fields | {"visit": [chosen]})
    return replace(table, cells=cells, parts=parts)


def days_by_row(table: Table, cells: pd.Series, options: ReadingOptions) -> pd.Series:
    """The days that each of these cells may mean."""
    found = [own.map(days) for own, days in _by_sheet(table, cells, options)]
    return pd.concat(found).reindex(cells.index) if found else cells


def with_settled_dates(table: Table, options: ReadingOptions) -> Table:
    """Rewrites `03/04/2024` as ISO text, so that it keeps its meaning among other sheets' rows."""
    cells = table.cells.copy()
    for field in cells.columns.difference(["patient", "image"]):
        if mostly(sample_of(cells[field]), lambda cell: not cell.isalpha() and is_date(cell)):
            for own, days in _by_sheet(table, cells[field], options):
                doubtful = (cell for cell in days if is_open_to_doubt(without_time(cell)))
                settled = {cell: min(days[cell]) for cell in doubtful if len(days[cell]) == 1}
                cells.loc[own.index, field] = [settled.get(cell, cell) for cell in own.tolist()]
    return replace(table, cells=cells)


def _by_sheet(
    table: Table, cells: pd.Series, options: ReadingOptions
) -> Iterator[tuple[pd.Series, dict[str, Days]]]:
    for sheet, own in cells.groupby(table.sheet[cells.index]):
        dates = {cell: without_time(cell) for cell in own.unique().tolist()}
        days = column_days(dates.values(), options.date_order_of(table.parts[sheet].label))
        yield own, {cell: days[date] for cell, date in dates.items()}
