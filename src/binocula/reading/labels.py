"""Columns of text as labels, with every invalid cell listed."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

from binocula.data import numbers
from binocula.data.cohort import censoring_of
from binocula.data.fields import IDENTIFYING, field_of
from binocula.data.numbers import Parser, number_parser, parse_cells
from binocula.data.plausibility import implausible
from binocula.data.problems import Problem
from binocula.errors import BinoculaError
from binocula.outcomes import AL, HIGH_MYOPIA, QUANTITIES, SE, Target
from binocula.phrases import column_option
from binocula.reading import refraction
from binocula.reading.options import ReadingOptions
from binocula.reading.sheets.tables import Table

_RESERVED = ("status", "method", "repeat", "fold")  # columns of the predictions


class LabelReader:
    """Parses a table's targets. An invalid cell becomes NaN and is added to `problems`."""

    def __init__(self, table: Table, options: ReadingOptions) -> None:
        self.table, self.options = table, options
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
            for field, header in self.table.unused(()).items()
            if field_of(header) not in (*IDENTIFYING, *_RESERVED, *self.table.doubts)
            if field_of(header) in self.table and _mostly_labels(self.table.cells[field])
        ]

    def read(self, requests: Sequence[str]) -> list[Target]:
        """Parses each `name`, or `name:binary`, `:continuous` or `:ordinal`, into `values`."""
        kinds = dict(map(_split_request, requests))
        if SE in kinds:
            kinds.pop(HIGH_MYOPIA, None)  # read off SE's distribution instead
        targets = [self._target(name, kind) for name, kind in kinds.items()]
        self._check_signs()
        if HIGH_MYOPIA in self.values and self.has(SE):
            self._keep_refraction()
        return targets

    def _keep_refraction(self) -> None:
        """Beside a supplied high_myopia, for a model that defines it by a cut-off of its own."""
        aside = LabelReader(self.table, self.options)
        with suppress(BinoculaError):
            values = aside._quantity(SE)
            if all(
                problem.kind == "invalid label" or not problem.stops for problem in aside.problems
            ):
                self.values[SE] = values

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
        limited = None if binary or kind == "ordinal" else name
        values = self._plausible(
            field_of(name), self._parse(field_of(name), parser, limits_of=limited)
        )
        self.values[name], grades = values, sorted(values.dropna().unique()) * (kind == "ordinal")
        if len(grades) > numbers.MAX_CATEGORIES:
            raise BinoculaError(
                f"{name} has {len(grades)} different values, and an ordinal target at most "
                f"{numbers.MAX_CATEGORIES}. Use {name}:continuous."
            )
        return Target(name=name, binary=binary, grades=tuple(grades))

    def _quantity(self, name: str) -> pd.Series:
        if name == AL or "sphere" not in self.table:
            self.table.require(name)
        values = (
            self._parse(AL, _QUANTITY_PARSERS[AL], limits_of=AL)
            if name == AL
            else self._refraction()
        )
        return self._plausible(name, values) if name in self.options.ranges_by_field else values

    def _refraction(self) -> pd.Series:
        values = pd.Series(np.nan, self.values.index)
        for number, part in enumerate(self.table.parts):
            rows = pd.Series(self.table.part == number)
            if refraction.uses_sphere(part):
                refraction.check_cylinder(part)
                values[rows], used = self._from_sphere(rows), ["sphere", "cylinder"]
            elif SE in part.fields:
                values[rows], used = self._parse(SE, _QUANTITY_PARSERS[SE], rows, SE), [SE]
                if {"sphere", "cylinder"} <= part.fields.keys() and self._same_refraction(values):
                    blank = rows & (self.table.cells[SE] == "")
                    values[blank], used = self._from_sphere(blank), [SE, "sphere", "cylinder"]
            else:
                continue
            others = refraction.second_refractions(self.table, part, rows, values, used)
            self.problems += others
        return values

    def _same_refraction(self, values: pd.Series) -> bool:
        sphere = parse_cells(self.table.cells["sphere"], _QUANTITY_PARSERS[SE])[0]
        cylinder = parse_cells(self.table.cells["cylinder"], numbers.parse_cylinder)[0]
        return refraction.agree(values, sphere + cylinder / 2)

    def _from_sphere(self, rows: pd.Series) -> pd.Series:
        sphere = self._parse("sphere", _QUANTITY_PARSERS[SE], rows, SE)
        values = sphere + self._parse("cylinder", numbers.parse_cylinder, rows) / 2
        quantity = QUANTITIES[SE]
        for index in values.index[(values < quantity.low) | (values > quantity.high)]:
            self._invalid(index, "sphere", f"with its cylinder gives an SE of {values[index]:g} D")
        return values.where(values.between(quantity.low, quantity.high))

    def _parse(
        self,
        field: str,
        parser: Parser,
        rows: pd.Series | None = None,
        limits_of: str | None = None,
    ) -> pd.Series:
        """Cells such as `<-20` are censored labels of the target `limits_of`."""
        cells = self.table.column(field) if rows is None else self.table.column(field)[rows]
        limits = {cell: numbers.split_limit(cell) for cell in cells.unique()}
        if limits_of and any(side for side, _ in limits.values()):
            sides = cells.map({cell: side or np.nan for cell, (side, _) in limits.items()})
            self.values.loc[cells.index, censoring_of(limits_of)] = sides
            cells = cells.map({cell: rest for cell, (_, rest) in limits.items()})
        values, causes = parse_cells(cells, parser)
        for index, cause in causes.items():
            self._invalid(index, field, cause)
        self.fields.append(field)
        return values

    def _plausible(self, field: str, values: pd.Series) -> pd.Series:
        causes = implausible(values, field, self.options.ranges_by_field.get(field))
        for index, cause in causes.items():
            self._invalid(index, field if field in self.table else "sphere", cause)
        return values.mask(values.index.isin(causes))

    def _invalid(self, index: int, field: str, cause: str) -> None:
        cause, where = (
            f"{self.table.cells[field].iat[index]!r} {cause}",
            self.table.where(index, field),
        )
        self.problems.append(
            Problem.skippable("invalid label", where, cause, self.options.skip_invalid)
        )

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


def _split_request(request: str) -> tuple[str, str]:
    name, _, kind = (piece.strip() for piece in request.partition(":"))
    field = field_of(name)
    if kind not in ("", "binary", "continuous", "ordinal"):
        raise BinoculaError(
            f"Target {request!r}: write NAME, NAME:binary, NAME:continuous or NAME:ordinal."
        )
    if field in (*IDENTIFYING, *_RESERVED):
        raise BinoculaError(
            f"{name!r} is reserved and cannot be a target. Give it another name, as in "
            f"{column_option('label', name)} --targets label."
        )
    known = dict.fromkeys(QUANTITIES, "continuous") | {HIGH_MYOPIA: "binary"}
    if kind not in ("", known.get(field, kind)):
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
