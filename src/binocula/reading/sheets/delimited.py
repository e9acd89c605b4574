"""CSV and other delimited text, in the encodings that spreadsheets save."""

import csv
import io
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter
from itertools import islice
from pathlib import Path

import chardet

from binocula.errors import BinoculaError
from binocula.reading.sheets.worksheets import Worksheet, check_cells, check_rows, trimmed

_ENCODINGS = (
    *("utf-8", "utf-16-le", "utf-16-be"),
    *("gb18030", "big5hkscs", "cp932", "cp949", "cp1251", "cp1252"),
)
# On a few short cells even a right guess has a low confidence. Below these, many are wrong.
_MIN_CONFIDENCE, _MIN_LEAD = 0.003, 1.3
_WEIGHTS = {"cp1251": 0.2}  # chardet takes the French and Italian à and è for Russian words
_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_CELL = re.compile(rb"[^,;\t\r\n]+[,;\t\r\n]?")
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|meta|table)\b", re.IGNORECASE)
_REMEDY = (
    "Name its encoding with --encoding NAME: gbk (Simplified Chinese), cp950 (Big5), "
    "cp932 (Shift-JIS), cp949 (Korean), cp1251 (Cyrillic), cp1252 (Western European) or another."
)


def read_delimited(path: Path, data: bytes, encoding: str | None) -> Worksheet:
    check_rows(max(data.count(b"\n"), data.count(b"\r")))
    if data.startswith((BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE)):  # the file's own word comes first
        encoding = "utf-8" if data.startswith(BOM_UTF8) else "utf-16"
    text = _decode(path, data, encoding or _detect_encoding(path, data))
    if _MARKUP.match(text):  # as some clinic systems export under the name .xls
        raise BinoculaError(f"{path} is HTML or XML. Open it and save it as xlsx or CSV.")
    if declared := _DECLARED_SEPARATOR.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = max("\t;,|", key=lambda candidate: _regularity(text, candidate))
    check_cells(text.count(separator))
    sheet = Worksheet()
    for number, row in enumerate(_rows(path, text, separator), 1):
        if any(cells := [trimmed(cell) for cell in row]):
            sheet.rows.append(cells)
            sheet.numbers.append(number)
    return sheet


def _detect_encoding(path: Path, data: bytes) -> str:
    telling = data if b"\0" in data else _distinct_foreign_cells(data)  # UTF-16 has zeros
    guesses = chardet.detect_all(
        telling,
        ignore_threshold=True,
        include_encodings=_ENCODINGS,
        compat_names=False,
        no_match_encoding=None,
    )
    scores = {
        name: guess["confidence"] * _WEIGHTS.get(name, 1)
        for guess in guesses
        if (name := guess["encoding"])
    }
    if not scores and b"\0" in data:
        raise BinoculaError(f"{path} is not a sheet. Save it as CSV (UTF-8), xlsx, xls or ods.")
    # Control codes in a short sample pass for binary data: decoding then tells if it is UTF-8.
    if not scores:
        return "utf-8"
    best, *others = sorted(scores, key=scores.__getitem__, reverse=True)
    if scores[best] < max([_MIN_CONFIDENCE, *(_MIN_LEAD * scores[other] for other in others)]):
        raise BinoculaError(f"{path} is not UTF-8, and its encoding is in doubt. {_REMEDY}")
    return best


def _distinct_foreign_cells(data: bytes) -> bytes:
    """Digits and repeats say nothing of the encoding, and would drown the few cells that do."""
    lines = (line for line in data.splitlines(keepends=True) if not line.isascii())
    cells = _CELL.findall(b"".join(islice(lines, 10_000)))
    return b"".join(cell for cell in dict.fromkeys(cells) if not cell.isascii())


def _decode(path: Path, data: bytes, encoding: str) -> str:
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise BinoculaError(f"{path}: {encoding!r} is not a known encoding. {_REMEDY}") from error
    except UnicodeError as error:
        row = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise BinoculaError(f"{path} row {row} is not {encoding} text. {_REMEDY}") from error
    if "\0" in text:
        raise BinoculaError(f"{path} is not {encoding} text. Save it as CSV (UTF-8) or xlsx.")
    return text


def _regularity(text: str, separator: str) -> tuple[bool, int, int]:
    """How well a separator cuts the first rows to one width."""
    rows = islice(csv.reader(io.StringIO(text[:50_000], newline=""), delimiter=separator), 60)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, count = widths.most_common(1)[0] if widths else (0, 0)
    return count > 1, count, width


def _rows(path: Path, text: str, separator: str) -> list[list[str]]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=True)
    rows: list[list[str]] = []
    try:
        rows.extend(reader)
    except csv.Error as error:
        raise BinoculaError(
            f"{path.name} row {len(rows) + 1}: a quotation mark is out of place ({error})."
        ) from error
    for number, row in enumerate(rows if reader.line_num > len(rows) else (), 1):
        if any("\n" in cell and cell.count(separator) >= max(2, len(row) - 1) for cell in row):
            raise BinoculaError(
                f"{path.name} row {number}: a quotation mark swallows the next rows."
            )
    return rows
