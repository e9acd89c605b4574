"""The visible worksheets of an xlsx or xlsm file, read a row at a time."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from string import digits
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser, fromstring, iterparse
from zipfile import ZipFile

from binocula.reading.sheets.cells import NO_VALUE, builtin_format, date_text, excel_text
from binocula.reading.sheets.worksheets import Merge, Worksheet, check_rows, column_index

_ESCAPE = re.compile(r"_x(00[0-9A-Fa-f]{2})_")
_TRUE = ("1", "true")


@dataclass(frozen=True)
class _Book:
    """What the cells of all worksheets refer to."""

    namespace: str
    strings: list[str]
    formats: dict[str | None, str]
    from_1904: bool
    uncalculated: bool

    @cached_property
    def value_tag(self) -> str:
        return f"{self.namespace}v"

    @cached_property
    def inline_tag(self) -> str:
        return f"{self.namespace}is"

    @cached_property
    def formula_tag(self) -> str:
        return f"{self.namespace}f"


def read_xlsx(archive: ZipFile) -> Iterator[Worksheet]:
    workbook_part = dict(_links(archive, "").values())["officeDocument"]
    links = _links(archive, workbook_part)
    parts = dict(links.values())
    workbook = fromstring(archive.read(workbook_part))
    book = _Book(
        namespace=workbook.tag.removesuffix("workbook"),
        strings=_strings(archive, parts["sharedStrings"]) if "sharedStrings" in parts else [],
        formats=_formats(fromstring(archive.read(parts["styles"]))) if "styles" in parts else {},
        from_1904=_is_set(workbook, "workbookPr", "date1904"),
        uncalculated=_is_set(workbook, "calcPr", "fullCalcOnLoad"),
    )
    for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
        if sheet.get("state", "visible") == "visible":
            link = next((value for key, value in sheet.items() if key.endswith("}id")), "")
            yield _worksheet(archive, links[link][1], sheet.get("name", ""), book)


def _links(archive: ZipFile, part: str) -> dict[str, tuple[str, str]]:
    """The kind and the archive member of each part that this one links to, by the link's id."""
    members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
    folder, name = posixpath.split(part.replace("\\", "/"))
    listing = members[posixpath.join(folder, "_rels", f"{name}.rels").lower()]
    links = {}
    for link in fromstring(archive.read(listing)):
        target = posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/")
        if member := members.get(target.lower()):
            links[link.attrib["Id"]] = posixpath.basename(link.attrib["Type"]), member
    return links


def _is_set(workbook: Element, tag: str, attribute: str) -> bool:
    return any(element.get(attribute) in _TRUE for element in workbook.iterfind(f"{{*}}{tag}"))


def _strings(archive: ZipFile, part: str) -> list[str]:
    strings = []
    with archive.open(part) as xml:
        for _, element in iterparse(xml):
            if element.tag.endswith("}si"):
                strings.append(_string(element))
                element.clear()
    return strings


def _string(element: Element) -> str:
    """The runs of text, without the phonetic guides of Japanese."""
    text = ""
    for child in element:
        if child.tag.endswith("}t"):
            text += child.text or ""
        elif child.tag.endswith("}r"):
            text += child.findtext("{*}t", "")
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text) if "_x" in text else text


def _formats(styles: Element) -> dict[str | None, str]:
    """The number format of each cell style. A cell that names no style has the first."""
    custom = {
        element.get("numFmtId"): element.get("formatCode")
        for element in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    formats: dict[str | None, str] = {}
    for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
        number = style.get("numFmtId", "0")
        formats[str(index)] = custom.get(number) or builtin_format(int(number))
    return formats | {None: formats.get("0", "General")}


def _worksheet(archive: ZipFile, part: str, name: str, book: _Book) -> Worksheet:
    _count_rows_quickly(archive, part)
    sheet, number = Worksheet(name), 0
    row_tag, merge_tag = f"{book.namespace}row", f"{book.namespace}mergeCell"
    for element in _entries(archive, part):
        if element.tag == row_tag:
            number = int(element.get("r", number + 1))
            sheet.add_row(number, _row(element, book))
        elif element.tag == merge_tag:
            first, _, last = element.attrib["ref"].partition(":")
            sheet.merges.append(Merge(*_position(first), *_position(last or first)))
    return sheet


def _entries(archive: ZipFile, part: str) -> Iterator[Element]:
    """A worksheet's rows, merges and such, each dropped once read. `iterparse` is much slower."""
    builder = TreeBuilder()
    document = builder.start("document", {})
    parser = XMLParser(target=builder)
    with archive.open(part) as xml:
        while block := xml.read(2**13):
            parser.feed(block)
            for section in document.iterfind("*/*"):
                yield from section[:-1]  # the last may be unfinished
                del section[:-1]
    parser.close()
    yield from document.iterfind("*/*/*")


def _count_rows_quickly(archive: ZipFile, part: str) -> None:
    """Refuses most worksheets of too many rows without the time that parsing them takes."""
    count = 0
    with archive.open(part) as xml:
        while block := xml.read(2**22):
            count += block.count(b"</v></c></row>") + block.count(b"</is></c></row>")
            check_rows(count)


def _position(reference: str) -> tuple[int, int]:
    letters = reference.rstrip(digits)
    return int(reference[len(letters) :]), column_index(letters)


def _row(row: Element, book: _Book) -> dict[int, str]:
    cells, column = {}, -1
    for cell in row:
        reference = cell.get("r")
        column = column_index(reference.rstrip(digits)) if reference else column + 1
        if len(cell) or cell.get("t") == "e":
            cells[column] = _cell(cell, book)
    return cells


def _cell(cell: Element, book: _Book) -> str:
    kind, value = cell.get("t", "n"), cell.findtext(book.value_tag)
    if kind == "e":
        return "#" + (value or "error").removeprefix("#")
    if kind == "inlineStr" and (inline := cell.find(book.inline_tag)) is not None:
        return _string(inline)
    if cell.find(book.formula_tag) is not None:
        # A program that writes formulas without calculating them leaves nothing, or 0.
        is_placeholder = book.uncalculated and value in ("", "0")
        if is_placeholder or value is None or (not value and kind != "str"):
            return NO_VALUE
    if not value:
        return ""
    if kind == "n":
        return excel_text(float(value), book.formats.get(cell.get("s"), "General"), book.from_1904)
    if kind == "s":
        return book.strings[int(value)]
    if kind == "b":
        return str(value in _TRUE)
    return date_text(value.removesuffix("Z")) if kind == "d" else value
