"""Where each row came from, so that a message can point at it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Source:
    """A sheet, a folder or a frame. `columns` has the letter and header of each field.

    A frame has an `index`, which labels its rows from number 1 on.
    """

    label: str
    columns: dict[str, tuple[str, str]]
    eye: str | None = None
    index: pd.Index | None = None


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
        place = row_name(source.label, number, source.index) if number else source.label
        if field not in source.columns:
            return place
        letter, header = source.columns[field]
        if source.index is not None:
            return f"{place}, column {header!r}"
        return f"{place}, cell {letter}{number} ({header})"

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        """`table` under the index of the one frame whose rows it answers, so that they align."""
        index, labels = self.sources[0].index, {source.label for source in self.sources}
        if index is None or len(labels) > 1 or len(set(self.number)) < len(self.number):
            return table
        # pandas cannot group by a name that is both a column and a level.
        names = [None if name in table else name for name in index.names]
        return table.set_axis(index[self.number - 1].set_names(names))


def row_name(label: str, number: int, index: pd.Index | None) -> str:
    if index is None:
        return f"{label} row {number}"
    (name,) = index[number - 1 : number].tolist()
    shown = tuple(map(str, name)) if isinstance(name, tuple) else name
    return f"{label} row {shown}" + f" (position {number - 1})" * (not index.is_unique)
