"""Conditions such as `al>=26` or `site=B`. Nothing is evaluated as code."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from binocula.errors import BinoculaError

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_SPELLINGS = {"==": "=", "≤": "<=", "≥": ">=", "≠": "!="}
_CONDITION = re.compile(rf"([^=<>!≤≥≠]+)({'|'.join([*_SPELLINGS, *COMPARISONS])})(?![=<>])(.*)")


@dataclass(frozen=True)
class Condition:
    column: str
    comparison: str
    value: str

    @classmethod
    def parse(cls, text: str, usage: str) -> Self:
        """`usage` is the option with an example, for the message."""
        found = _CONDITION.fullmatch(text.strip())
        if not found or not found[1].strip():
            raise BinoculaError(
                f"{text!r} is not COLUMN, one of = != < <= > >=, and a value. Write {usage}, in "
                "quotation marks."
            )
        return cls(found[1].strip(), _SPELLINGS.get(found[2], found[2]), found[3].strip())

    def __str__(self) -> str:
        return f"{self.column}{self.comparison}{self.value}"
