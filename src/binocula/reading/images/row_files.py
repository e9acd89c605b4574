"""The image file of each row of a table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from binocula.data.images.dicom import Tags
from binocula.data.numbers import is_missing
from binocula.data.problems import Problem
from binocula.errors import BinoculaError
from binocula.reading.dates import Days
from binocula.reading.images.file_names import FileName
from binocula.reading.images.folders import Finder, ImageFile
from binocula.reading.images.matching import Matcher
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
    written = dict.fromkeys(key for row, key in enumerate(cells) if row not in held)
    named = [key for key in written if len(key[0]) > 4 or not is_missing(key[0])]
    paths = finder.resolve(named, options.folder)
    files = {key: finder.describe(path, key[0]) for key, path in zip(named, paths, strict=True)}
    return [held.get(row) or files.get(key) for row, key in enumerate(cells)]


def files_by_name(
    table: Table,
    keys: Sequence[tuple[str, str, str, Days]],
    options: ReadingOptions,
    notes: list[Problem],
) -> tuple[Files, dict[int, str]]:
    """The file of each (patient, view, visit, days), and the cause for each row in doubt."""
    assert options.folder
    available = Finder(options.naming).photographs(options.folder, notes)
    matcher = Matcher(available, {key[0] for key in keys} - {""}, {key[2] for key in keys})
    files: Files = []
    doubts: dict[int, str] = {}
    owners: dict[str, int] = {}
    for row, key in enumerate(keys):
        found = matcher.candidates(*key)
        files.append(found[0] if len(found) == 1 else None)
        if len(found) > 1:
            names = " and ".join(file.name for file in found)
            doubts[row] = f"{names} each match this row. A --pattern can choose one"
        elif found and keys[owner := owners.setdefault(found[0].path, row)] != key:
            for one, other in ((row, owner), (owner, row)):
                doubts[one] = (
                    f"{found[0].name} also matches {table.where(other)}. A --pattern can say which "
                    "part of the name is the patient or the visit"
                )
    for file in available:
        if file.path not in owners:
            cause = "matches no single row"
            if options.naming and not file.named.patient:
                cause = options.naming.why_not(file.path)
            notes.append(Problem("image without a row", file.name, f"left out: it {cause}.", False))
    return files, doubts


def unescaped(cells: pd.Series) -> list[str]:
    """Without the apostrophe that keeps a cell from being a formula."""
    return [c[1:] if c[:2] in ("'=", "'+", "'-", "'@") else c for c in cells]
