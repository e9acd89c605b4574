"""Finding the rows of a sheet that are its header."""

import re
from collections.abc import Collection
from itertools import pairwise, zip_longest

from binocula.data.eyes import parse_eye, split_eye
from binocula.data.fields import CLEAR_NAMES, POSSIBLE_NAMES, UNITS, field_of, key_of

_KNOWN = CLEAR_NAMES.keys() | POSSIBLE_NAMES.keys()
_SEARCHED_ROWS = 40


def find_header(
    rows: list[list[str]], named: Collection[str]
) -> tuple[int, list[list[str]]] | None:
    """The index of the first row of data, and each column's headers from top to bottom.

    The header is the row with the most names that are known, or that the user `named`.
    """
    expected = _KNOWN | set(map(key_of, filter(None, named)))

    def recognised(row: list[str]) -> int:
        return len({cell for cell in row if {key_of(cell), key_of(split_eye(cell)[1])} & expected})

    scores = [recognised(row) for row in rows[:_SEARCHED_ROWS]]
    if not max(scores, default=0):
        return None
    first = last = scores.index(max(scores))
    while first and (
        any(map(parse_eye, rows[first - 1])) or _continues(rows[first - 1], rows[first])
    ):
        first -= 1
    while last + 1 < len(rows) and (
        _continues(rows[last + 1], rows[last]) or _divides_groups(rows[last + 1], rows[last])
    ):
        last += 1
    return last + 1, _stacks(rows[first : last + 1])


def _continues(row: list[str], neighbour: list[str]) -> bool:
    """Whether `row` belongs to the same header: words only, and merged with its neighbour."""
    if any(re.match(r"\W?\d|.*\.\w{3,4}$", cell) for cell in row):
        return False
    pairs = list(zip_longest(row, neighbour, fillvalue=""))
    if any(parse_eye(a) and field_of(b) == "eye" for a, b in pairs):
        return False
    if len(set(row) - {""}) == 1:
        return all(key_of(a) in UNITS or (key_of(a) in _KNOWN and not b) for a, b in pairs)
    lead, beside = next(pair for pair in pairs if any(pair))
    return not lead or lead == beside or (not beside and key_of(lead) in _KNOWN)


def _divides_groups(row: list[str], above: list[str]) -> bool:
    """Whether `row` adds text only under headers that span several columns, as 0, 1, 2 under VF."""
    cells, headers = zip(*zip_longest(row, above, fillvalue=""), strict=True)
    continued = [i > 0 and headers[i] in ("", headers[i - 1]) for i in range(len(headers))]
    spanning = [a or b for a, b in pairwise([*continued, False])]
    added = [i for i, cell in enumerate(cells) if cell not in ("", headers[i])]
    return len(added) > 1 and 0 not in added and all(spanning[i] for i in added)


def _stacks(rows: list[list[str]]) -> list[list[str]]:
    """A header spreads over the blanks to its right, if it is an eye or over eyes or numbers."""
    stacks = [list(stack) for stack in zip_longest(*rows, fillvalue="")]
    for left, stack in pairwise(stacks):
        for level, cell in enumerate(stack):
            below = list(filter(None, stack[level + 1 :]))
            spreads = parse_eye(left[level]) or all(parse_eye(b) or b.isdigit() for b in below)
            if not cell and below and spreads:
                stack[level] = left[level]
    return [list(dict.fromkeys(filter(None, stack))) for stack in stacks]
