"""Where each row came from, so that a message can point at it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Source:
    """A sheet, a folder or a frame. `columns` has the letter and header of each field."""

    label: str
    columns: dict[str, tuple[str, str]]
    eye: str | None = None


@dataclass(frozen=True)
class Origins:
    """Each row's source, and its number there; 0 where rows have no numbers."""

    sources: tuple[Source, ...]
    source: NDArray[np.int64]
    number: NDArray[np.int64]

    def __getitem__(self, rows: ArrayLike) -> Self:
        chosen = np.asarray(rows)
        return replace(self, source=self.source[chosen], number=self.number[chosen])

    def where(self, row: int, field: str = "") -> str:
        source, number = self.sources[self.source[row]], self.number[row]
        if field not in source.columns:
            return f"{source.label} row {number}" if number else source.label
        letter, header = source.columns[field]
        return f"{source.label} row {number}, cell {letter}{number} ({header})"
