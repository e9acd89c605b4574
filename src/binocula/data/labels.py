"""Columns of text as labels, with every invalid cell listed."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from binocula.data import numbers
from binocula.data.headers import field_of
from binocula.data.problems import Problem
from binocula.data.tables import Table
from binocula.errors import BinoculaError
from binocula.outcomes import AL, HIGH_MYOPIA, QUANTITIES, SE, Target

Parser = Callable[[str], float]
IDENTIFYING = ("patient", "eye", "view", "visit", "image")


class LabelReader:
    """Parses a table's targets. An invalid cell becomes NaN and is added to `problems`."""

    def __init__(self, table: Table, skip_invalid: bool) -> None:
        self.table, self.skip_invalid = table, skip_invalid
        self.problems: list[Problem] = []
        self.values = pd.DataFrame(index=table.cells.index)
        self.fields: list[str] = []

    def has(self, name: str) -> bool:
        fields = {SE: [SE, "sphere"], HIGH_MYOPIA: [HIGH_MYOPIA, SE, "sphere"]}
        return any(field in self.table for field in fields.get(name, [field_of(name)]))

    def likely_targets(self) -> list[str]:
        """SE and AL where the sheet has them; otherwise every column of numbers or flags."""
        if known := [name for name in (SE, AL) if self.has(name)]:
            return known
        return [
            header
            for field, header in self.table.headers.items()
            if field not in IDENTIFYING and field == field_of(header)
            if _mostly_labels(self.table.cells[field])
        ]

    def read(self, requests: Sequence[str]) -> list[Target]:
        """Parses each `name`, `name:binary` or `name:continuous` into `values`."""
        kinds = dict(map(_split_request, requests))
        if SE in kinds:
            kinds.pop(HIGH_MYOPIA, None)  # read off SE's distribution instead
        targets = [self._target(name, kind) for name, kind in kinds.items()]
        self._check_signs()
        return targets

    def _target(self, name: str, kind: str) -> Target:
        if name == HIGH_MYOPIA and HIGH_MYOPIA not in self.table and self.has(SE):
            self.values[SE] = self._quantity(SE)
            return Target(name=name, binary=True)
        if name in QUANTITIES:
            self.values[name] = self._quantity(name)
            return Target(name=name, unit=QUANTITIES[name].unit)
        cells = self.table.require(name)
        binary = kind == "binary" or name == HIGH_MYOPIA or (not kind and _looks_binary(cells))
        parser = numbers.parse_flag if binary else number_parser(cells)
        self.values[name] = self._parse(field_of(name), parser)
        return Target(name=name, binary=binary)

    def _quantity(self, name: str) -> pd.Series:
        if name == AL:
            self.table.require(AL)
            return self._parse(AL, _QUANTITY_PARSERS[AL])
        if "sphere" not in self.table:
            self.table.require(SE)
        values = pd.Series(np.nan, self.values.index)
        for number, part in enumerate(self.table.parts):
            rows = self.table.origin["part"] == number
            ranks = {f: part.fields[f][0].rank for f in (SE, "sphere") if f in part.fields}
            if "sphere" in ranks and (ranks.get(SE, 3) >= 3 or ranks["sphere"] <= 0):
                values[rows] = self._from_sphere(number, rows)
            elif ranks:
                values[rows] = self._parse(SE, _QUANTITY_PARSERS[SE], rows)
                blank = rows & (self.table.cells[SE] == "")
                if {"sphere", "cylinder"} <= part.fields.keys() and blank.any():
                    values[blank] = self._from_sphere(number, blank)
        return values

    def _from_sphere(self, number: int, rows: pd.Series) -> pd.Series:
        part = self.table.parts[number]
        if "cylinder" not in part.fields:
            raise BinoculaError(
                f"{part.label} has a sphere but no cylinder. Name it with --column "
                "cylinder=HEADER, or use --column se=HEADER if the sphere is already the SE."
            )
        sphere = self._parse("sphere", _QUANTITY_PARSERS[SE], rows)
        values = sphere + self._parse("cylinder", numbers.parse_cylinder, rows) / 2
        quantity = QUANTITIES[SE]
        for index in values.index[(values < quantity.low) | (values > quantity.high)]:
            self._invalid(index, "sphere", f"with its cylinder gives an SE of {values[index]:g} D")
        return values.where(values.between(quantity.low, quantity.high))

    def _parse(self, field: str, parser: Parser, rows: pd.Series | None = None) -> pd.Series:
        cells = self.table.column(field) if rows is None else self.table.column(field)[rows]
        values, causes = parse_cells(cells, parser)
        for index, cause in causes.items():
            self._invalid(index, field, cause)
        self.fields.append(field)
        return values

    def _invalid(self, index: int, field: str, cause: str) -> None:
        remedy = "Correct it, or pass --skip-invalid." if not self.skip_invalid else "Left out."
        stop = "" if cause.endswith("?") else "."
        message = f"{self.table.cells[field].iat[index]!r} {cause}{stop} {remedy}"
        where = self.table.where(index, field)
        self.problems.append(Problem("invalid label", where, message, not self.skip_invalid))

    def _check_signs(self) -> None:
        """Longer eyes are more myopic, so SE that clearly rises with AL has lost its signs."""
        if SE not in self.values or not self.has(AL):
            return
        length = self.values.get(AL)
        if length is None:
            length = parse_cells(self.table.cells[AL], _QUANTITY_PARSERS[AL])[0]
        both = pd.DataFrame({SE: self.values[SE], AL: length}).dropna()
        if len(both) < 4 or both.nunique().min() < 2:
            return
        r = both[SE].corr(both[AL])
        if r > 0.1 and r * r * (len(both) - 2) > 6 * (1 - r * r):
            message = (
                f"SE rises with AL (correlation {r:.2f}), but longer eyes are more myopic: the "
                "minus signs are probably lost. Myopia must be negative."
            )
            self.problems.append(Problem("lost minus signs", self.table.parts[0].label, message))


def parse_cells(cells: pd.Series, parser: Parser) -> tuple[pd.Series, dict[int, str]]:
    """The values, and the cause for each invalid row. Each distinct cell is parsed once."""
    values, causes = {}, {}
    for text in cells.unique():
        try:
            values[text] = parser(text)
        except ValueError as error:
            causes[text] = str(error)
    return cells.map(values).astype(float), cells[cells.isin(causes)].map(causes).to_dict()


def number_parser(cells: pd.Series) -> Parser:
    return partial(numbers.parse_number, mark=numbers.decimal_mark(cells.unique()))


def _split_request(request: str) -> tuple[str, str]:
    name, _, kind = (piece.strip() for piece in request.partition(":"))
    field = field_of(name)
    if kind not in ("", "binary", "continuous"):
        raise BinoculaError(f"Target {request!r}: write NAME, NAME:binary or NAME:continuous.")
    if field in (*IDENTIFYING, "status", "method", "repeat", "fold"):
        raise BinoculaError(
            f"{name!r} is reserved and cannot be a target. Rename it with --column."
        )
    if kind == (
        "continuous" if field == HIGH_MYOPIA else "binary" if field in QUANTITIES else None
    ):
        raise BinoculaError(f"{name} cannot be {kind}.")
    return (field if field in (SE, AL, HIGH_MYOPIA) else name), kind


def _within(parser: Parser, name: str) -> Parser:
    quantity = QUANTITIES[name]

    def checked(text: str) -> float:
        value = parser(text)
        if not math.isnan(value) and not quantity.low <= value <= quantity.high:
            raise ValueError(f"is outside {quantity.low} to {quantity.high} {quantity.unit}")
        return value

    return checked


_QUANTITY_PARSERS = {
    SE: _within(numbers.parse_refraction, SE),
    AL: _within(partial(numbers.parse_number, unit="mm"), AL),
}


def cell_parser(target: Target) -> Parser:
    """For a value typed on its own, outside any column."""
    return (
        numbers.parse_flag
        if target.binary
        else _QUANTITY_PARSERS.get(target.name, numbers.parse_number)
    )


def _looks_binary(cells: pd.Series) -> bool:
    """Also true for flags with a few strays, which are then reported, not read as a scale."""
    flags = parse_cells(cells, numbers.parse_flag)[0].notna()
    others = parse_cells(cells[~flags], number_parser(cells))[0].count()
    worded = any(map(numbers.is_flag_word, cells[flags].unique()))
    return bool(flags.sum() > others if worded else flags.any() and others <= 0.03 * flags.sum())


def _mostly_labels(cells: pd.Series) -> bool:
    values, causes = parse_cells(cells, number_parser(cells))
    return _looks_binary(cells) or values.count() > 4 * len(causes)
