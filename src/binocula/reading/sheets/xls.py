"""The visible worksheets of an xls file."""

import io
from collections.abc import Iterator

import xlrd

from binocula.reading.sheets.cells import NO_VALUE, builtin_format, excel_text
from binocula.reading.sheets.worksheets import Merge, Worksheet

# The RECALCID record, which a program writes only if it has calculated the formulas.
_CALCULATED = b"\xc1\x01\x08\x00\xc1\x01"


def read_xls(data: bytes) -> Iterator[Worksheet]:
    book = xlrd.open_workbook(
        file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )
    formats = [
        book.format_map[style.format_key].format_str or builtin_format(style.format_key)
        for style in book.xf_list
    ]
    # A formula that was never calculated is stored as one whose result is empty text.
    empty_text = "" if _CALCULATED in data else NO_VALUE

    def text(cell: xlrd.sheet.Cell) -> str:
        if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            return excel_text(float(cell.value), formats[cell.xf_index], bool(book.datemode))
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code.get(cell.value, "#error")
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return str(bool(cell.value))
        return (cell.value or empty_text) if cell.ctype == xlrd.XL_CELL_TEXT else ""

    for page in book.sheets():
        if page.visibility == 0:
            sheet = Worksheet(page.name)
            for number, row in enumerate(page.get_rows(), 1):
                sheet.add_row(number, dict(enumerate(map(text, row))))
            for top, below, left, beyond in page.merged_cells:
                sheet.merges.append(Merge(top + 1, left, below, beyond - 1))
            yield sheet
