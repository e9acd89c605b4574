"""The image file of each row of a table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from binocula.data.images.dicom import Tags
from binocula.data.numbers import is_missing
from binocula.data.problems import Problem
from binocula.errors import BinoculaError
from binocula.reading.dates import column_days
from binocula.reading.images.file_names import FileName
from binocula.reading.images.folders import Finder, ImageFile
from binocula.reading.options import ReadingOptions
from binocula.reading.sheets.tables import Part, Table

Files = list[ImageFile | None]


def table_of_images(sources: Sequence[Path], options: ReadingOptions) -> Table:
    """Folders and single images, as if a sheet listed them."""
    finder, names, counts = Finder(options.naming), [], []
    parts: list[Part] = []
    notes: list[Problem] = []
    for source in sources:
        if not source.exists():
            raise BinoculaError(f"{source} does not exist.")
        whole = source.is_dir()
        found = (
            [file.name for file in finder.photographs(source, notes)] if whole else [str(source)]
        )
        if not found:
            raise BinoculaError(f"{source} holds no image.")
        names += found
        counts.append(len(found))
        parts.append(Part(str(source), source.absolute() if whole else Path.cwd(), {}))
    part = np.repeat(np.arange(len(parts)), counts)
    return Table(pd.DataFrame({"image": names}, dtype=object), part, 0 * part, parts, notes)


def files_by_path(table: Table, options: ReadingOptions) -> Files:
    finder, homes = Finder(options.naming), [str(part.folder) for part in table.parts]
    cells = list(zip(unescaped(table.column("image")), [homes[p] for p in table.part], strict=True))
    # An image in memory has no name or tag to say whose it is, so none is like another's.
    held = {
        row: ImageFile(name, name, FileName(rest=(name,)), Tags())
        for row, (name, _) in enumerate(cells)
        if name in (table.parts[table.part[row]].in_memory or ())
    }
    sheets = {key: table.sheet[row] for row, key in enumerate(cells) if row not in held}
    named = [key for key in sheets if len(key[0]) > 4 or not is_missing(key[0])]
    paths = finder.resolve(named, options.folder)
    by_sheet: dict[int, dict[tuple[str, str], ImageFile]] = defaultdict(dict)
    for key, path in zip(named, paths, strict=True):
        by_sheet[sheets[key]][key] = finder.describe(path, key[0])
    files: dict[tuple[str, str], ImageFile] = {}
    for sheet, own in by_sheet.items():
        order = options.date_order_of(table.parts[sheet].label)
        files |= zip(own, with_settled_days(list(own.values()), order), strict=True)
    return [held.get(row) or files.get(key) for row, key in enumerate(cells)]


def with_settled_days(files: Sequence[ImageFile], order: str | None) -> list[ImageFile]:
    """The dates in these names settle each other's day and month, as a column's do."""
    days = column_days((file.named.date for file in files), order)
    return [
        file
        if file.named.days == days[file.named.date]
        else replace(file, named=replace(file.named, days=days[file.named.date]))
        for file in files
    ]


def unescaped(cells: pd.Series) -> list[str]:
    """Without the apostrophe that keeps a cell from being a formula."""
    return [c[1:] if c[:2] in ("'=", "'+", "'-", "'@") else c for c in cells]
