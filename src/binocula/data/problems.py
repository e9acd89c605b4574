"""What is wrong with the data, where, and whether it stops training."""

from collections.abc import Iterable
from dataclasses import dataclass

from binocula.errors import BinoculaError


@dataclass(frozen=True)
class Problem:
    """`kind` names the sort of problem without identifying anyone, so a report can count it."""

    kind: str
    where: str
    message: str
    stops: bool = True

    def __str__(self) -> str:
        return f"{self.where}: {self.message}" if self.where else self.message


def raise_stops(problems: Iterable[Problem]) -> None:
    stops = [str(problem) for problem in problems if problem.stops]
    if len(stops) == 1:
        raise BinoculaError(stops[0])
    if stops:
        raise BinoculaError("\n  ".join([f"{len(stops)} problems in the data:", *stops]))
