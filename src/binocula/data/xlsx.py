"""What calamine does not tell of an xlsx file."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from binocula.errors import BinoculaError

_EXTENT = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_FAILED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?:[^>]* t="e"[^>]*>.*?<v>(.*?)</v>'
    rb'|(?![^>]* t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>)'
)


def declared_extents(path: Path, data: bytes, max_bytes: int) -> Iterator[tuple[int, int]]:
    """Each worksheet's rows and columns, before unpacking it: a small file can hold a huge grid."""
    with ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            if member.file_size > max_bytes:
                raise BinoculaError(f"{path} unpacks to over the limit of {max_bytes / 1e9:g} GB.")
            with archive.open(member) as part:
                if extent := _EXTENT.search(part.read(4096)):
                    yield int(extent[2]), _column_number(extent[1])


def restore_failed_formulas(data: bytes, tables: dict[str, list[list[str]]]) -> None:
    """Errors and formulas without a value come as blanks, and a blank cylinder would mean 0."""
    with ZipFile(io.BytesIO(data)) as archive:
        for name, member in _worksheets(archive):
            rows = tables.get(name, [])
            for letters, number, error in _FAILED.findall(archive.read(member)):
                column = _column_number(letters) - 1
                for row in rows[int(number) - 1 : int(number)]:
                    row.extend([""] * (column + 1 - len(row)))
                    row[column] = error.decode() or "(a formula without a value)"


def _worksheets(archive: ZipFile) -> Iterator[tuple[str, str]]:
    if "xl/workbook.xml" in archive.namelist():
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(
            ".//{*}sheet"
        ):
            target = targets[next(v for key, v in sheet.items() if key.endswith("}id"))]
            yield sheet.get("name", ""), target[1:] if target.startswith("/") else f"xl/{target}"


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
