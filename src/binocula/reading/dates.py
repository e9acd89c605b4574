"""Dates as people write them.

A text gives every day that it may mean, as ISO text: `3/4/2021` gives two. A month or a year gives
the start of such a text, as `2021-03`.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache

from dateutil import parser

Days = frozenset[str]

ORDERS = ("dmy", "mdy", "ymd")

_TIME_OF_DAY = re.compile(
    r"(?<=[\d日.])(?:T|,? +(?:at |[上下]午 ?)?|(?<=日))\d{1,2}[:h]\d\d.*"
    r"|(?<=\d{4}) \d{1,2}\.\d\d(?:\.\d\d)?$|(?<=^\d{8})[T_ -]?\d{6}(?:\.\d+)?Z?$"
)
_ENOUGH = 10  # dates, for their span to say something
_YEAR = r"(?:19|20)\d\d"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NUMERIC = re.compile(r"(\d{1,4})[-/._ 年] ?(\d{1,2})[-/._ 月] ?(\d{1,4})[.日]?")
_WEEKDAY = re.compile(r"^'|,? ?\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b\.?,? ?", re.IGNORECASE)
_IN_NAME = re.compile(
    rf"(?<!\d)(?:{_YEAR}([-_.]?)\d\d\1\d\d|\d\d?([-.])\d\d?\2{_YEAR}|\d\d?-?{_MONTH}-?(?:\d\d){{1,2}})"
    r"(?!\d)",
    re.IGNORECASE,
)
_SPREADSHEET_EPOCH = date(1899, 12, 30)

VISIT_NAME = re.compile(
    r"(?<![a-z\d])(baseline|follow[ _-]?up[ _-]?\d*|基线|随访\d*"
    r"|(visit|wave|round|year|month|week|fu|v)[ _-]?\d{1,2}|\d{1,2}[ _-]?(year|month|week)s?)"
    r"(?![a-z\d])",
    re.IGNORECASE,
)


def visit_in_title(title: str) -> str:
    """The part of a file's or worksheet's name that says when: `Baseline`, `Year 2` or `2024`."""
    found = VISIT_NAME.search(title) or re.search(rf"(?<!\d){_YEAR}(?!\d)", title)
    return find_date(title)[1] or (found[0] if found else "")


@lru_cache(2**16)
def without_time(text: str) -> str:
    return _TIME_OF_DAY.sub("", text)


def column_days(cells: Iterable[str], stated: str | None = None) -> dict[str, Days]:
    """Each distinct cell's days, under the orders of day, month and year that fit all cells.

    The `stated` order settles what the cells leave open.
    """
    readings = {cell: _readings(cell) for cell in set(cells)}
    ordered = [found for found in readings.values() if found and "" not in found]
    orders = set(ORDERS).intersection(*ordered)
    if stated and (stated in orders or not orders):
        orders = {stated}
    elif len(orders) > 1 and not _may_start_with_year(ordered, orders):
        orders.discard("ymd")
    return {
        cell: frozenset(day for order, day in found.items() if order in orders)
        or frozenset(found.values())
        for cell, found in readings.items()
    }


def _may_start_with_year(readings: list[dict[str, str]], orders: set[str]) -> bool:
    """A short year seldom comes first. But `24/03/31` as 2031 spreads dates over decades."""

    def years(order: str) -> int:
        return len({found[order][:4] for found in readings})

    return (
        "ymd" in orders
        and len(readings) >= _ENOUGH
        and years("ymd") < min(map(years, orders - {"ymd"}))
    )


@lru_cache(2**16)
def days_of(text: str) -> Days:
    return column_days([text])[text]


def is_date(text: str) -> bool:
    return is_whole_date(days_of(text))


@lru_cache(2**16)
def is_open_to_doubt(text: str) -> bool:
    return len(set(_readings(text).values())) > 1


def from_serial(text: str) -> str:
    """The day of a spreadsheet's count of days, which starts with five digits."""
    return (_SPREADSHEET_EPOCH + timedelta(int(text[:5]))).isoformat()


def ambiguity(text: str, source: str = "", days: Days = frozenset()) -> str:
    """The cause and remedy for a date that its column does not settle."""
    meant = " or ".join(sorted(days or days_of(text)))
    return (
        f"{text!r} may be {meant}, and the other dates of its column do not say which. Pass "
        "--date-order dmy if the day comes first, mdy if the month does, or ymd"
        + (f"; for this source alone, --date-order '{source}=dmy'." if source else ".")
    )


@lru_cache(1024)
def find_date(name: str) -> tuple[Days, str]:
    """The date in a file's or folder's name, and its text there."""
    for found in _IN_NAME.finditer(name):
        if days := days_of(found[0]):
            return days, found[0]
    return frozenset(), ""


def may_coincide(first: Collection[str], second: Collection[str]) -> bool:
    return any(a.startswith(b) or b.startswith(a) for a in first for b in second)


@lru_cache(2**16)
def is_whole_date(days: Days) -> bool:
    return any(len(day) == len("2021-03-04") for day in days)


@lru_cache(2**16)
def _readings(text: str) -> dict[str, str]:
    """The day under each order that is possible; under "" if the text leaves no choice."""
    text = without_time(unicodedata.normalize("NFKC", text)).strip()
    if re.fullmatch(r"[34]\d{4}([.,]\d+)?", text):  # from 1982 to 2036
        return {"": from_serial(text)}
    if re.fullmatch(r"\d{8}", text):
        whole = _numeric(text[:4], text[4:6], text[6:])
        return whole or _numeric(text[:2], text[2:4], text[4:])
    if found := _NUMERIC.fullmatch(_WEEKDAY.sub("", text)):
        return _numeric(*found.groups())
    if re.fullmatch(rf"{_YEAR}[-/]\d\d?|\d\d?/{_YEAR}", text) or re.search(f"(?i){_MONTH}", text):
        with suppress(ValueError, OverflowError):
            # What the text leaves out comes from the default, and so differs between the two.
            a, b = (
                parser.parse(text, default=default, dayfirst=True).date().isoformat()
                for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
            )
            if known := next((a[:end] for end in (10, 7) if a[:end] == b[:end]), ""):
                year = known[:4] if known[:4] in text else known[2:4]
                return {"": f"{_full_year(year)}{known[4:]}"}
    found = re.search(rf"(?<![\dA-Za-z]){_YEAR}(?!\d)", text)
    return {"": found[0]} if found else {}


def _full_year(year: str) -> int:
    """Of two digits, the latest that is not years ahead: `58` is a birth in 1958."""
    if len(year) != 2:
        return int(year)
    return int(year) + (2000 if 2000 + int(year) <= date.today().year + 1 else 1900)


def _numeric(a: str, b: str, c: str) -> dict[str, str]:
    orders = {"": (a, b, c)} if len(a) > 2 else {"dmy": (c, b, a), "mdy": (c, a, b)}
    if len(a) == len(c) == 2:
        orders["ymd"] = (a, b, c)
    found = {}
    for order, (year, month, day) in orders.items():
        with suppress(ValueError):
            full = _full_year(year)
            if 1900 <= full < 2100:
                found[order] = date(full, int(month), int(day)).isoformat()
    return found
