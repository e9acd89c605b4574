"""The rows under a header that hold data, without footers, totals and repeated headers."""

import re
from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from binocula.data.eyes import parse_eye
from binocula.data.fields import field_of
from binocula.data.origins import row_name
from binocula.data.problems import Problem
from binocula.errors import BinoculaError
from binocula.reading.sheets.columns import Column
from binocula.reading.sheets.grids import Grid
from binocula.reading.sheets.headers import find_header

_SUMMARY = re.compile(
    r"(average|avg|mean|median|(grand |sub)?totals?|sum|count|sd|std|stdev|min|max|mittelwert|summe"
    r"|moyenne|平均值?|均值|合计|总计|标准差)\W*(\(?sd\)?)?",
    re.IGNORECASE,
)


def with_block_eyes(grid: Grid, named: Collection[str]) -> Grid:
    """Where a line such as `Left eye` starts each block of rows, it becomes an eye column."""
    texts = enumerate(map(_only_text, grid.rows))
    titles = {i: eye for i, text in texts if text and (eye := parse_eye(text))}
    if grid.stacks or len(set(titles.values())) < 2:
        return grid
    rows = [row for i, row in enumerate(grid.rows) if i not in titles]
    start, stacks = find_header(rows, named) or (0, [["eye"]])
    if any(field_of(header) == "eye" for stack in stacks for header in stack):
        return grid
    header, eye, width, eyed = rows[:start], "", len(stacks), []
    for i, row in enumerate(grid.rows):
        eye = titles.get(i, eye)
        if i not in titles:
            added = "" if _only_text(row) else "eye" if row in header else eye
            eyed.append([*row[:width], *[""] * (width - len(row)), added, *row[width:]])
    numbers = [number for i, number in enumerate(grid.numbers) if i not in titles]
    return replace(grid, rows=eyed, numbers=numbers)


def read_body(
    grid: Grid, start: int, columns: list[Column], fill_down: bool, problems: list[Problem]
) -> pd.DataFrame:
    """The cells by row number and column index. What is left out is added to `problems`."""
    width, header = max(column.index for column in columns) + 1, grid.rows[:start]
    spanned = max(map(len, header))
    pictures = [column.index for column in columns if column.field == "image"]
    eyes = [column.index for column in columns if column.field == "eye"]
    rows, numbers = [], []
    for row, number in zip(grid.rows[start:], grid.numbers[start:], strict=True):
        cells = row[:width] + [""] * (width - len(row))
        text, first = _only_text(row), next(filter(None, row), "")
        merged = len(set(cells)) == 1 and " " in text
        lone = width > 1 and text and (merged or sum(map(bool, row)) == 1)
        pictured = not merged and any(
            cells[i] not in ("", first) or lone for i in pictures if cells[i]
        )
        summary = _SUMMARY.fullmatch(first) and not any(parse_eye(cells[i]) for i in eyes)
        footnote = lone and grid.index is None  # a frame's row with one cell is still a row
        if row in header or ((footnote or summary) and not pictured):
            message = "left out: it is a header, a total or a single cell."
            where = row_name(grid.label, number, grid.index)
            problems.append(Problem("row without data", where, message, False))
        elif not grid.worksheet and len(row) > spanned and any(row[width:]):
            raise BinoculaError(
                f"{grid.label} row {number} has {len(row)} cells under {width} headers, so its "
                "values are shifted. Put quotation marks around any cell that holds the "
                "separator, such as 26,1."
            )
        else:
            rows.append(cells)
            numbers.append(number)
    body = pd.DataFrame(rows, index=numbers, columns=range(width), dtype=object)
    return _filled_down(body, columns) if fill_down else body


def _only_text(row: list[str]) -> str:
    texts = set(row) - {""}
    return texts.pop() if len(texts) == 1 else ""


def _filled_down(body: pd.DataFrame, columns: list[Column]) -> pd.DataFrame:
    """An empty patient is the one above, and so is an empty visit of the same patient."""
    patient = pd.Series(0, body.index)
    for field in ("patient", "visit"):
        for index in {column.index for column in columns if column.field == field}:
            cells = body[index].mask(body[index].isin(["", '"', "〃"]))
            body[index] = cells.groupby(patient).ffill().fillna("")
            patient = body[index] if field == "patient" else patient
    return body
