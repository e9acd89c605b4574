"""Age from the dates of birth and of the visit, where no sheet gives it."""

import re
from dataclasses import replace
from datetime import date
from functools import lru_cache

import pandas as pd

from binocula.data.numbers import is_missing, number_parser, parse_cells
from binocula.data.problems import UNUSED, Problem
from binocula.phrases import column_option
from binocula.reading.date_columns import birth_fields, days_by_row
from binocula.reading.dates import Days, ambiguity, from_serial, is_whole_date
from binocula.reading.options import ReadingOptions
from binocula.reading.sheets.tables import Table

AGE = "age"
_NONE: Days = frozenset()


def births(table: Table, patients: pd.Series, options: ReadingOptions) -> pd.DataFrame:
    """By row, the patient's days of `birth` from any sheet, and a `fault` if they disagree."""
    owners = [patient or row for row, patient in enumerate(patients)]
    known: dict[str | int, Days] = {}
    faults: list[tuple[str, str, str] | None] = [None] * len(owners)
    disputed = set()
    for field in birth_fields(table, options):
        cells = table.cells[field][table.cells[field] != ""]
        readings = days_by_row(table, cells, options)
        for row, cell, found in zip(cells.index, cells, readings, strict=True):
            if not (days := _born_on(cell, found)):
                continue
            if shared := known.get(owners[row], days) & days:
                known[owners[row]] = shared
                continue
            disputed.add(owners[row])
            if "patient" not in options.chosen_fields:
                cause = (
                    "this patient has another date of birth in an earlier row. If the ID is right "
                    f"all the same, pass {column_option('patient', table.headers['patient'])}"
                )
                faults[row] = "doubtful ID", field, cause
    born = [_NONE if owner in disputed else known.get(owner, _NONE) for owner in owners]
    return pd.DataFrame({"birth": born, "fault": faults}, dtype=object)


@lru_cache(2**16)
def _born_on(cell: str, days: Days) -> Days:
    """A year of two digits stands for both centuries, until a visit chooses."""
    if re.fullmatch(r"\d{5}([.,]\d+)?", cell):
        return frozenset([from_serial(cell)])
    if not is_whole_date(days) or re.search(r"\d{4}", cell):
        return days if is_whole_date(days) else _NONE
    return frozenset(century + day[2:] for day in days for century in ("19", "20"))


def with_ages(table: Table, rows: pd.DataFrame, options: ReadingOptions) -> Table:
    """Fills in the age, in years, of each visit that has none."""
    fields = birth_fields(table, options)
    if not fields or AGE in table.doubts or options.columns.get(AGE) == "":
        return table
    possible = pd.Series(list(map(_ages, rows["birth"], rows["when"])), dtype=object)
    ages = possible.map(lambda found: found[0] if len(found) == 1 else None).astype(float)
    stated = table.column(AGE).map(lambda cell: None if is_missing(cell) else cell)
    numbers = parse_cells(table.column(AGE), number_parser(table.column(AGE)))[0]
    if stated.any() and not (numbers - ages).abs().median() <= 1:
        return table  # in months, say, or at the first visit
    owner = rows["patient"].mask(rows["patient"] == "", rows.index.to_series())
    visit = [pd.factorize(key)[0] for key in (owner, rows["occasion"])]
    wanted = stated.groupby(visit).transform("count") == 0
    # Rows of one named visit may have different dates, and must not disagree in age.
    day = pd.factorize(rows["when"].where(rows["visit"] == "", ""))[0]
    ages = ages.where(ages >= 0).groupby([*visit, day]).transform("first")
    notes, doubts = _notes(table, fields, rows, possible, wanted & ages.isna()), {}
    if (open_rows := wanted & ages.isna() & (possible.map(len) > 1)).any():
        doubts[AGE] = _doubt(table, fields, rows, open_rows.idxmax())
        notes.append(Problem(UNUSED, "", f"Age is not known. {doubts[AGE]}", stops=False))
    table = replace(table, problems=[*table.problems, *notes], derived_doubts=doubts)
    if not doubts and ages.isna().all():
        return table
    cells = table.column(AGE).mask(wanted & ages.notna(), ages.map("{:.2f}".format))
    return replace(table, cells=table.cells.assign(**{AGE: cells}))


@lru_cache(2**16)
def _ages(born: Days, seen: Days) -> tuple[float, ...]:
    """Every age that these may mean; -1 alone if the birth follows the visit."""
    if not born or not is_whole_date(seen):
        return ()
    ages = set()
    for visit in seen:
        latest = {birth[2:]: birth for birth in sorted(born) if birth <= visit}
        ages |= {_years(birth, visit) for birth in latest.values()}
    return tuple(ages) or (-1.0,)


def _years(birth: str, visit: str) -> float:
    """Rounded down to a hundredth, so that 18 is reached on the birthday."""
    seen, years = date.fromisoformat(visit), int(visit[:4]) - int(birth[:4])
    years -= visit[5:] < birth[5:]
    month_began = date(int(birth[:4]) + years, int(birth[5:7]), 1)
    since_birthday = (seen - month_began).days - (int(birth[8:]) - 1)
    return years + min(int(since_birthday / 3.6525), 99) / 100


def _notes(
    table: Table, fields: list[str], rows: pd.DataFrame, possible: pd.Series, ageless: pd.Series
) -> list[Problem]:
    notes = [
        Problem("no age", table.where(row), "the date of birth follows the visit.", stops=False)
        for row in rows.index[ageless & possible.map(lambda found: found == (-1,))]
    ]
    unborn = ageless & ~rows["birth"].map(bool)
    for field in fields if rows["birth"].any() else ():
        for row, cell in table.cells[field][unborn].items():
            if not is_missing(cell):
                message = f"{cell!r} is not a date, or not the patient's only date of birth."
                notes.append(Problem("no age", table.where(row, field), message, stops=False))
    return notes


def _doubt(table: Table, fields: list[str], rows: pd.DataFrame, row: int) -> str:
    """Points at the visit's date or at the birth's, whichever is open."""
    days, field = rows["when"][row], "visit"
    if len(days) == 1:
        patient = rows["patient"][row]
        own = rows.index[rows["patient"] == patient] if patient else [row]
        row, field = next(
            ((r, f) for r in own for f in fields if table.cells[f][r]), (row, fields[0])
        )
        days = frozenset({day[2:]: day for day in sorted(rows["birth"][row])}.values())
    text = table.cells[field][row] if field in table else ""
    label = table.parts[table.part[row]].label
    return f"{table.where(row, field)}: {ambiguity(text or 'its date', label, days)}"
