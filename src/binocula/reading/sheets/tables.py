"""Long, wide and one-file-an-eye sheets, as one table of text with a row an eye."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from binocula.data.eyes import eye_in_title, split_eye
from binocula.data.fields import IDENTIFYING, field_of, missing_column
from binocula.data.images.memory import HeldImages
from binocula.data.images.sources import ImageSource
from binocula.data.origins import Origins, Source
from binocula.data.problems import UNUSED, Problem
from binocula.errors import BinoculaError, nearest
from binocula.outcomes import EYES
from binocula.phrases import column_option
from binocula.reading.dates import visit_in_title
from binocula.reading.options import ReadingOptions, names_source
from binocula.reading.sheets.bodies import read_body, with_block_eyes
from binocula.reading.sheets.columns import Claim, Column, read_columns
from binocula.reading.sheets.frames import frame_grid
from binocula.reading.sheets.grids import Grid, read_grids
from binocula.reading.sheets.headers import find_header

type Sheet = Path | pd.DataFrame

MEASURED = frozenset({"image", "se", "al", "sphere"})
_SAMPLE = 200  # rows that a guess is tried on


@dataclass(frozen=True)
class Part:
    """A sheet, or one eye's half of a wide sheet. Each field lists its equally good columns."""

    label: str
    folder: Path
    fields: dict[str, list[Column]]
    eye: str | None = None
    index: pd.Index | None = None
    in_memory: Mapping[str, ImageSource] | None = None

    def claim(self, field: str) -> Claim:
        return self.fields[field][0].claim if field in self.fields else Claim.HEADER

    def unused(self, used: Collection[str]) -> Iterator[Column]:
        """The columns that none of the `used` fields is read from."""
        first = [columns[0] for columns in self.fields.values()]
        taken = {column.index for column in first if column.field in (*IDENTIFYING, *used)}
        return (c for c in first if c.claim == Claim.HEADER and c.index not in taken)


@dataclass(frozen=True)
class Table:
    """`cells` has a column a field. Each row comes from row `number` of `parts[part]`."""

    cells: pd.DataFrame
    part: NDArray[np.int64]
    number: NDArray[np.int64]
    parts: list[Part]
    problems: list[Problem]
    derived_doubts: Mapping[str, str] | None = None

    def __contains__(self, field: str) -> bool:
        return field in self.cells

    def take(self, rows: ArrayLike) -> Self:
        """These rows, by position, numbered afresh."""
        at = np.asarray(rows)
        cells = self.cells.iloc[at].reset_index(drop=True)
        return replace(self, cells=cells, part=self.part[at], number=self.number[at])

    @cached_property
    def sheet(self) -> NDArray[np.int64]:
        """By row, the first part of its sheet."""
        names = [(part.folder, part.label) for part in self.parts]
        return np.array(list(map(names.index, names)))[self.part]

    def fields_of(self, sheet: int) -> set[str]:
        return {f for part in set(self.part[self.sheet == sheet]) for f in self.parts[part].fields}

    def column(self, field: str) -> pd.Series:
        """A field's cells, blank if no sheet has it."""
        if field in self.doubts:
            raise BinoculaError(self.doubts[field])
        return self.cells[field] if field in self else pd.Series("", self.cells.index, dtype=object)

    def require(self, name: str) -> pd.Series:
        if field_of(name) not in self:
            raise missing_column(self.parts[0].label, name, self.headers.values())
        return self.column(field_of(name))

    def unused(self, used: Collection[str]) -> dict[str, str]:
        """The header of each field that is nothing but a header."""
        return {c.field: c.header for part in self.parts for c in part.unused(used)}

    @cached_property
    def headers(self) -> dict[str, str]:
        return {field: c[0].header for part in self.parts for field, c in part.fields.items()}

    @cached_property
    def doubts(self) -> dict[str, str]:
        """The message for each field that several columns could be."""
        return dict(self.derived_doubts or {}) | {
            field: f"{part.label}: "
            + " and ".join(f"{c.header!r} (column {c.letter})" for c in columns)
            + f" could each be {field}. Choose with {column_option(field, 'HEADER')}, or by its "
            f"letter: {column_option(field, f':{columns[-1].letter}')}."
            for part in self.parts
            for field, columns in part.fields.items()
            if len(columns) > 1 and columns[0].claim != Claim.JOINED
        }

    @cached_property
    def origins(self) -> Origins:
        sources = tuple(
            Source(
                part.label,
                {f: (c[0].letter, c[0].header) for f, c in part.fields.items()},
                part.eye,
                part.index,
            )
            for part in self.parts
        )
        return Origins(sources, self.part, self.number)

    def where(self, row: int, field: str = "") -> str:
        return self.origins.where(row, field)


def read_table(sheets: Sequence[Sheet], targets: Collection[str], options: ReadingOptions) -> Table:
    """Reads every sheet, in order. `targets` help to find the header, and win over guesses."""
    parts: list[Part] = []
    frames: list[pd.DataFrame] = []
    problems: list[Problem] = []
    titles: list[str] = []
    for path, grids in _grids(sheets, options):
        for grid, start, columns in _headed(path, grids, targets, options, problems):
            body, sheet = read_body(grid, start, columns, options.fill_down, problems), len(parts)
            for part in _parts(grid, columns, len(grids) > 1, len(sheets) > 1):
                frames.append(_cells(part, body, columns).assign(_part=len(parts), _sheet=sheet))
                parts.append(part)
                titles.append(visit_in_title(grid.worksheet) or visit_in_title(path.stem))
    _check_choices(parts, options)
    undated = [n for n, frame in enumerate(frames) if "visit" not in frame and titles[n]]
    if len({titles[n] for n in undated}) > 1 and "visit" not in options.chosen_fields:
        for n in undated:
            frames[n]["visit"] = titles[n]
            message = f"its name gives the visit {titles[n]!r}; --column visit= reads it without."
            problems.append(Problem(UNUSED, parts[n].label, message, stops=False))
    if any("eye" in frame for frame in frames):
        frames = [_for_both_eyes(frame) for frame in frames]
    table = pd.concat(frames).rename_axis("_row").reset_index().fillna("")
    if table.empty:
        raise BinoculaError(f"{parts[0].label} has a header but no rows.")
    table = table.sort_values(["_sheet", "_row"], kind="stable", ignore_index=True)
    cells = table.drop(columns=["_part", "_row", "_sheet"])
    return Table(cells, table["_part"].to_numpy(), table["_row"].to_numpy(), parts, problems)


def _grids(sheets: Sequence[Sheet], options: ReadingOptions) -> Iterator[tuple[Path, list[Grid]]]:
    held = HeldImages()
    for number, sheet in enumerate(sheets, 1):
        if isinstance(sheet, Path):
            yield sheet, read_grids(sheet, options.encoding)
        else:
            grid = frame_grid(sheet, f"DataFrame {number}" if sheets[1:] else "DataFrame", held)
            yield grid.path, [grid]


def _headed(
    path: Path,
    grids: list[Grid],
    targets: Collection[str],
    options: ReadingOptions,
    problems: list[Problem],
) -> list[tuple[Grid, int, list[Column]]]:
    """The worksheets that hold data, each with its first row of data and its columns."""
    found, named = [], [*targets, *(header for _, header in options.chosen_headers)]
    for grid in (with_block_eyes(grid, named) for grid in grids):
        header = (1, grid.stacks) if grid.stacks else find_header(grid.rows, named)
        start, stacks = header or (0, [])
        step = 1 + (len(grid.rows) - start) // _SAMPLE
        columns = read_columns(stacks, grid.rows[start::step], targets, options)
        if columns and (len(grids) == 1 or {"patient", "image"} & {c.field for c in columns}):
            found.append((grid, start, columns))
        else:
            message = "left out: it has no patient or image column."
            problems.append(Problem("worksheet left out", grid.label, message, stops=False))
    if not found:
        raise BinoculaError(
            f"{path}: no header found. One row must name the columns, such as patient, eye "
            "and image; for other names use --column patient=HEADER."
        )
    return found


def _for_both_eyes(frame: pd.DataFrame) -> pd.DataFrame:
    """A sheet of the patient's own facts, such as age, holds for each eye."""
    if {"eye", *MEASURED} & set(frame):
        return frame
    return pd.concat([frame.assign(eye=eye) for eye in EYES])


def _parts(grid: Grid, columns: list[Column], several: bool, more_files: bool) -> Iterator[Part]:
    eyes: list[str | None] = [eye for eye in EYES if any(c.eye == eye for c in columns)]
    if not eyes and not any(column.field in ("eye", "view") for column in columns):
        eyes = [eye_in_title(grid.worksheet, several) or eye_in_title(grid.path.stem, more_files)]
    for eye in eyes or [None]:
        fields: dict[str, list[Column]] = {}
        for column in sorted(columns, key=lambda column: (column.claim, not column.eye)):
            rivals = fields.get(column.field, [column])
            tied = (rivals[0].claim, rivals[0].eye) == (column.claim, column.eye)
            if column.eye in (None, eye) and tied:
                fields.setdefault(column.field, []).append(column)
        label = grid.label if several else grid.path.name
        yield Part(label, grid.path.absolute().parent, fields, eye, grid.index, grid.in_memory)


def _cells(part: Part, body: pd.DataFrame, columns: list[Column]) -> pd.DataFrame:
    cells = pd.DataFrame({field: body[found[0].index] for field, found in part.fields.items()})
    for field, found in part.fields.items():
        if found[0].claim == Claim.JOINED:
            pieces = body[[column.index for column in found]]
            cells[field] = pieces.agg("-".join, axis=1).where((pieces != "").all(axis=1), "")
    own = [field for field, found in part.fields.items() if found[0].eye]
    if own and "image" in part.fields:
        # A wide row's empty half is no eye, but a row that is all empty must still be listed.
        empty = (body[list({c.index for c in columns if c.eye})] == "").all(axis=1)
        cells = cells[(cells[own] != "").any(axis=1) | (empty & (part.eye == EYES[0]))]
    return cells.assign(eye=part.eye) if part.eye else cells


def _check_choices(parts: list[Part], options: ReadingOptions) -> None:
    columns = [column for part in parts for found in part.fields.values() for column in found]
    taken = {column.field for column in columns if column.claim <= Claim.CHOSEN}
    sources = [part.label for part in parts] + ([options.folder.name] if options.folder else [])
    for name in filter(None, options.date_orders):
        if not any(names_source(name, source) for source in sources):
            raise BinoculaError(f"--date-order {name}=: name one of {nearest(name, sources)}.")
    for name, header in options.chosen_headers:
        if header and not taken & {field_of(name), field_of(split_eye(name)[1])}:
            raise BinoculaError(
                f"--column {name}={header}: no sheet has that header. The nearest are: "
                f"{nearest(header, {column.header for column in columns})}."
            )
