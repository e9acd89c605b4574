"""A DataFrame as the grid of text that a sheet of it would be. Images get names to stand in."""

import re
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from binocula.data.images.memory import HeldImages, as_array
from binocula.data.images.sources import ImageSource
from binocula.errors import BinoculaError
from binocula.reading.sheets.cells import date_text
from binocula.reading.sheets.grids import Grid
from binocula.reading.sheets.worksheets import SheetTooLargeError, check_cells, check_rows, trimmed

_NO_HEADER = re.compile(r"Unnamed: \d+(_level_\d+)?")  # as pandas reads an empty one
_LONGEST_TEXT = 255  # longer bytes are an encoded image
_FLOATS = (float, np.floating)
_NOT_TEXT = (Image.Image, list, dict, bytes, ImageSource)


def frame_grid(frame: pd.DataFrame, label: str, held: HeldImages) -> Grid:
    """The named levels of the index are columns too. Paths start from the current folder."""
    try:
        check_rows(len(frame) + 1)
        check_cells(frame.size)
    except SheetTooLargeError as error:
        raise BinoculaError(f"{label} {error}.") from error
    if frame.empty:
        raise BinoculaError(f"{label} is empty.")
    columns = [
        (name, frame.index.get_level_values(level).to_series())
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in list(frame.columns)
    ]
    columns += frame.items()
    stacks = [_headers(name) for name, _ in columns]
    texts = [_texts(column, held) for _, column in columns]
    rows = [[" ".join(stack) for stack in stacks], *map(list, zip(*texts, strict=True))]
    return Grid(Path(label), "", rows, list(range(len(rows))), stacks, frame.index, held.sources)


def _headers(name: object) -> list[str]:
    levels = [trimmed(str(level)) for level in (name if isinstance(name, tuple) else [name])]
    return [level for level in dict.fromkeys(levels) if level and not _NO_HEADER.fullmatch(level)]


def _texts(column: pd.Series, held: HeldImages) -> list[str]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        names = [*_texts(column.cat.categories.to_series(), held), ""]
        return [names[code] for code in column.cat.codes]
    # NumPy's own floats print as they were typed; a float32 made a Python float would not.
    floats = pd.api.types.is_float_dtype(column)
    cells = [_scalar(cell) for cell in (column.to_numpy(na_value=np.nan) if floats else column)]
    # A gap makes pandas turn IDs and codes into floats.
    whole = all(float(cell).is_integer() for cell in cells if isinstance(cell, _FLOATS))
    return [_text(cell, whole, held) for cell in cells]


def _scalar(cell: Any) -> Any:
    """The number in an array or tensor without axes, and None for every kind of gap."""
    if getattr(cell, "ndim", None) == 0:
        cell = as_array(cell)[()]
    return None if pd.api.types.is_scalar(cell) and pd.isna(cell) else cell


def _float_text(number: Any, whole: bool) -> str:
    if np.spacing(abs(number)) > 1:  # too few digits: as an ID it is then refused as rounded
        return np.format_float_scientific(number, trim="0")
    return str(int(number)) if whole else str(number)


def _text(cell: Any, whole: bool, held: HeldImages) -> str:
    if cell is None:
        return ""
    if isinstance(cell, str):
        return trimmed(str.__str__(cell))
    if isinstance(cell, _FLOATS):
        return _float_text(cell, whole)
    if isinstance(cell, int | np.integer | np.bool_):
        return str(cell)
    if isinstance(cell, datetime | np.datetime64):
        return date_text(pd.Timestamp(cell).tz_localize(None).isoformat())
    if isinstance(cell, bytes) and len(cell) <= _LONGEST_TEXT:
        return trimmed(cell.decode(errors="backslashreplace"))
    if getattr(cell, "ndim", 0) or isinstance(cell, _NOT_TEXT):
        return held.name_of(cell)
    return trimmed(str(cell))
