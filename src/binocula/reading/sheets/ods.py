"""The visible worksheets of an ods file, read a row at a time."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from binocula.reading.sheets.cells import NO_VALUE, clock_text, date_text, number_text
from binocula.reading.sheets.worksheets import MAX_COLUMNS, Merge, SheetTooLargeError, Worksheet

_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "style", "table", "text")
)
_CALC = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"
_ERROR = re.compile(r"#[^#]|Err:\d")
_DURATION = re.compile(r"P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
_SPACES = {f"{_TEXT}s": " ", f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}


def read_ods(archive: ZipFile) -> Iterator[Worksheet]:
    hidden_styles = set()
    sheet, number = Worksheet(), 1
    row_tag, table_tag, style_tag = f"{_TABLE}table-row", f"{_TABLE}table", f"{_STYLE}style"
    with archive.open("content.xml") as xml:
        for _, element in iterparse(xml):
            if element.tag == row_tag:
                repeats = int(element.get(f"{_TABLE}number-rows-repeated", 1))
                _add_row(sheet, element, number, repeats)
                number += repeats
                element.clear()
            elif element.tag == table_tag:
                sheet.name = element.get(f"{_TABLE}name", "")
                if element.get(f"{_TABLE}style-name") not in hidden_styles:
                    yield sheet
                sheet, number = Worksheet(), 1
            elif element.tag == style_tag and _hides(element):
                hidden_styles.add(element.get(f"{_STYLE}name"))


def _hides(style: Element) -> bool:
    return any(properties.get(f"{_TABLE}display") == "false" for properties in style)


def _add_row(sheet: Worksheet, row: Element, number: int, repeats: int) -> None:
    cells, column = {}, 0
    for cell in row:
        # Empty cells are repeated to the sheet's edge, so only those with text are spelled out.
        end = column + int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        if text := _cell(cell):
            if end > MAX_COLUMNS:
                raise SheetTooLargeError(f"has over {MAX_COLUMNS:,} columns in row {number}")
            for repeated in range(column, end):
                cells[repeated] = text
            height = int(cell.get(f"{_TABLE}number-rows-spanned", 1))
            width = int(cell.get(f"{_TABLE}number-columns-spanned", 1))
            if height * width > 1:
                bottom = number + max(height, repeats) - 1
                sheet.merges.append(Merge(number, column, bottom, column + width - 1))
        column = end
    sheet.add_row(number, cells, repeats)


def _cell(cell: Element) -> str:
    kind, has_formula = cell.get(f"{_OFFICE}value-type"), cell.get(f"{_TABLE}formula")
    paragraphs = cell.findall(f"{_TEXT}p")  # not those of a comment, which lie deeper
    shown = "\n".join(map(_paragraph, paragraphs))
    if "error" in (kind, cell.get(f"{_CALC}value-type")) or (has_formula and _ERROR.match(shown)):
        return "#" + (shown or "error").removeprefix("#")
    if kind in ("float", "percentage", "currency") and (value := cell.get(f"{_OFFICE}value")):
        return shown.title() if shown in ("TRUE", "FALSE") else number_text(float(value), shown)
    if kind == "date" and (value := cell.get(f"{_OFFICE}date-value")):
        return date_text(value)
    if kind == "time" and (found := _DURATION.fullmatch(cell.get(f"{_OFFICE}time-value", ""))):
        days, hours, minutes, seconds = (float(part or 0) for part in found.groups())
        return clock_text(((days * 24 + hours) * 60 + minutes) * 60 + seconds)
    if kind == "boolean" and (value := cell.get(f"{_OFFICE}boolean-value")):
        return str(value.lower() in ("true", "1"))
    text = cell.get(f"{_OFFICE}string-value") or shown
    is_empty_text = paragraphs and kind in (None, "string")  # the result of `=""`
    return NO_VALUE if has_formula and not text and not is_empty_text else text


def _paragraph(element: Element) -> str:
    text = element.text or ""
    for child in element:
        count = min(int(child.get(f"{_TEXT}c", 1)), 100)
        text += _SPACES.get(child.tag, "") * count + _paragraph(child) + (child.tail or "")
    return text
