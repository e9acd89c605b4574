"""The one exception for mistakes that a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class BinoculaError(ValueError):
    """Bad input or settings. The message names the cause and, where it can, the remedy."""


def nearest(name: str, choices: Iterable[str]) -> str:
    """The choices that look most like `name`, for a message."""
    folded = {choice.casefold(): choice for choice in choices}
    return ", ".join(folded[c] for c in get_close_matches(name.casefold(), folded, n=5, cutoff=0))
