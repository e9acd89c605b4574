"""Long, wide and one-file-an-eye sheets, as one table of text with a row an eye."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from binocula.data.eyes import eye_in_title, parse_eye, split_eye
from binocula.data.headers import Column, field_of, find_header
from binocula.data.problems import Problem
from binocula.data.sheets import Grid, read_grids
from binocula.errors import BinoculaError, nearest
from binocula.outcomes import EYES


@dataclass(frozen=True)
class Part:
    """A sheet, or one eye's half of a wide sheet. Each field lists its equally good columns."""

    label: str
    folder: Path
    fields: dict[str, list[Column]]
    eye: str | None
    sided: list[int] = field(default_factory=list)  # the sheet's columns of either eye


@dataclass(frozen=True)
class Table:
    """`cells` has a column a field; `origin` has each row's `part` and its `row` in the sheet."""

    cells: pd.DataFrame
    origin: pd.DataFrame
    parts: list[Part]
    problems: list[Problem]

    def __contains__(self, field: str) -> bool:
        return field in self.cells

    def column(self, field: str) -> pd.Series:
        """A field's cells, blank if no sheet has it."""
        for part in self.parts:
            if len(columns := part.fields.get(field, [])) > 1:
                rivals = " and ".join(f"{c.header!r} (column {c.letter})" for c in columns)
                raise BinoculaError(
                    f"{part.label}: {rivals} could each be {field}. Rename or delete one, or "
                    f"choose with --column {field}=HEADER."
                )
        return self.cells[field] if field in self else pd.Series("", self.cells.index, dtype=object)

    def require(self, name: str) -> pd.Series:
        if field_of(name) not in self:
            raise BinoculaError(
                f"{self.parts[0].label} has no column for {name!r}. The nearest headers are: "
                f"{nearest(name, self.headers.values())}. Name one with --column {name}=HEADER."
            )
        return self.column(field_of(name))

    @property
    def headers(self) -> dict[str, str]:
        return {field: c[0].header for part in self.parts for field, c in part.fields.items()}

    def where(self, index: int, field: str = "") -> str:
        number, row = self.origin["part"].iat[index], self.origin["row"].iat[index]
        part = self.parts[number]
        if field not in part.fields:
            return f"{part.label} row {row}" if row else part.label
        column = part.fields[field][0]
        return f"{part.label} row {row}, cell {column.letter}{row} ({column.header})"


def read_table(paths: Sequence[Path], wanted: Collection[str], chosen: Mapping[str, str]) -> Table:
    """Reads every sheet. `wanted` helps to find the header; `chosen` maps fields to headers."""
    parts: list[Part] = []
    frames: list[pd.DataFrame] = []
    problems: list[Problem] = []
    for number, path in enumerate(paths):
        grids = read_grids(path)
        headers = [find_header(grid.rows, wanted, chosen) for grid in grids]
        usable = [bool(header) and (len(grids) == 1 or _has_key(header)) for header in headers]
        if not any(usable):
            raise BinoculaError(
                f"{path}: no header found. One row must name the columns, such as patient, eye "
                "and image; for other names use --column patient=HEADER."
            )
        for grid, header, used in zip(grids, headers, usable, strict=True):
            if not (header and used):
                message = "left out: it has no patient or image column."
                problems.append(Problem("worksheet left out", grid.label, message, stops=False))
                continue
            start, columns = header
            body = _body(grid, start, columns, problems)
            for part in _parts(grid, columns, len(grids) > 1, len(paths) > 1):
                frames.append(_cells(part, body).assign(_part=len(parts), _sheet=number))
                parts.append(part)
                frames[-1]["_worksheet"] = grids.index(grid)
    _check_choices(parts, chosen)
    if any("eye" in frame for frame in frames):
        frames = [_for_both_eyes(frame) for frame in frames]
    table = pd.concat(frames).rename_axis("_row").reset_index().fillna("")
    if table.empty:
        raise BinoculaError(f"{paths[0]} has a header but no rows.")
    table = table.sort_values(["_sheet", "_worksheet", "_row"], kind="stable", ignore_index=True)
    origin = pd.DataFrame({"part": table["_part"], "row": table["_row"]})
    cells = table.drop(columns=["_part", "_row", "_sheet", "_worksheet"])
    return Table(cells, origin, parts, problems)


def _for_both_eyes(frame: pd.DataFrame) -> pd.DataFrame:
    """A sheet of the patient's own facts, such as age, holds for each eye."""
    if {"eye", "image", "se", "al", "sphere"} & set(frame):
        return frame
    return pd.concat([frame.assign(eye=eye) for eye in EYES])


def _has_key(header: tuple[int, list[Column]] | None) -> bool:
    return header is not None and any(c.field in ("patient", "image") for c in header[1])


def _body(grid: Grid, start: int, columns: list[Column], problems: list[Problem]) -> pd.DataFrame:
    width = max(column.index for column in columns if column.header) + 1
    pictures = [column.index for column in columns if column.field == "image"]
    rows, numbers = [], []
    for row, number in zip(grid.rows[start:], grid.numbers[start:], strict=True):
        where = f"{grid.label} row {number}"
        texts = set(row) - {""}
        merged = len(set(row[:width])) == 1 and " " in row[0]
        lone = len(texts) == 1 and (sum(map(bool, row)) == 1 or merged) and width > 1
        if lone and parse_eye(*texts):
            raise BinoculaError(
                f"{where} starts a block for one eye. Add an eye column, or give "
                "each eye a worksheet."
            )
        pictured = lone and not merged and any(row[i] for i in pictures if i < len(row))
        if row in grid.rows[:start] or (lone and not pictured):
            message = "left out: it repeats the header or holds only one cell."
            problems.append(Problem("row without data", where, message, stops=False))
            continue
        if not grid.worksheet and len(row) > len(columns) and any(row[width:]):
            raise BinoculaError(
                f"{where} has {len(row)} cells under {width} headers, so its values are shifted. "
                "Put quotation marks around any cell that holds the separator, such as 26,1."
            )
        rows.append(row[:width] + [""] * (width - len(row)))
        numbers.append(number)
    return pd.DataFrame(rows, index=numbers, columns=range(width), dtype=object)


def _parts(grid: Grid, columns: list[Column], several: bool, more_files: bool) -> list[Part]:
    label = grid.label if several else grid.path.name
    eyes: list[str | None] = [eye for eye in EYES if any(c.eye == eye for c in columns)]
    if not eyes:
        named = any(column.field in ("eye", "view") for column in columns)
        eyes = [
            None
            if named
            else eye_in_title(grid.worksheet, several) or eye_in_title(grid.path.stem, more_files)
        ]
    parts = []
    for eye in eyes:
        fields: dict[str, list[Column]] = {}
        own = [column for column in columns if column.field and column.eye in (None, eye)]
        for column in sorted(own, key=lambda column: column.rank):
            rivals = fields.setdefault(column.field, [])
            if not rivals or rivals[0].rank == column.rank:
                rivals.append(column)
            else:
                fields.setdefault(column.header.casefold() + " ", [column])
        parts.append(
            Part(
                label, grid.path.absolute().parent, fields, eye, [c.index for c in columns if c.eye]
            )
        )
    return parts


def _cells(part: Part, body: pd.DataFrame) -> pd.DataFrame:
    cells = pd.DataFrame({field: body[columns[0].index] for field, columns in part.fields.items()})
    own = [field for field, columns in part.fields.items() if columns[0].eye]
    if own and "image" in part.fields:
        # A wide row's empty half is no eye, but a row that is all empty must still be listed.
        filled = (cells[own] != "").any(axis=1)
        cells = cells[filled | (~(body[part.sided] != "").any(axis=1) & (part.eye == EYES[0]))]
    return cells.assign(eye=part.eye) if part.eye else cells


def _check_choices(parts: list[Part], chosen: Mapping[str, str]) -> None:
    columns = [column for part in parts for found in part.fields.values() for column in found]
    taken = {column.field for column in columns if column.rank <= 0}
    for name, header in chosen.items():
        if not taken & {field_of(name), field_of(split_eye(name)[1])}:
            raise BinoculaError(
                f"--column {name}={header}: no sheet has that header. The nearest are: "
                f"{nearest(header, {column.header for column in columns})}."
            )
