"""A worksheet's filled rows, gathered within the limits: a small file can describe a huge grid."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from functools import cache
from string import ascii_uppercase

MAX_ROWS = 1_000_000
MAX_CELLS = 50_000_000
MAX_COLUMNS = 16_384
_MAX_EMPTY_CELLS = 2_000_000
_INVISIBLE = " \t\r\n\xa0\u3000\u200b\u200e\u200f\u202f\ufeff\x1a"


class SheetTooLargeError(Exception):
    """Says which limit is passed, as the rest of a sentence about the file."""


@dataclass(frozen=True)
class Merge:
    """Rows count from 1 and columns from 0; both ends are included."""

    top: int
    left: int
    bottom: int
    right: int


@dataclass
class Worksheet:
    name: str = ""
    rows: list[list[str]] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    merges: list[Merge] = field(default_factory=list)
    _width: int = 0
    _widest_row: int = 0
    _filled: int = 0

    def add_row(self, number: int, cells: dict[int, str], repeats: int = 1) -> None:
        """Keeps a row that holds anything. `cells` is its text by column, counted from 0."""
        filled = {column: text for column, cell in cells.items() if (text := trimmed(cell))}
        if not filled:
            return
        width = max(filled) + 1
        if width > self._width:
            self._width, self._widest_row = width, number
        self._filled += len(filled) * repeats
        self._check_size(len(self.rows) + repeats)
        row = [""] * width
        for column, text in filled.items():
            row[column] = text
        for repeat in range(repeats):
            self.rows.append(row.copy() if repeat else row)
            self.numbers.append(number + repeat)

    def square_up(self) -> None:
        """Gives all rows one width, and each cell of a merged range the range's text."""
        for row in self.rows:
            row.extend([""] * (self._width - len(row)))
        for merge in self.merges:
            first = bisect_left(self.numbers, merge.top)
            if self.numbers[first : first + 1] == [merge.top]:
                columns = range(merge.left, min(merge.right + 1, self._width))
                for row in self.rows[first : bisect_right(self.numbers, merge.bottom)]:
                    for column in columns:
                        row[column] = self.rows[first][merge.left]

    def _check_size(self, rows: int) -> None:
        check_rows(rows)
        spanned = rows * self._width
        if spanned > _MAX_EMPTY_CELLS + 100 * self._filled:
            cell = f"{column_letters(self._width - 1)}{self._widest_row}"
            where = f" of worksheet {self.name}" if self.name else ""
            raise SheetTooLargeError(
                f"has a stray cell, {cell}{where}, far to the right of its table. Delete that cell"
            )
        check_cells(spanned)


def check_rows(count: int) -> None:
    if count > MAX_ROWS + 1:  # the header is not counted
        raise SheetTooLargeError(f"is over the limit of {MAX_ROWS:,} rows for a sheet")


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise SheetTooLargeError(f"spans over {MAX_CELLS:,} cells. Delete its unused columns")


def trimmed(text: str) -> str:
    return text.strip(_INVISIBLE)


def column_letters(column: int) -> str:
    before, last = divmod(column, 26)
    return (column_letters(before - 1) if before else "") + ascii_uppercase[last]


@cache
def column_index(letters: str) -> int:
    before = column_index(letters[:-1]) + 1 if letters[:-1] else 0
    return 26 * before + ascii_uppercase.index(letters[-1].upper())
