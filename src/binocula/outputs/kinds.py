"""The kinds of result, and how an earlier one is told from somebody else's file."""

import csv
import mmap
import os
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from binocula.outputs.folders import current


@dataclass(frozen=True)
class Kind:
    """A folder whose file `marker` holds all the `words`; without a marker, a file that does."""

    name: str
    marker: str = ""
    words: tuple[str, ...] = ()
    of_patients: bool = True

    def recognises(self, path: Path) -> bool:
        file = current(path, self.marker) if self.marker else path
        readable = os.access(file, os.R_OK) and file.is_file()
        return readable and file.stat().st_size > 0 and self._wrote(file)

    def _wrote(self, file: Path) -> bool:
        with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as m:
            return all(m.find(word.encode()) >= 0 for word in self.words)


class _Predictions(Kind):
    """A table to which somebody has added a column, such as measurements, is theirs."""

    def _wrote(self, file: Path) -> bool:
        rest = _after_status(_header(file))
        ends = ("_low", "_high", "_prob", "_either_eye", "_cutoff")
        return bool(rest) and all(name.endswith(ends) or f"{name}_low" in rest for name in rest)


class _Referrals(Kind):
    """A list with a further column, such as who has been rung, is somebody's own."""

    def _wrote(self, file: Path) -> bool:
        ours = ["patient", "refer", "risk", "threshold", "reason", "status", "images"]
        return _header(file) in (ours, [*ours, "visit"])


class _Embedding(Kind):
    def _wrote(self, file: Path) -> bool:
        try:
            with zipfile.ZipFile(file) as archive:
                arrays = [name.removesuffix(".npy") for name in archive.namelist()]
        except zipfile.BadZipFile:
            rest = _after_status(_header(file))
            return bool(rest) and all(re.fullmatch(r"net\d+_\w+_\d+", name) for name in rest)
        return _after_status(arrays) == ["features", "columns"]


def _header(file: Path) -> list[str]:
    with (
        file.open(encoding="utf-8-sig", errors="replace", newline="") as opened,
        suppress(csv.Error),
    ):
        return next(csv.reader([opened.readline(2**24)]))
    return []


def _after_status(names: list[str]) -> list[str]:
    """The columns of results in a table with a row an image; none if it is no such table."""
    ours = names[:4] in (["patient", view, "image", "status"] for view in ("eye", "view"))
    return [name for name in names[4:] if name != "visit"] if ours else []


MODEL = Kind(
    "model", "model.json", ('"preprocessing"', '"thresholds"', '"binocula"'), of_patients=False
)
EXPORT = Kind("exported model", words=("# Binocula model", "images: uint8"), of_patients=False)
PREDICTIONS = _Predictions("table of predictions")
REFERRALS = _Referrals("referral list")
EMBEDDING = _Embedding("table of features")
HEAT_MAPS = Kind("folder of heat maps", "heat-maps.txt", ("ROW_IMAGE_TARGET.png",))
CHECK = Kind("check", "check.html", ("<title>Data check</title>", "'none'; img-src data:"))
STUDY = Kind("study", "study.json", ('"format_version"', '"recipe details"'))
VALIDATION = Kind("validation", "validation.json", ('"label_ranges"', '"recalibration_patients"'))
COMPARISON = Kind("comparison", "comparison.json", ('"studies"', '"differences"'))
SIMULATION = Kind("simulation", "simulation.json", ('{"kind": ', '"patients": ', '"rho": '))
DEMO = Kind("demo", "demo.txt", ("Made by `binocula demo`",))
