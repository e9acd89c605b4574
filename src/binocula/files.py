"""Writing one file whole or not at all, with the permissions of the one that it replaces."""

import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from binocula.errors import BinoculaError

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
OTHER_SHEETS = (".xlsx", ".xls", ".ods", ".tsv")
_FORMULA = re.compile(r"(?![+-]\d*\.?\d+$)\s*[=+\-@]|[\t\r]")


@contextmanager
def writing_file(path: Path) -> Iterator[Path]:
    """Yields a draft that replaces `path`, or what it links to, once the block has ended well."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        draft.touch(0o600 if path.exists() else 0o666, exist_ok=False)
        yield draft
        flush(draft)
        keep_permissions(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_csv_name(path: PathLike, option: str) -> None:
    if Path(path).suffix.lower() in OTHER_SHEETS:
        raise BinoculaError(
            f"The table is written as CSV: use {option} {Path(path).with_suffix('.csv')}."
        )


def keep_permissions(old: Path, new: Path) -> None:
    """Where the group cannot be kept, the new file's group gets no access."""
    if sys.platform == "win32" or not old.is_file():  # there a file inherits from its folder
        return
    earlier = old.stat()
    with suppress(OSError):
        os.chown(new, -1, earlier.st_gid)
        os.chown(new, earlier.st_uid, -1)
    with suppress(PermissionError):  # a drive without permissions, such as FAT
        if new.stat().st_gid == earlier.st_gid:
            shutil.copystat(old, new)  # with any access list
            os.utime(new)
        else:
            new.chmod(earlier.st_mode & 0o707)


def write_bytes(path: Path, data: bytes) -> None:
    with writing_file(path) as draft:
        draft.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    write_text(path, csv_text(table))


def csv_text(table: "pd.DataFrame") -> str:
    """A table in which no text is a formula to a spreadsheet."""
    table = table.rename(columns=_as_text)
    for place, (_, cells) in enumerate(list(table.items())):  # two columns may share a header
        if cells.dtype.kind not in "iufb":
            table.isetitem(place, cells.map({value: _as_text(value) for value in cells.unique()}))
    text = table.to_csv(index=False, lineterminator="\n", float_format="%.8g")
    return text if text.isascii() else "\ufeff" + text  # Excel needs the mark for UTF-8


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def flush(file: Path) -> None:
    with file.open("rb+") as handle:
        os.fsync(handle.fileno())


def check_writable(folder: Path) -> None:
    existing = next(parent for parent in (folder, *folder.parents) if parent.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise BinoculaError(f"Cannot write in {existing}: it is not a writable folder.")
