"""Columns that were not read, although they look like an eye, a visit or a second measurement."""

import re
from collections.abc import Collection, Iterator

import pandas as pd

from binocula.data.eyes import parse_eye
from binocula.data.fields import words_of
from binocula.data.numbers import is_missing
from binocula.data.problems import UNUSED, Problem
from binocula.outcomes import AL
from binocula.phrases import column_option
from binocula.reading.dates import days_of, is_whole_date
from binocula.reading.options import ReadingOptions
from binocula.reading.sheets.columns import are_lengths, mostly
from binocula.reading.sheets.tables import Table

_VISIT = re.compile(
    r"\b(visit|event|timepoint|time point|wave|round|session|follow ?up|phase|period|occasion"
    r"|encounter|date|year|month|week|datum|besuch)\b|随访|日期"
)
NOT_A_VISIT = re.compile(r"\b(birth|dob|born|age|surgery|onset|diagnosis|duration)\b|出生")
_EYE = re.compile(r"\b(eyes?|side|laterality|lat|auge|oeil|ojo)\b|眼别")
_LENGTH = re.compile(r"\b(al|axl|axial)\b|眼轴")
_SAMPLE = 200


def sample_of(cells: pd.Series) -> list[str]:
    filled = cells[cells != ""]
    return [cell for cell in filled[:: 1 + len(filled) // _SAMPLE] if not is_missing(cell)]


def visit_like(table: Table, used: Collection[str], options: ReadingOptions) -> list[str]:
    """The unused fields that may tell visits apart, unless the user said which does."""

    def may_be(header: str, cells: list[str]) -> bool:
        words = " ".join(words_of(header))
        dated = mostly(cells, lambda cell: not cell.isdigit() and is_whole_date(days_of(cell)))
        return not NOT_A_VISIT.search(words) and bool(_VISIT.search(words) or dated)

    unused = {} if "visit" in options.chosen_fields else table.unused(used)
    return [f for f, header in unused.items() if may_be(header, sample_of(table.cells[f]))]


def unused_notes(
    table: Table, used: Collection[str], options: ReadingOptions, has_eyes: bool
) -> Iterator[Problem]:
    visits = visit_like(table, used, options)
    for field, header in table.unused(used).items():
        cells, words, remedy = sample_of(table.cells[field]), " ".join(words_of(header)), ""
        if field in visits:
            remedy = f"a visit. If it is, pass {column_option('visit', header)}"
        elif not has_eyes and mostly(cells, parse_eye):
            remedy = f"the eye. If it is, pass {column_option('eye', header)}"
        elif not has_eyes and _EYE.search(words) and 0 < len(set(cells)) <= 4:
            option = column_option("eye", header)
            remedy = f"the eye. If it is, pass {option} and --eye-codes, as 1=OD,2=OS"
        elif AL in used and _LENGTH.search(words) and are_lengths(cells):
            remedy = f"a second axial length. To use it, pass {column_option('al', header)}"
        if remedy:
            message = f"{header!r} is not used, but looks like {remedy}."
            holders = (p.label for p in table.parts if field in {c.field for c in p.unused(used)})
            yield Problem(UNUSED, ", ".join(dict.fromkeys(holders)), message, stops=False)
