"""What is wrong with the data, where, and whether it stops training."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from binocula.errors import BinoculaError
from binocula.progress import say

# The kind of note that is about a whole column or folder, and so is always shown in full.
UNUSED = "left unused"


@dataclass(frozen=True)
class Problem:
    """`kind` names the sort of problem without identifying anyone, so a report can count it."""

    kind: str
    where: str
    message: str
    stops: bool = True

    @classmethod
    def skippable(cls, kind: str, where: str, cause: str, skipped: bool) -> Self:
        """A fault of one cell or row, which `--skip-invalid` leaves out."""
        ending = "Left out." if skipped else "Correct it, or pass --skip-invalid to leave it out."
        return cls(kind, where, f"{cause}{'' if cause[-1] == '?' else '.'} {ending}", not skipped)

    def __str__(self) -> str:
        text = f"{self.where}: {self.message}" if self.where else self.message
        return text.replace("\n", "\\n")  # a cell must not pass for a line of its own


@dataclass(frozen=True)
class Exclusion:
    """What one `--exclude` left out. A row counts under the first reason that it meets.

    Attributes:
        reason: the condition as typed.
        images: how many of the `rows` had an image.
        patients: those who lost their last row by it.
    """

    reason: str
    rows: int
    images: int
    patients: int


def say_notes(problems: Sequence[Problem]) -> None:
    for kind, count in Counter(p.kind for p in problems if p.kind != UNUSED).items():
        say(f"Note: {kind} ({count}). `binocula check` lists them.")
    for problem in problems:
        if problem.kind == UNUSED:
            say(f"Note: {problem}")


def raise_stops(problems: Iterable[Problem]) -> None:
    stops = [str(problem) for problem in problems if problem.stops]
    if len(stops) == 1:
        raise BinoculaError(stops[0])
    if stops:
        raise BinoculaError("\n  ".join([f"{len(stops)} problems in the data:", *stops]))
