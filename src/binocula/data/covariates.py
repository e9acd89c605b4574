"""Other columns of the sheet, such as age and sex, as numbers for the model."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from binocula.data.cohort import Cohort
from binocula.data.headers import field_of
from binocula.data.labels import number_parser, parse_cells
from binocula.data.numbers import is_missing, tidy
from binocula.errors import BinoculaError
from binocula.outcomes import Record

_MAX_LEVELS = 20
_MIN_COUNT = 5  # a rarer category cannot be estimated, and might identify someone
_SAME = {"male": "m", "female": "f", "男": "m", "女": "f", "yes": "y", "no": "n"}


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
        values, causes = parse_cells(cells, number_parser(cells))
        if values.count() > len(causes):
            low, high = values.min(), values.max()
            return cls(
                name=name, mean=values.mean(), sd=values.std(ddof=0) or 1, low=low, high=high
            )
        counts = _categories(cells).value_counts()
        levels = counts[counts >= _MIN_COUNT].sort_index() / counts.sum()
        if not 0 < len(levels) <= _MAX_LEVELS:
            raise BinoculaError(
                f"The covariate {name} must hold numbers, or up to {_MAX_LEVELS} categories that "
                f"occur at least {_MIN_COUNT} times each."
            )
        return cls(name=name, levels=levels.to_dict())

    @property
    def width(self) -> int:
        return len(self.levels) or 1

    def encode(self, cells: pd.Series) -> tuple[NDArray[np.float64], dict[int, str]]:
        """Centred columns, NaN in a gap, and the cause for each cell that was not understood."""
        if not self.levels:
            values, causes = parse_cells(cells, number_parser(cells))
            margin = max(self.high - self.low, self.sd)
            far = values.notna() & ~values.between(self.low - margin, self.high + margin)
            causes |= dict.fromkeys(values.index[far], "is far outside the training range")
            return ((values.mask(far) - self.mean) / self.sd).to_numpy()[:, None], causes
        found = _categories(cells)
        known = found.isin(self.levels).to_numpy()
        columns = [((found == level) - share).where(known) for level, share in self.levels.items()]
        cause = f"is not one of {', '.join(self.levels)}"
        return np.stack(columns, axis=1), dict.fromkeys(found.index[found.notna() & ~known], cause)


def _categories(cells: pd.Series) -> pd.Series:
    names = {c: _SAME.get(tidy(c), tidy(c)) for c in cells.unique() if not is_missing(c)}
    return cells.map(names)


def encode_covariates(
    covariates: Sequence[Covariate], cohort: Cohort, slots: NDArray[np.int64]
) -> tuple[NDArray[np.float64], dict[int, str]]:
    """(exams, views, width), and a note for each row with a cell that was not understood.

    A gap, or a slot without a row, takes the value of the exam's other rows.
    """
    if absent := [c.name for c in covariates if field_of(c.name) not in cohort.table]:
        raise BinoculaError(
            f"This model also predicts from {', '.join(absent)}, so it needs a sheet with a column "
            "for each; an empty one will do. For another header, pass "
            f"--column {absent[0]}=HEADER."
        )
    columns = [np.zeros((len(cohort.rows), 0))]
    notes: dict[int, str] = {}
    for covariate in covariates:
        values, causes = covariate.encode(cohort.column(covariate.name).reset_index(drop=True))
        columns.append(values)
        notes |= {row: f"{covariate.name} {cause} and was ignored" for row, cause in causes.items()}
    values = np.pad(np.concatenate(columns, axis=1), ((0, 1), (0, 0)), constant_values=np.nan)[
        slots
    ]
    return np.where(np.isnan(values), np.fmax.reduce(values, axis=1, keepdims=True), values), notes
