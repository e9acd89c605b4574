"""Small pieces of the sentences that users read."""

import re
import shlex
from collections.abc import Iterable


def listed(parts: Iterable[str]) -> str:
    """As in `a, b and c`."""
    *others, last = [*parts] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def quoted(argument: str) -> str:
    """As it can be pasted into a shell. Windows knows only double quotes."""
    if re.fullmatch(r"[\w=+:./-]+", argument):
        return argument
    return shlex.quote(argument) if re.search(r'["$`!\\]', argument) else f'"{argument}"'


def column_option(field: str, header: str) -> str:
    return f"--column {quoted(f'{field}={header}')}"
