"""Finding image files: all in a folder, or the one that a cell names."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from binocula.data.images import dicom, formats
from binocula.data.images.preparation import IMAGE_SUFFIXES
from binocula.data.problems import Problem
from binocula.reading.dates import Days, days_of
from binocula.reading.images.file_names import FileName, Pattern, parse_file_name, stem_of

_HIDDEN_FOLDERS = (".", "__MACOSX")
_ROOT = re.compile(r"([A-Za-z]:)?/+")
# Scans by their usual names; `oct` beside a day or year is October.
_SCAN = re.compile(
    r"(?<![a-z])((?<!\d-)octa?(?!-?\d\d)|faf|ffa|icga?|angio|red[ _-]?free)(?![a-z])",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ImageFile:
    """`name` is as written, or relative to the folder searched."""

    path: str
    name: str
    named: FileName
    tags: dicom.Tags

    @property
    def eye(self) -> str:
        return self.tags.eye or self.named.eye

    @property
    def days(self) -> Days:
        return days_of(self.tags.date) if self.tags.date else self.named.days


class Finder:
    """Resolves the paths in cells, forgiving backslashes and letter case."""

    def __init__(self, pattern: Pattern | None) -> None:
        self.pattern = pattern
        self._listings: dict[str, dict[str, str]] = {}

    def describe(self, path: str, name: str) -> ImageFile:
        tags = dicom.Tags()
        with suppress(OSError, ValueError), open(path, "rb", buffering=0) as file:
            tags = dicom.file_tags(file)
        return self.with_tags(path, name, tags)

    def with_tags(self, path: str, name: str, tags: dicom.Tags) -> ImageFile:
        named = self.pattern.read(path) if self.pattern else parse_file_name(name)
        return ImageFile(path, name, named, tags)

    def photographs(self, folder: Path, problems: list[Problem]) -> list[ImageFile]:
        """The images under `folder`, in name order. Scans beside them are added to `problems`."""
        return without_scans(self._scan(folder), problems)

    def _scan(self, folder: Path) -> list[ImageFile]:
        found, visited = [], set()
        for parent, folders, names in os.walk(folder.absolute(), followlinks=True):
            visited.add(os.path.realpath(parent))
            folders[:] = [
                f for f in folders if os.path.realpath(os.path.join(parent, f)) not in visited
            ]
            folders[:] = sorted(f for f in folders if not f.startswith(_HIDDEN_FOLDERS))
            relative = Path(parent).relative_to(folder.absolute()).parts
            for name in sorted(names):
                if _is_image(path := os.path.join(parent, name), name):
                    found.append(self.describe(path, "/".join([*relative, name])))
        return found

    def resolve(self, cells: Sequence[tuple[str, str]], images: Path | None) -> list[str]:
        """The file of each (cell, its sheet's folder), or where it should be.

        A path from another machine is found under `images` by its end, unless two end alike.
        """
        found = [self._resolve(cell.replace("\\", "/"), home, images) for cell, home in cells]
        counts = Counter(ending for _, ending in found)
        return [ending if ending and counts[ending] == 1 else path for path, ending in found]

    def _resolve(self, cell: str, home: str, images: Path | None) -> tuple[str, str | None]:
        root, places = _ROOT.match(cell), [os.path.join(home, cell)]
        inside = cell[root.end() :] if root else cell
        places = [os.path.join(images, inside), *places] if images else places
        places += [os.path.join(home, inside)] if root else []
        if path := next(filter(None, map(self._existing, places)), None):
            return path, None
        names = inside.split("/") if root and images else []
        endings = (os.path.join(images or "", *names[start:]) for start in range(1, len(names)))
        return places[0], next(filter(None, map(self._existing, endings)), None)

    def _existing(self, path: str) -> str | None:
        parent, name = os.path.split(path)
        if parent not in self._listings:
            self._listings[parent] = self._listing(parent)
        listing = self._listings[parent]
        return listing.get(name) or listing.get("/" + folded(name))

    def _listing(self, folder: str) -> dict[str, str]:
        """Entries by name, and after a slash by folded name or stem where that is unique."""
        real = (
            folder
            if os.path.isdir(folder) or folder == os.path.dirname(folder)
            else self._existing(folder)
        )
        listing: dict[str, str] = {}
        with suppress(OSError, ValueError):
            for name in os.listdir(real) if real else []:
                listing[name] = path = os.path.join(real or "", name)
                stem = os.path.splitext(name)[0] if name.lower().endswith(IMAGE_SUFFIXES) else name
                for key in {"/" + folded(name), "/" + folded(stem)}:
                    listing[key] = "" if key in listing else path
        return listing


def without_scans(files: list[ImageFile], problems: list[Problem]) -> list[ImageFile]:
    """Scans beside the photographs are added to `problems`."""
    others = {f.path: f.tags.other or "named as a scan" * bool(_SCAN.search(f.name)) for f in files}
    if all(others.values()):  # then each is refused with its reason
        return files
    for file in files:
        if kind := others[file.path]:
            problems.append(Problem("not a photograph", file.name, f"ignored: {kind}.", False))
    return [file for file in files if not others[file.path]]


def is_hidden(name: str) -> bool:
    """Whether a path within a folder is a system's own file."""
    *folders, last = name.split("/")
    hidden = last.startswith(".") or last.upper() == "DICOMDIR"
    return hidden or any(folder.startswith(_HIDDEN_FOLDERS) for folder in folders)


def is_named_as_image(name: str, holds_picture: bool = False) -> bool:
    """A picture under another extension is a backup, a thumbnail or a camera's raw file."""
    if holds_picture and stem_of(name) == name:
        return True
    return name.lower().endswith((*IMAGE_SUFFIXES, ".dcm", ".heic", ".jp2"))


def _is_image(path: str, name: str) -> bool:
    if is_hidden(name):
        return False
    if is_named_as_image(name):
        return True
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                holds_picture = formats.is_picture(file.read(12))
                return is_named_as_image(name, holds_picture) or dicom.is_dicom(file)
    return False


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
