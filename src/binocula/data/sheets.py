"""Spreadsheets and delimited text, as grids of text cells."""

import csv
import io
import zipfile
from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from binocula.data.xlsx import declared_extents, restore_failed_formulas
from binocula.errors import BinoculaError

SHEET_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xls", ".ods"}
MAX_ROWS = 1_000_000
MAX_BYTES = 200_000_000
_MAX_CELLS = 50_000_000
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_INVISIBLE = " \t\r\n\xa0\u3000\u200b\u200e\u200f\u202f\ufeff\x1a"


@dataclass(frozen=True)
class Grid:
    """The rows of one sheet that hold anything, with the numbers that a spreadsheet shows."""

    path: Path
    worksheet: str
    rows: list[list[str]]
    numbers: list[int]

    @property
    def label(self) -> str:
        return f"{self.path.name} [{self.worksheet}]" if self.worksheet else self.path.name


def read_grids(path: Path) -> list[Grid]:
    """One grid for a text file, and one for each visible worksheet that is not empty."""
    if not path.is_file():
        cause = "is a folder, not a sheet" if path.is_dir() else "does not exist"
        if not path.exists() and str(path) == path.stem:
            cause += ". If it belongs to an option, join the names with commas: se,al"
        raise BinoculaError(f"{path} {cause}.")
    if path.stat().st_size > MAX_BYTES:
        raise BinoculaError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB for a sheet.")
    data = path.read_bytes()
    tables = (
        _workbook(path, data) if data.startswith((_ZIP, _OLE)) else {"": _delimited(path, data)}
    )
    grids = []
    for name, table in tables.items():
        rows = ([cell.strip(_INVISIBLE) for cell in row] for row in table)
        filled = {number: row for number, row in enumerate(rows, 1) if any(row)}
        if filled:
            grids.append(Grid(path, name, list(filled.values()), list(filled)))
    if not grids:
        raise BinoculaError(f"{path} is empty.")
    return grids


def _check_size(path: Path, rows: int, columns: int = 1) -> None:
    if rows > MAX_ROWS + 1:
        raise BinoculaError(f"{path} is over the limit of {MAX_ROWS:,} rows for a sheet.")
    if rows * columns > _MAX_CELLS:
        raise BinoculaError(f"{path} spans over {_MAX_CELLS:,} cells. Delete its unused columns.")


def _delimited(path: Path, data: bytes) -> list[list[str]]:
    _check_size(path, max(data.count(b"\n"), data.count(b"\r")))
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=100)
    match = min(matches, key=lambda found: "utf_8" not in found.could_be_from_charset, default=None)
    if match is None or "\0" in (text := str(match)):
        raise BinoculaError(f"{path} is not a sheet. Save it as CSV (UTF-8), xlsx, xls or ods.")

    def regularity(delimiter: str) -> tuple[bool, int, int]:
        rows = islice(csv.reader(io.StringIO(text[:50_000], newline=""), delimiter=delimiter), 60)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        return count > 1, count, width

    delimiter = max("\t;,|", key=regularity)
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    try:
        rows.extend(reader)
    except csv.Error as error:
        raise BinoculaError(
            f"{path.name} row {len(rows) + 1}: a quotation mark is out of place ({error})."
        ) from error
    for number, row in enumerate(rows if reader.line_num > len(rows) else (), 1):
        if any("\n" in cell and cell.count(delimiter) >= max(2, len(row) - 1) for cell in row):
            raise BinoculaError(
                f"{path.name} row {number}: a quotation mark swallows the next rows."
            )
    return rows


def _workbook(path: Path, data: bytes) -> dict[str, list[list[str]]]:
    try:
        if data.startswith(_ZIP):
            for extent in declared_extents(path, data, 5 * MAX_BYTES):
                _check_size(path, *extent)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        tables = {
            name: _cells(path, book.get_sheet_by_name(name, load_merged_cells=True))
            for name in names
        }
        if data.startswith(_ZIP):
            restore_failed_formulas(data, tables)
        return tables
    except (CalamineError, zipfile.BadZipFile) as error:
        raise BinoculaError(
            f"{path} cannot be opened as a workbook ({error}). If it has a password, remove it."
        ) from error


def _cells(path: Path, sheet: CalamineSheet) -> list[list[str]]:
    _check_size(path, sheet.height, sheet.width)
    rows = [[_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or []:
        for row in rows[top : bottom + 1]:
            row[left : right + 1] = rows[top][left : left + 1] * len(row[left : right + 1])
    return rows


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"
    if isinstance(cell, datetime | date):
        return cell.isoformat().removesuffix("T00:00:00")
    return str(cell)
