"""Finding image files: by the path in a cell, or by the patient and eye in their names or tags."""

import os
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from binocula.data import dicom
from binocula.data.eyes import Identity, compile_pattern, match_pattern, parse_file_name
from binocula.data.images import IMAGE_SUFFIXES
from binocula.errors import BinoculaError


@dataclass(frozen=True)
class ImageFile:
    """`name` is relative to the folder searched. `named` and `tagged` say whose eye it shows."""

    path: str
    name: str
    named: Identity
    tagged: Identity

    @property
    def identity(self) -> Identity:
        source = self.tagged if self.tagged.patient else self.named
        return Identity(source.patient, self.tagged.eye or self.named.eye, source.visit)


class Finder:
    """Resolves the paths in cells, forgiving backslashes and letter case."""

    def __init__(self, pattern: str | None = None) -> None:
        self.pattern = compile_pattern(pattern) if pattern else None
        self._listings: dict[str, dict[str, str]] = {}

    def describe(self, path: str, name: str) -> ImageFile:
        named = match_pattern(self.pattern, path) if self.pattern else parse_file_name(name)
        tagged = Identity()
        with suppress(OSError, ValueError), open(path, "rb", buffering=0) as file:
            tagged = dicom.file_identity(file)
        return ImageFile(path, name, named, tagged)

    def scan(self, folder: Path) -> list[ImageFile]:
        """Every image under `folder`, in name order."""
        if not folder.is_dir():
            raise BinoculaError(f"{folder} is not a folder.")
        found, visited = [], set()
        for parent, folders, names in os.walk(folder.absolute(), followlinks=True):
            visited.add(os.path.realpath(parent))
            folders[:] = [
                f for f in folders if os.path.realpath(os.path.join(parent, f)) not in visited
            ]
            folders[:] = sorted(f for f in folders if not f.startswith((".", "__MACOSX")))
            relative = Path(parent).relative_to(folder.absolute()).parts
            for name in sorted(names):
                if _is_image(path := os.path.join(parent, name), name):
                    found.append(self.describe(path, "/".join([*relative, name])))
        return found

    def resolve(self, cell: str, folders: Collection[str]) -> str:
        """The file that `cell` names in the first folder that has it, else where it should be."""
        relative = cell.replace("\\", "/")
        paths = [os.path.join(folder, relative) for folder in folders]
        return next(filter(None, map(self._existing, paths)), paths[0])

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


def _is_image(path: str, name: str) -> bool:
    if name.startswith(".") or name.upper() == "DICOMDIR":
        return False
    if name.lower().endswith((*IMAGE_SUFFIXES, ".dcm", ".heic", ".jp2")):
        return True
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return dicom.is_dicom(file)
    return False


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
