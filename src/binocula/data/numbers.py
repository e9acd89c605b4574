"""Cells as numbers, flags and refractions. Each parser raises ValueError with the cause."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import partial

import pandas as pd

Parser = Callable[[str], float]

MAX_CYLINDER = 15
MAX_CATEGORIES = 20
_MISSING = {"", "na", "n/a", "n.a.", "#n/a", "nan", "null", "-", "--", ".", "/", "\\n"}
_FLAGS = dict.fromkeys(
    ("yes", "y", "true", "wahr", "vrai", "ja", "oui", "是"), 1.0
) | dict.fromkeys(("no", "n", "false", "falsch", "faux", "nein", "non", "否"), 0.0)
_DASHES = str.maketrans(dict.fromkeys("\u2212\u2010\u2011\u2012\u2013\u2014", "-"))
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([,.' ])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?")
_POWER = r"[+-]? ?(?:\d+(?:[.,]\d+)?|\.\d+)|plano|pl"
_AXIS = r"(?: ?(?:[x×*@]|ax(?:is)?) ?(?P<axis>\d{1,3}) ?°?)?"
_PRESCRIPTION = re.compile(
    rf"(?P<sphere>{_POWER}) ?(?:ds|sph|d|s)?"
    rf"(?:(?: ?/ ?| |(?=[+-]))(?P<cylinder>{_POWER}) ?(?:dc|cyl|d|c)?{_AXIS}| ?/ ?(?:ds|sph))?"
)
# Only its sign tells an unnamed cylinder from a date's month, or from an acuity.
_SIGNED = r"(?=[+-]|0[.,]0+\b)"
_BARE_AXIS = r"(?:,? ?(?:(?:[x×*@]|a(?:x|xis)?) ?:? ?|(?<=[ )]))(?P<axis>\d{1,3}) ?°?)?"
_PRESCRIPTIONS = [
    _PRESCRIPTION,
    re.compile(
        rf"(?P<sphere>{_POWER}) ?d? ?\( ?{_SIGNED}(?P<cylinder>{_POWER}) ?d? ?\){_BARE_AXIS}"
    ),
    re.compile(
        rf"(?P<sphere>{_POWER}) ?d? ?\( ?{_SIGNED}(?P<cylinder>{_POWER}) ?d?{_BARE_AXIS} ?\)"
    ),
    re.compile(
        rf"(?P<sphere>{_POWER})[ /]+{_SIGNED}(?P<cylinder>{_POWER})"
        r"[ /]+(?P<axis>\d{1,3}) ?°?"
    ),
    re.compile(
        rf"s(?:ph(?:ere)?)? ?[:=]? ?(?P<sphere>{_POWER}) ?d?"
        rf"(?:,? ?c(?:yl(?:inder)?)? ?[:=]? ?(?P<cylinder>{_POWER}) ?d?{_BARE_AXIS})?"
    ),
]
_CYLINDER = re.compile(rf"(?P<cylinder>{_POWER}) ?(?:dc|cyl|d|c)?{_AXIS}")


def tidy(text: str) -> str:
    """One spelling for full-width characters, dashes, case and spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_DASHES).casefold().split())


def is_missing(text: str) -> bool:
    return tidy(text) in _MISSING


def is_flag_word(text: str) -> bool:
    return tidy(text) in _FLAGS


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that a column's unambiguous cells use, if they agree; "none" if it is in doubt."""
    marks, large = set(), False
    for cell in cells:
        large |= bool(re.fullmatch(r"[+-]?[1-9]\d\d|.*\.\d{3}\.\d{3}", cell))
        found = re.search(r"([.,])\d+$", cell)
        thousands = _THOUSANDS.fullmatch(cell)
        if found and (not thousands or thousands[3]):
            marks.add(found[1])
    if large and not marks:  # beside 950, the dot of 1.200 may well part thousands
        return "none"
    return marks.pop() if len(marks) == 1 else None


def parse_each(cells: Iterable[str], parser: Parser) -> tuple[dict[str, float], dict[str, str]]:
    """The value of each distinct cell, and the cause for each that has none."""
    values, causes = {}, {}
    for text in set(cells):
        try:
            values[text] = parser(text)
        except ValueError as error:
            causes[text] = str(error)
    return values, causes


def parse_cells(cells: pd.Series, parser: Parser) -> tuple[pd.Series, dict[int, str]]:
    """The values, and the cause for each invalid row."""
    values, causes = parse_each(cells.unique(), parser)
    return cells.map(values).astype(float), cells[cells.isin(causes)].map(causes).to_dict()


def number_parser(cells: pd.Series, measured: bool = False) -> Parser:
    """For one column. One of many values is `measured`, where one of few may hold grades."""
    distinct = cells.unique()
    measured = measured or len(distinct) > MAX_CATEGORIES
    return partial(parse_number, mark=decimal_mark(distinct), measured=measured)


def parse_number(
    text: str, unit: str = "", mark: str | None = None, measured: bool = True
) -> float:
    """A number, perhaps with its unit. `mark` is the column's decimal mark, where known.

    Quantities with a unit are small here, so their comma is always a decimal comma. `None` is a
    gap in what is `measured`; among grades or doses it means something.
    """
    text = tidy(text).removeprefix("'")
    if text in _MISSING or (measured and text == "none"):
        return math.nan
    text = re.sub(r"^([+-]) ", r"\1", text.removesuffix(unit.casefold()).strip())
    if not unit and (grouped := _THOUSANDS.fullmatch(text)):
        separator = grouped[1]
        if grouped[2] or grouped[3] or separator in "' ":
            text = text.replace(separator, "")
        elif separator != (mark or "."):
            raise ValueError(f"could be a decimal or thousands. Write it without {separator!r}")
    text = text.replace(",", ".")
    if not _PLAIN.fullmatch(text) or not math.isfinite(value := float(text)):
        raise ValueError(f"is not a number{f' in {unit}' if unit else ''}")
    return value


def split_limit(text: str) -> tuple[int, str]:
    """-1 and the rest for `<-20`, 1 for `>30`, and 0 for a cell that is no limit."""
    found = re.match(r"'?([<≤])=?|'?[>≥]=?", tidy(text))
    return (-1 if found[1] else 1, tidy(text)[found.end() :]) if found else (0, text)


def parse_flag(text: str) -> float:
    if is_flag_word(text):
        return _FLAGS[tidy(text)]
    if is_missing(text):
        return math.nan
    if not re.fullmatch(r"[01]([.,]0+)?", tidy(text)):
        raise ValueError("is not 0/1, yes/no or true/false (NAME:continuous allows other numbers)")
    return float(tidy(text)[0])


def parse_refraction(text: str) -> float:
    """The spherical equivalent of `-6.25 D`, `plano` or `-5.00DS/-0.75DC×10`."""
    cell = tidy(text).removeprefix("'")
    found = next(filter(None, (form.fullmatch(cell) for form in _PRESCRIPTIONS)), None)
    if not found:
        return parse_number(text, "D")
    marked = found["axis"] or re.search(r"ds|dc|sph|cyl|^s|\(|/ ?([+-]|pl|0[.,]?0*$)", found[0])
    if found["cylinder"] and not marked:  # `6/12` is an acuity, and `-5.00-6.00` a range
        raise ValueError("is not a refraction such as -5.00/-0.75×10")
    return _power(found["sphere"]) + _cylinder(found) / 2


def parse_cylinder(text: str) -> float:
    """A cylinder; blank or `DS` means that there is none."""
    if tidy(text) in ("", "ds", "sph", "sphere"):
        return 0.0
    if text.startswith("#"):  # unlike `NA`, which someone typed, `#N/A` is a lookup that failed
        raise ValueError("is a formula's error")
    found = _CYLINDER.fullmatch(tidy(text).removeprefix("'"))
    return _cylinder(found) if found else parse_number(text, "D")


def _power(text: str) -> float:
    return 0.0 if text.startswith("pl") else parse_number(text.strip(), "D")


def _cylinder(found: re.Match[str]) -> float:
    value = _power(found["cylinder"] or "0")
    if abs(value) > MAX_CYLINDER:
        raise ValueError(f"is a cylinder beyond {MAX_CYLINDER} D: is a decimal point missing?")
    if abs(value) in (9.9, 9.99):
        raise ValueError("looks like a code for a gap")
    if int(found["axis"] or 0) > 180:
        raise ValueError("has an axis beyond 180°")
    return value
