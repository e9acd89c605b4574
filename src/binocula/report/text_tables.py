"""A table of text, as the page prints it and as its CSV holds it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from binocula.files import csv_text

_ACROSS_A4 = 5  # columns beside the one that names the rows


class Cell(NamedTuple):
    """A value, with what is printed smaller beside it: its interval, and its counts."""

    value: str
    interval: str = ""
    counts: str = ""

    @property
    def details(self) -> list[str]:
        return [f"({self.interval})"] * bool(self.interval) + [f"[{self.counts}]"] * bool(
            self.counts
        )

    def __str__(self) -> str:
        return " ".join([self.value, *self.details])


Row = list[str | Cell]


@dataclass(frozen=True)
class TextTable:
    """`kind` names its file. No header is empty, or it would shift when the table is pasted."""

    kind: str
    title: str
    header: list[str]
    rows: list[Row]
    note: str = ""

    @property
    def blocks(self) -> list[list[int]]:
        """The columns of each piece in which the table is printed; each starts with the first."""
        others = np.arange(1, len(self.header))
        pieces = np.array_split(others, math.ceil(len(others) / _ACROSS_A4))
        return [[0, *piece.tolist()] for piece in pieces]

    def csv(self) -> str:
        return csv_text(pd.DataFrame([map(str, row) for row in self.rows], columns=self.header))


def numbered(tables: list[TextTable], *kinds: str) -> list[str]:
    """What the page calls the tables of these kinds."""
    return [f"Table {place}" for place, table in enumerate(tables, 1) if table.kind in kinds]
