"""Finding a sheet's header, and what each column stands for."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise, zip_longest

from binocula.data.eyes import parse_eye, split_eye
from binocula.data.numbers import tidy

# For each field: its usual headers, then after `|` those that count only if nothing better does.
_HEADERS = {
    "patient": "patientid patientno patientnumber subject subjectid participant participantid pid "
    "mrn 患者 患者编号 病历号 | id caseid studyid 编号",
    "eye": "laterality eyeside odos osod rl lr 眼别 | side 眼",
    "view": "",
    "visit": "visitid visitno visitnumber visitdate examdate 检查日期 | date timepoint 日期",
    "image": "imagepath imagefile imagename fundus fundusimage photo photograph img 图像 图片 "
    "| file filename filepath path",
    "se": "sed sphericalequivalent sphericalequivalentd sphericalequivalence spheq "
    "等效球镜 | ser refraction rx refractiveerror 屈光度",
    "al": "almm axiallength axiallengthmm axl 眼轴 眼轴长度",
    "sphere": "sph sphered 球镜 | ds s",
    "cylinder": "cyl cylinderd 柱镜 | dc c",
    "high_myopia": "highmyopia 高度近视",
}
_FIELDS = {
    header: (field, rank)
    for field, known in _HEADERS.items()
    for rank, headers in enumerate([field, *known.split("|")], 1)
    for header in headers.split()
}
_OTHER = 4  # the rank of a header that is not a known field's
_UNITS = {
    "",
    "d",
    "mm",
    "years",
    "yrs",
    "mmhg",
    "deg",
    "dpt",
    "diopters",
    "dioptres",
    "odos",
    "yesno",
}
_BRACKETS = re.compile(r"\(.*?\)|\[.*?\]")
_SEARCHED_ROWS = 40


@dataclass(frozen=True)
class Column:
    """Of several columns for a field the lowest `rank` is taken; up to 0 is the user's choice."""

    index: int
    header: str
    field: str
    rank: int
    eye: str | None = None

    @property
    def letter(self) -> str:
        letters, number = "", self.index + 1
        while number:
            number, digit = divmod(number - 1, 26)
            letters = chr(65 + digit) + letters
        return letters


@cache
def _key(header: str) -> str:
    """A header without its case, punctuation and unit. `IOP (pre)` stays apart from `IOP`."""

    def qualifier(brackets: re.Match[str]) -> str:
        inside = _letters(brackets[0])
        return "" if inside in _UNITS or (len(inside) < 3 and not parse_eye(inside)) else inside

    return _letters(_BRACKETS.sub(qualifier, tidy(header))) or _letters(header)


def _qualified_field(header: str) -> tuple[str, int] | None:
    """`SE (cycloplegic)` serves as SE if nothing better does; `SE (OD)` is one eye's only."""
    known = _FIELDS.get(_letters(_BRACKETS.sub("", tidy(header))))
    return (known[0], 3) if known and not split_eye(header)[0] else None


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", tidy(text))


def field_of(name: str) -> str:
    """The field that a header, or a name typed by the user, stands for."""
    field, rank = _FIELDS.get(_key(name), ("", _OTHER))
    return field if rank < 3 else _key(name)


def find_header(
    rows: list[list[str]], wanted: Collection[str], chosen: Mapping[str, str]
) -> tuple[int, list[Column]] | None:
    """The index of the first row of data, and the columns; None if no row looks like a header."""
    expected = {*_FIELDS, *map(_key, wanted), *map(_key, chosen.values())}

    def recognised(row: list[str]) -> int:
        return len({cell for cell in row if {_key(cell), _key(split_eye(cell)[1])} & expected})

    scores = [recognised(row) for row in rows[:_SEARCHED_ROWS]]
    if not max(scores):
        return None
    first = last = scores.index(max(scores))
    while first and (
        any(map(parse_eye, rows[first - 1])) or _continues(rows[first - 1], rows[first])
    ):
        first -= 1
    while last + 1 < len(rows) and _continues(rows[last + 1], rows[last]):
        last += 1
    stacks = _stacks(rows[first : last + 1])
    plain = [_column(index, parts, chosen, False) for index, parts in enumerate(stacks)]
    by_eye = [_column(index, parts, chosen, True) for index, parts in enumerate(stacks)]
    wide = [_settled(a, b, by_eye) for a, b in zip(by_eye, plain, strict=True)]
    ranks = [column.rank for column in plain if column.field in ("eye", "view")]
    if ranks and (min(ranks) < 3 or len({column.eye for column in wide} - {None}) < 2):
        return last + 1, plain
    # Beside both eyes' columns, these can be neither eye's: `Side`, or one `SE` for the row.
    shared = ("eye", "se", "al", "sphere", "cylinder") if any(c.eye for c in wide) else ()
    return last + 1, [
        replace(c, field=f"{c.field} ", rank=_OTHER) if c.field in shared and not c.eye else c
        for c in wide
    ]


def _continues(row: list[str], neighbour: list[str]) -> bool:
    """Whether `row` belongs to the same header: words only, and merged with its neighbour."""
    if any(re.match(r"\W?\d|.*\.\w{3,4}$", cell) for cell in row):
        return False
    pairs = list(zip_longest(row, neighbour, fillvalue=""))
    if any(parse_eye(a) and field_of(b) == "eye" for a, b in pairs):
        return False
    if len(set(row) - {""}) == 1:
        return all(_key(a) in _UNITS or (_key(a) in _FIELDS and not b) for a, b in pairs)
    lead, beside = next(pair for pair in pairs if any(pair))
    return not lead or lead == beside or (not beside and _key(lead) in _FIELDS)


def _stacks(rows: list[list[str]]) -> list[list[str]]:
    """Each column's headers from top to bottom. An eye spreads over the blanks to its right."""
    stacks = [list(stack) for stack in zip_longest(*rows, fillvalue="")]
    for left, stack in pairwise(stacks):
        for level, cell in enumerate(stack):
            below = stack[level + 1 :]
            spreads = parse_eye(left[level]) or all(map(parse_eye, filter(None, below)))
            if not cell and any(below) and spreads:
                stack[level] = left[level]
    return [list(dict.fromkeys(filter(None, stack))) for stack in stacks]


def _column(index: int, parts: list[str], chosen: Mapping[str, str], by_eye: bool) -> Column:
    header = " ".join(parts)
    split = [split_eye(part) if by_eye else (None, part) for part in parts]
    eye = next((eye for eye, _ in split if eye), None)
    keys = [_key(rest) for _, rest in reversed(split)]
    for name, wanted in chosen.items():
        if _letters(wanted) in (*keys, *map(_letters, parts), _letters(header)):
            own_eye, field = split_eye(name) if by_eye else (None, name)
            exact = _letters(wanted) == _letters(header)
            return Column(index, header, field_of(field), -exact, own_eye or eye)
    key = next((key for key in keys if key not in _UNITS), keys[0] if keys else "")
    joined = "".join(reversed(keys))
    field, rank = (
        _FIELDS.get(key)
        or _FIELDS.get(joined)
        or _qualified_field(" ".join(rest for _, rest in split))
        or (key, _OTHER)
    )
    return Column(index, header, field, rank, eye)


def _settled(column: Column, plain: Column, others: list[Column]) -> Column:
    """A header names an eye only if its field is known or the fellow eye has the same field."""
    if not column.eye:
        return column
    if column.field in ("patient", "visit"):
        return replace(column, eye=None)
    paired = any(o.field == column.field and o.eye not in (None, column.eye) for o in others)
    if column.field and (paired or column.rank < _OTHER):
        return column
    return replace(plain, field=plain.field if column.field else "")
