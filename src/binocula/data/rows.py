"""Who and what each row of a table shows: its patient, visit, eye and image file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal
from unicodedata import normalize

import pandas as pd

from binocula.data.eyes import parse_eye, split_folders
from binocula.data.folders import Finder, ImageFile
from binocula.data.headers import field_of
from binocula.data.matching import Matcher
from binocula.data.numbers import is_missing, tidy
from binocula.data.problems import Problem
from binocula.data.tables import Part, Table
from binocula.errors import BinoculaError

_TIME_OF_DAY = re.compile(r"(?<=\d)[T ]\d{1,2}:\d\d.*")
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)


def table_of_images(sources: Sequence[Path], finder: Finder) -> Table:
    """Folders and single images, as if a sheet listed them."""
    records = []
    parts: list[Part] = []
    for source in sources:
        if not source.exists():
            raise BinoculaError(f"{source} does not exist.")
        names = [file.name for file in finder.scan(source)] if source.is_dir() else [str(source)]
        if not names:
            raise BinoculaError(f"{source} holds no image.")
        records += [(name, len(parts), 0) for name in names]
        folder = source.absolute() if source.is_dir() else Path.cwd()
        parts.append(Part(str(source), folder, {}, None))
    frame = pd.DataFrame(records, columns=["image", "part", "row"])
    return Table(frame[["image"]], frame[["part", "row"]], parts, [])


class RowReader:
    """Makes `rows`: patient, visit, view, image (as written), path, and the row's `fault`.

    `infer_eyes` takes the eye from the file where the table has no such column. `for_training`
    insists on knowing each patient, because splits depend on it.
    """

    def __init__(
        self,
        table: Table,
        images: Path | None,
        finder: Finder,
        infer_eyes: bool,
        for_training: bool,
    ) -> None:
        self.table, self.finder = table, finder
        self.problems: list[Problem] = []
        self.view_column: Literal["eye", "view"] | None = None
        if "eye" in table or "view" in table or infer_eyes:
            self.view_column = "view" if "view" in table and "eye" not in table else "eye"
        self.faults = [""] * len(table.cells)
        self.patients = _identifiers(table.column("patient"))
        self.known = set(self.patients) - {""}
        self.visits = [_TIME_OF_DAY.sub("", visit) for visit in _identifiers(table.column("visit"))]
        self.views = self._views()
        self.files = self._by_path(images) if "image" in table else self._by_name(images)
        for index, file in enumerate(self.files):
            if file:
                self._complete(index, file, for_training)
        self._check_patients(for_training)
        self._check_namesakes()
        self.rows = pd.DataFrame(
            {
                "patient": self.patients,
                "visit": self.visits,
                "view": self.views,
                "image": [file.name if file else "" for file in self.files],
                "path": [file.path if file else "" for file in self.files],
                "fault": self.faults,
            },
            dtype=object,
        )

    def _fault(self, index: int, kind: str, field: str, message: str) -> None:
        self.faults[index] = self.faults[index] or message.split(". ")[0].rstrip(".")
        self.problems.append(Problem(kind, self.table.where(index, field), message))

    def _views(self) -> list[str]:
        cells = self.table.column(self.view_column or "view")
        if self.view_column != "eye":
            return list(cells)
        eyes = {text: parse_eye(text) or "" for text in cells.unique()}
        unknown = [text for text, eye in eyes.items() if not eye and not is_missing(text)]
        for index, text in cells[cells.isin(unknown)].items():
            self._fault(index, "unknown eye", "eye", f"{text!r} is not an eye. Write OD or OS.")
        return [eyes[text] for text in cells]

    def _by_path(self, images: Path | None) -> list[ImageFile | None]:
        if images and not images.is_dir():
            raise BinoculaError(f"{images} is not a folder.")
        first = [str(images.absolute())] if images else []
        folders = [[*first, str(part.folder)] for part in self.table.parts]
        cells = zip(_unescaped(self.table.column("image")), self.table.origin["part"], strict=True)
        return [
            None
            if len(cell) < 5 and is_missing(cell)
            else self.finder.describe(self.finder.resolve(cell, folders[part]), cell)
            for cell, part in cells
        ]

    def _by_name(self, images: Path | None) -> list[ImageFile | None]:
        self.table.require("patient")
        if images is None:
            message = "no image column. Pass --images FOLDER, or --column image=HEADER."
            self.problems.append(Problem("no images", self.table.parts[0].label, message))
            return [None] * len(self.patients)
        available = self.finder.scan(images)
        matcher = Matcher(available, self.known, set(self.visits))
        files: list[ImageFile | None] = []
        owners: dict[str, tuple[int, tuple[str, str, str]]] = {}
        for index, key in enumerate(zip(self.patients, self.views, self.visits, strict=True)):
            found = matcher.candidates(*key)
            files.append(found[0] if len(found) == 1 else None)
            if len(found) > 1:
                names = " and ".join(file.name for file in found)
                message = f"{names} each match this row. Remove one, or use --pattern."
                self._fault(index, "ambiguous image", "", message)
            elif found and (owner := owners.setdefault(found[0].path, (index, key)))[1] != key:
                other = self.table.where(owner[0])
                message = (
                    f"{found[0].name} also matches {other}. Use --pattern, or an image column."
                )
                self._fault(index, "ambiguous image", "", message)
        for file in available:
            if file.path not in owners:
                message = "left out: it matches no single row."
                self.problems.append(Problem("image without a row", file.name, message, False))
        return files

    def _complete(self, index: int, file: ImageFile, for_training: bool) -> None:
        """Fills what the sheet leaves open from the file, and checks that they agree."""
        if "patient" not in self.table:
            trusted = file.tagged.patient or self.finder.pattern or not for_training
            self.patients[index] = file.identity.patient if trusted else ""
            # Equal file names in different folders need not be the same patient.
            folders = [] if file.tagged.patient else split_folders(file.path)[0]
            self.visits[index] = self.visits[index] or "/".join([*folders, file.identity.visit])
        elif file.tagged.patient in self.known and file.tagged.patient != self.patients[index]:
            message = (
                f"{file.name} is tagged as patient {file.tagged.patient}. Correct the wrong one."
            )
            self._fault(index, "patients disagree", "image", message)
        if self.view_column == "eye":
            says = {
                "the sheet": self.views[index],
                "the file name": file.named.eye,
                "the folder": split_folders(file.name)[1],
                "the DICOM tag": file.tagged.eye,
            }
            if len(set(says.values()) - {""}) > 1:
                claims = ", ".join(f"{source} says {eye}" for source, eye in says.items() if eye)
                message = f"the eye of {file.name} is in doubt: {claims}. Correct the wrong one."
                self._fault(index, "eyes disagree", "eye", message)
            self.views[index] = self.views[index] or file.identity.eye

    def _check_patients(self, for_training: bool) -> None:
        if for_training and not any(self.patients):
            self.table.require("patient")
        for index, (patient, view) in enumerate(zip(self.patients, self.views, strict=True)):
            if _ROUNDED_ID.fullmatch(patient):
                message = f"a spreadsheet has rounded the ID {patient}. Format the column as text."
                self._fault(index, "rounded ID", "patient", message)
            elif for_training and not patient:
                self._fault(index, "no patient", "patient", "the patient is missing. Fill it in.")
            elif for_training and self.view_column and not view and not self.faults[index]:
                message = f"the {self.view_column} is missing. Fill it in, or delete the row."
                self._fault(index, "no eye", self.view_column, message)

    def _check_namesakes(self) -> None:
        """One person under two spellings would cross splits, and two under one would merge."""
        spellings: dict[str, str] = {}
        for patient in dict.fromkeys(self.patients):
            if (first := spellings.setdefault(tidy(patient), patient)) != patient:
                message = (
                    f"{patient!r} and {first!r} may be one patient. Spell them "
                    "alike, or rename one."
                )
                self._fault(self.patients.index(patient), "doubtful ID", "patient", message)
        for field, header in self.table.headers.items():
            if field.endswith(" ") and field_of(header) == "patient":
                others = self.table.cells[field].replace("", None)
                for index in others.index[
                    others.notna() & (others != others.groupby(self.patients).transform("first"))
                ]:
                    message = (
                        f"this patient has another {header} in an earlier row. Choose "
                        "with --column patient=HEADER."
                    )
                    self._fault(index, "doubtful ID", field, message)


def _unescaped(cells: pd.Series) -> list[str]:
    """Without the apostrophe that keeps a cell from being a formula."""
    return [c[1:] if c[:2] in ("'=", "'+", "'-", "'@") else c for c in cells]


def _identifiers(cells: pd.Series) -> list[str]:
    """IDs stay text, but `12.0` is 12 where a program wrote whole numbers as decimals."""
    names = [
        "" if name in ("-", "?", "n/a", "N/A") else normalize("NFC", name)
        for name in _unescaped(cells)
    ]
    dotted = [name for name in set(names) if re.fullmatch(r"\d+\.\d+", name)]
    if all(re.fullmatch(r"\d+\.0", name) for name in dotted):
        whole = set(dotted)
        return [name[:-2] if name in whole else name for name in names]
    return names
