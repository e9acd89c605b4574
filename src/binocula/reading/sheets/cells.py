"""A workbook's numbers as text. The number format tells a code or a date from a quantity."""

import re
from functools import lru_cache

from xlrd.formatting import FDT, std_format_code_types, std_format_strings
from xlrd.xldate import xldate_as_datetime

NO_VALUE = "#formula without a value"

# In a format: quoted or escaped text, spacing, a colour or condition, or any one character.
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|General|.', re.IGNORECASE)
_PLACEHOLDERS = ("0", "#", "?")
_CODE = re.compile(r"^\D*0[\d -]*\d|^(?:[^\W\d]|#)\D*\d|\d[-/]\d")
_QUANTITY = re.compile(r"\d[.,]\d|%|^[+\-−(]")
_SIGN = re.compile(r"([+\-−]) *[\d.,]*\d")


def number_text(value: float, shown: str) -> str:
    """A number in full, unless it is shown as a code such as `007`, or with the other sign."""
    full, shown = f"{value:z.15g}", shown.strip()
    if not shown or shown == full:
        return full
    sign = _SIGN.match(shown)
    if sign and value and (sign[1] == "+") != (value > 0):
        return f"#stored as {full} but shown as {shown}"
    is_code = _CODE.search(shown) and not _QUANTITY.search(shown)
    return shown if is_code and value >= 0 and value.is_integer() else full


@lru_cache(maxsize=2**14)
def excel_text(value: float, number_format: str, from_1904: bool) -> str:
    """The text of a number in an xlsx or xls file, which keep dates as numbers too."""
    if number_format == "General":
        return f"{value:z.15g}"
    date_letters = _date_letters(number_format)
    if not date_letters:
        return number_text(value, _shown(value, number_format))
    if not 0 <= value < 2_957_000:  # the year 9999
        return f"#{value:.15g} formatted as a date"
    if value < 1 or (date_letters & {"h", "s"} and not date_letters & {"y", "d"}):
        return clock_text(value * 86_400)
    return date_text(xldate_as_datetime(value, from_1904).isoformat())


def builtin_format(number: int) -> str:
    """The format that Excel means by a number alone. East Asian dates have no one spelling."""
    if std_format_code_types.get(number) == FDT and number not in std_format_strings:
        return "yyyy-mm-dd"
    return std_format_strings.get(number, "General")


def date_text(iso: str) -> str:
    return iso.partition(".")[0].removesuffix("T00:00:00")


def clock_text(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{second:02}"


@lru_cache(maxsize=1024)
def _sections(number_format: str) -> list[list[str]]:
    """The tokens for positive numbers, then perhaps for negative ones and for zero."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append("#" if token.lower() == "general" else token)
    return [section for section in sections if "@" not in section] or [["#"]]


@lru_cache(maxsize=1024)
def _date_letters(number_format: str) -> set[str]:
    tokens = {token.lower() for token in _sections(number_format)[0]}
    if tokens.intersection(_PLACEHOLDERS) and ":" not in tokens:  # `0.00 mm` has no minutes
        return set()
    elapsed = {"h"} if tokens & {"[h]", "[hh]", "[m]", "[mm]", "[s]", "[ss]"} else set()
    return (tokens & set("ymdhs")) | elapsed


def _shown(value: float, number_format: str) -> str:
    """As a spreadsheet shows a code. Of any other number, only the sign is to be relied on."""
    sections = _sections(number_format)
    if any(token.startswith(("[<", "[>", "[=")) for section in sections for token in section):
        tokens, sign = _section_by_condition(value, sections), "-" * (value < 0)
    elif value < 0 and len(sections) > 1:
        tokens, sign = sections[1], ""
    else:
        tokens, sign = sections[2 if value == 0 and len(sections) > 2 else 0], "-" * (value < 0)
    places = [index for index, token in enumerate(tokens) if token in _PLACEHOLDERS]
    parts = [_literal(token) for token in tokens]
    digits = f"{abs(value):.0f}"
    is_fraction = {"/", "?"} <= set(tokens)
    if places and (is_fraction or {".", ",", "E"} & set(tokens)):
        return sign + "".join(parts[: places[0]]) + f"{abs(value):.2f}"
    for place in reversed(places):
        taken = digits if place == places[0] else digits[-1:]
        parts[place] = taken or ("0" if tokens[place] == "0" else "")
        digits = digits[:-1]
    return sign + "".join(parts)


def _section_by_condition(value: float, sections: list[list[str]]) -> list[str]:
    """The first section whose condition holds, as in `[<=9999999]000-0000;(000) 000-0000`."""
    for section in sections:
        condition = re.search(r"\[([<>=]+)(-?[\d.]+)\]", "".join(section))
        if not condition:
            return section
        bound = float(condition[2])
        if ("<" if value < bound else ">" if value > bound else "=") in condition[1]:
            return section
    return ["#"]


def _literal(token: str) -> str:
    if token[0] in "_*[":
        return ""
    return token.strip('"').removeprefix("\\")
