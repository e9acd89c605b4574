"""Which of a sheet's columns give the refraction, and which others might."""

import re
from collections.abc import Iterator

import pandas as pd

from binocula.data import numbers
from binocula.data.fields import REFRACTION, words_of
from binocula.data.problems import UNUSED, Problem
from binocula.errors import BinoculaError
from binocula.outcomes import SE
from binocula.reading.sheets.columns import Claim, Column, are_dioptres
from binocula.reading.sheets.tables import Part, Table
from binocula.reading.unused import sample_of

_MENTION = re.compile(r"\b(sph\w*|cyl\w*|ser?|refract\w*|rx|ds|dc)\b|球镜|柱镜|屈光")
_ROUNDING = 0.13  # an SE is often rounded to a quarter


def uses_sphere(part: Part) -> bool:
    """Whether SE comes from sphere and cylinder rather than from a column of its own."""
    if "sphere" not in part.fields:
        return False
    return part.claim("sphere") <= Claim.CHOSEN or part.claim(SE) >= Claim.GUESS


def check_cylinder(part: Part) -> None:
    if "cylinder" not in part.fields:
        raise BinoculaError(
            f"{part.label} has a sphere but no cylinder. Name it with --column "
            "cylinder=HEADER, or use --column se=HEADER if the sphere is already the SE."
        )


def mentions_refraction(header: str) -> bool:
    return bool(_MENTION.search(" ".join(words_of(header))))


def agree(first: pd.Series, second: pd.Series) -> bool:
    """Whether two columns hold one refraction, but for a few slips."""
    gaps = (first - second).abs().dropna()
    return bool((gaps > _ROUNDING).sum() <= 0.1 * len(gaps))


def second_refractions(
    table: Table, part: Part, rows: pd.Series, values: pd.Series, used: list[str]
) -> Iterator[Problem]:
    """Names other refractions. They stop the reading unless a column is plainly headed SE."""

    def differs(column: Column) -> bool:
        cells = table.cells[column.field][rows]
        if not (mentions_refraction(column.header) and are_dioptres(sample_of(cells))):
            return False
        other = numbers.parse_cells(cells, numbers.parse_refraction)[0]
        return not ((other + values).notna().any() and agree(other, values))

    claim = part.claim("sphere" if uses_sphere(part) else SE)
    rivals = [column.header for column in part.unused(used) if differs(column)]
    if rivals and claim > Claim.CHOSEN:
        taken = [part.fields[f][0].header for f in REFRACTION if f in used]
        message = (
            f"SE is read from {_listed(taken)}, but {_listed(rivals)} may be a second refraction. "
            "Choose with --column se=HEADER, or --column sphere=HEADER --column cylinder=HEADER."
        )
        yield Problem(UNUSED, part.label, message, uses_sphere(part) or claim == Claim.GUESS)


def _listed(headers: list[str]) -> str:
    return " and ".join(map(repr, headers))
