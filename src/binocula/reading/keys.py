"""What joins rows: each one's patient, eye, date and image file."""

from collections.abc import Hashable

import pandas as pd

from binocula.data.eyes import parse_eye
from binocula.data.numbers import tidy
from binocula.reading.ages import births
from binocula.reading.date_columns import date_columns, days_by_row
from binocula.reading.dates import Days, is_whole_date, without_time
from binocula.reading.images.row_files import files_by_path
from binocula.reading.options import ReadingOptions
from binocula.reading.patients import identifiers, split_eyes
from binocula.reading.sheets.tables import Table

VISIT_KEYS = ["visit", "days", "when"]


def row_keys(table: Table, options: ReadingOptions) -> pd.DataFrame:
    """A row for each of the table's.

    Columns:
        patient, view, file: as far as the sheet gives them.
        visit, days: the visit as written, and the days that this may mean.
        when: the days of the sheet's date column, which may stand beside a named visit.
        birth: the days on which the patient may have been born.
        fault: the kind, field and cause of what is wrong with these, or None.
        joined: whether `--within` moved the row to another sheet's visit.
    """
    patients, views = identifiers(table.column("patient")), _views(table, options)
    if split := split_eyes(patients):
        patients, eyes = split
        views = [view or eye for view, eye in zip(views, eyes, strict=True)]
    visits = [without_time(visit) for visit in identifiers(table.column("visit"))]
    keys = pd.DataFrame({"patient": patients, "view": views, "visit": visits}, dtype=object)
    keys["days"] = keys["when"] = days_by_row(table, keys["visit"], options)
    dates = [
        table.cells[columns[0].field][table.part == part]
        for part, columns in enumerate(date_columns(table, options))
        if len(columns) == 1 and columns[0].field != "visit"
    ]
    if dates:
        keys.update(days_by_row(table, pd.concat(dates), options).rename("when"))
    keys["file"] = files_by_path(table, options) if "image" in table else None
    return keys.join(births(table, keys["patient"], options)).assign(joined=False)


def occasion(visit: str, days: Days) -> Hashable:
    """Equal for two spellings of one visit."""
    return days if is_whole_date(days) else tidy(visit)


def _views(table: Table, options: ReadingOptions) -> list[str]:
    if "eye" not in table:
        return list(table.column("view"))
    cells = table.column("eye")
    eyes = {text: parse_eye(text, options.eyes_by_code) or "" for text in cells.unique()}
    return cells.map(eyes).tolist()
