"""The one exception for mistakes that a user can put right, and the text of messages."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# Control characters but the new line, and those that reverse the direction of text.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class BinoculaError(ValueError):
    """Bad input or settings. The message names the cause and, where it can, the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


def printable(text: str) -> str:
    """Spells out what a terminal would obey. IDs, headers and file names can hold anything."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def nearest(name: str, choices: Iterable[str]) -> str:
    """The choices that look most like `name`, for a message."""
    folded = {choice.casefold(): choice for choice in choices}
    return ", ".join(folded[c] for c in get_close_matches(name.casefold(), folded, n=5, cutoff=0))
