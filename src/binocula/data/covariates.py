"""Other columns of the sheet, such as age and sex, as numbers for the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from binocula.data.cohort import Cohort
from binocula.data.fields import field_of
from binocula.data.numbers import MAX_CATEGORIES, is_missing, number_parser, parse_cells, tidy
from binocula.data.plausibility import KNOWN_RANGES, Range, is_code, outside
from binocula.data.problems import Problem
from binocula.errors import BinoculaError
from binocula.outcomes import Record

_MIN_COUNT = 5  # a rarer category cannot be estimated, and might identify someone
_SAME = {"male": "m", "female": "f", "男": "m", "女": "f", "yes": "y", "no": "n"}


@dataclass(frozen=True)
class Encoded:
    """Centred columns, NaN in a gap; and by row, what is invalid and what the status should say."""

    columns: NDArray[np.float64]
    invalid: dict[int, str]
    notes: dict[int, str]


class Covariate(Record):
    """A number with its mean, SD and range, or categories with their shares."""

    name: str
    levels: dict[str, float] = {}  # noqa: RUF012
    mean: float = 0.0
    sd: float = 1.0
    low: float = 0.0
    high: float = 0.0

    @classmethod
    def fit(cls, name: str, cells: pd.Series) -> Self:
        if holds_numbers(cells):
            values = parse_cells(cells, number_parser(cells))[0]
            low, high = values.min(), values.max()
            return cls(
                name=name, mean=values.mean(), sd=values.std(ddof=0) or 1, low=low, high=high
            )
        counts = categories(cells).value_counts()
        levels = counts[counts >= _MIN_COUNT].sort_index() / counts.sum()
        if not 0 < len(levels) <= MAX_CATEGORIES:
            raise BinoculaError(
                f"The covariate {name} must hold numbers, or up to {MAX_CATEGORIES} categories "
                f"that occur at least {_MIN_COUNT} times each."
            )
        return cls(name=name, levels=levels.to_dict())

    @property
    def width(self) -> int:
        return len(self.levels) or 1

    def encode(self, cells: pd.Series, stated: Range | None = None) -> Encoded:
        """`stated` is the user's range of real values."""
        if self.levels:
            found = categories(cells)
            known = found.isin(self.levels).to_numpy()
            columns = [
                ((found == name) - share).where(known) for name, share in self.levels.items()
            ]
            note = f"is not one of {', '.join(self.levels)} and was ignored"
            unknown = found.index[found.notna() & ~known]
            return Encoded(np.stack(columns, axis=1), {}, dict.fromkeys(unknown, note))
        values, invalid = parse_cells(cells, number_parser(cells, measured=True))
        field, margin = field_of(self.name), max(self.high - self.low, self.sd)
        low, high = KNOWN_RANGES.get(field, (-np.inf, np.inf))
        invalid |= outside(values, field, stated or (min(low, self.low), max(high, self.high)))
        beyond = np.maximum(self.low - values, values - self.high) / margin
        unbounded = not stated and field not in KNOWN_RANGES
        coded = [row for row in values.index[beyond > 0.5] if unbounded and is_code(values[row])]
        invalid = dict.fromkeys(coded, "looks like a code for a gap") | invalid
        notes = dict.fromkeys(values.index[beyond > 0.1], "is outside the training range")
        far = "is far outside the training range and was ignored"
        notes |= dict.fromkeys(values.index[beyond > 1], far)
        notes |= dict.fromkeys(invalid, "is invalid and was ignored")
        values = values.mask((beyond > 1) | values.index.isin(invalid))
        return Encoded(((values - self.mean) / self.sd).to_numpy()[:, None], invalid, notes)


def holds_numbers(cells: pd.Series) -> bool:
    """A word as common as a category makes the numbers beside it categories too: none, 1, 2."""
    values, causes = parse_cells(cells, number_parser(cells))
    words = cells.loc[list(causes)].value_counts()
    graded = cells.nunique() <= MAX_CATEGORIES and (words >= _MIN_COUNT).any()
    return values.count() > len(causes) and not graded


def categories(cells: pd.Series) -> pd.Series:
    names = {c: _SAME.get(tidy(c), tidy(c)) for c in cells.unique() if not is_missing(c)}
    return cells.map(names)


def invalid_covariates(cohort: Cohort, name: str, causes: dict[int, str]) -> list[Problem]:
    cells, field = cohort.column(name), field_of(name)
    return [
        Problem.skippable(
            "invalid covariate", cohort.where(r, field), f"{cells[r]!r} {why}", cohort.skip_invalid
        )
        for r, why in sorted(causes.items())
    ]


def encode_covariates(
    covariates: Sequence[Covariate], cohort: Cohort, slots: NDArray[np.int64]
) -> tuple[NDArray[np.float64], dict[int, str], list[Problem]]:
    """(exams, views, width), a note for each row with a doubtful cell, and the invalid cells.

    A gap, or a slot without a row, takes the value of the exam's other rows.
    """
    if absent := [c.name for c in covariates if field_of(c.name) not in cohort.cells]:
        raise BinoculaError(
            f"This model also predicts from {', '.join(absent)}, so it needs a sheet with a column "
            "for each; an empty one will do. For another header, pass "
            f"--column {absent[0]}=HEADER."
        )
    columns = [np.zeros((len(cohort.rows), 0))]
    problems: list[Problem] = []
    notes: dict[int, str] = {}
    for covariate in covariates:
        name = covariate.name
        found = covariate.encode(cohort.column(name), cohort.ranges.get(field_of(name)))
        columns.append(found.columns)
        problems += invalid_covariates(cohort, name, found.invalid)
        for row, note in found.notes.items():
            notes[row] = "; ".join(filter(None, [notes.get(row), f"{name} {note}"]))
    by_row = np.concatenate(columns, axis=1)
    values = np.pad(by_row, ((0, 1), (0, 0)), constant_values=np.nan)[slots]
    filled = np.where(np.isnan(values), np.fmax.reduce(values, axis=1, keepdims=True), values)
    return filled, notes, problems
