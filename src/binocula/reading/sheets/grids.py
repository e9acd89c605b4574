"""Spreadsheets and delimited text, as grids of text cells."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import ZipFile

import pandas as pd

from binocula.data.images.sources import ImageSource
from binocula.errors import BinoculaError
from binocula.reading.sheets.delimited import read_delimited
from binocula.reading.sheets.ods import read_ods
from binocula.reading.sheets.worksheets import SheetTooLargeError, Worksheet
from binocula.reading.sheets.xls import read_xls
from binocula.reading.sheets.xlsx import read_xlsx

SHEET_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xls", ".ods"}
MAX_BYTES = 200_000_000
_MAX_UNPACKED_BYTES = 5 * MAX_BYTES
_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Grid:
    """The rows of one sheet that hold anything, with the numbers that a spreadsheet shows.

    A frame also knows its headers (`stacks`), its rows' labels, and the images that cells name.
    """

    path: Path
    worksheet: str
    rows: list[list[str]]
    numbers: list[int]
    stacks: list[list[str]] | None = None
    index: pd.Index | None = None
    in_memory: Mapping[str, ImageSource] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self.path.name} [{self.worksheet}]" if self.worksheet else self.path.name


def read_grids(path: Path, encoding: str | None = None) -> list[Grid]:
    """One grid for a text file, and one for each visible worksheet that is not empty.

    `encoding` is that of a text file without a byte-order mark. By default it is detected.
    """
    if not path.is_file():
        cause = "is a folder, not a sheet" if path.is_dir() else "does not exist"
        if not path.exists() and str(path) == path.stem:
            cause += ". If it belongs to an option, join the names with commas: se,al"
        raise BinoculaError(f"{path} {cause}.")
    if path.stat().st_size > MAX_BYTES:
        raise BinoculaError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB for a sheet.")
    data = path.read_bytes()
    try:
        is_workbook = data.startswith((_ZIP, _OLE))
        sheets = _workbook(path, data) if is_workbook else [read_delimited(path, data, encoding)]
    except SheetTooLargeError as error:
        raise BinoculaError(f"{path} {error}.") from error
    grids = [Grid(path, sheet.name, sheet.rows, sheet.numbers) for sheet in sheets if sheet.rows]
    if not grids:
        raise BinoculaError(f"{path} is empty.")
    return grids


def _workbook(path: Path, data: bytes) -> list[Worksheet]:
    try:
        sheets = list(read_xls(data) if data.startswith(_OLE) else _zipped_worksheets(data))
    except (SheetTooLargeError, MemoryError):
        raise
    except Exception as error:  # a damaged file fails anywhere in zipfile, xlrd or the XML
        raise BinoculaError(
            f"{path} cannot be opened as a workbook ({error}). "
            "Save it again as xlsx or CSV, without a password."
        ) from error
    for sheet in sheets:
        sheet.square_up()
    return sheets


def _zipped_worksheets(data: bytes) -> Iterator[Worksheet]:
    with ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
            raise SheetTooLargeError(
                f"unpacks to over the limit of {_MAX_UNPACKED_BYTES / 1e9:g} GB. Save it as CSV"
            )
        yield from read_ods(archive) if "content.xml" in archive.namelist() else read_xlsx(archive)
