"""Who and what each row of a table shows: its patient, visit, eye and image file."""

from collections import Counter
from itertools import chain
from typing import Literal

import pandas as pd

from binocula.data.eyes import EYE_CODES_REMEDY, parse_eye
from binocula.data.numbers import is_missing
from binocula.data.problems import UNUSED, Problem
from binocula.errors import BinoculaError
from binocula.phrases import column_option
from binocula.reading.dates import is_whole_date
from binocula.reading.images.file_names import split_folders
from binocula.reading.images.folder_join import FolderJoiner
from binocula.reading.images.folders import ImageFile
from binocula.reading.images.identities import identify
from binocula.reading.images.row_files import Files
from binocula.reading.keys import occasion
from binocula.reading.options import ReadingOptions
from binocula.reading.patients import misspelt, of_another, shared_by_two
from binocula.reading.sheets.tables import Table


class RowReader:
    """Makes `rows`: patient, visit, view, image (as written), path and the row's `fault`.

    More columns serve joining: `birth`, `when` and `joined` as in `row_keys`. Rows are of one visit
    if `patient` and `occasion` agree, and not of one exam if their files have another `day`.

    `table` has a row for each of `rows`, and `problems` are by row. `model_has_eyes` is None for
    training, which insists on knowing each patient, because splits depend on it.
    """

    def __init__(
        self, table: Table, keys: pd.DataFrame, options: ReadingOptions, model_has_eyes: bool | None
    ) -> None:
        self.table, self.keys = table, keys
        self.options, self.training = options, model_has_eyes is None
        self.notes: list[Problem] = []
        self.problems: dict[int, Problem] = {}
        doubts = {} if "image" in table else self._find_files()
        self.faults = [""] * len(self.keys)
        self.patients: list[str] = self.keys["patient"].tolist()
        self.stated = [True] * len(self.keys)
        self.visits: list[str] = self.keys["visit"].tolist()
        self.views: list[str] = self.keys["view"].tolist()
        self.files: Files = self.keys["file"].tolist()
        self.occasions = list(map(occasion, self.visits, self.keys["days"]))
        self._check_eye_cells()
        for row, cause in doubts.items():
            self._fault(row, "ambiguous image", "", cause)
        self.view_column = self._view_column(model_has_eyes)
        self._part_wide_rows()
        if "patient" not in table:
            self._take_patients_from_files()
        self._take_views_from_files()
        self._check_patients()
        self._check_ids()
        for row, fault in self.keys["fault"].dropna().items():
            self._fault(row, *fault)
        self.rows = self._frame()

    def _frame(self) -> pd.DataFrame:
        # A row that training leaves out has no image, where one that `predict` refuses keeps it.
        dropped = self.training and self.options.skip_invalid
        pairs = zip(self.files, self.faults, strict=True)
        columns = {
            "patient": self.patients,
            "stated": self.stated,
            "visit": self.visits,
            "view": self.views,
            "image": [file.name if file else "" for file in self.files],
            "path": [
                file.path if file and not (fault and dropped) else "" for file, fault in pairs
            ],
            "fault": self.faults,
            "occasion": self.occasions,
            "day": [
                min(file.days, default="") if file and not visit else ""
                for file, visit in zip(self.files, self.visits, strict=True)
            ],
            "when": [
                file.days if file and not is_whole_date(days) else days
                for file, days in zip(self.files, self.keys["when"], strict=True)
            ],
        }
        return pd.DataFrame(columns, dtype=object).join(self.keys[["birth", "joined"]])

    def _fault(self, row: int, kind: str, field: str, cause: str) -> None:
        if not self.faults[row]:
            self.faults[row], where = cause, self.table.where(row, field)
            self.problems[row] = Problem.skippable(kind, where, cause, self.options.skip_invalid)

    def _check_eye_cells(self) -> None:
        cells, codes = self.table.column("eye"), self.options.eyes_by_code
        unknown = [c for c in cells.unique() if not parse_eye(c, codes) and not is_missing(c)]
        for row, text in cells[cells.isin(unknown)].items():
            self._fault(row, "unknown eye", "eye", f"{text!r} is not an eye. {EYE_CODES_REMEDY}")

    def _find_files(self) -> dict[int, str]:
        """Repeats each row for each of its photographs. Returns the cause for each in doubt."""
        self.table.require("patient")
        if not self.options.folder:
            message = "no image column. Pass --images FOLDER, or --column image=HEADER."
            self.notes.append(Problem("no images", self.table.parts[0].label, message))
            return {}
        found = FolderJoiner(self.table, self.keys, self.options)
        self.notes += found.notes
        rows = [row for row, files in enumerate(found.files) for _ in range(len(files) or 1)]
        self.table, self.keys = self.table.take(rows), self.keys.iloc[rows].reset_index(drop=True)
        none: Files = [None]
        self.keys["file"] = [file for files in found.files for file in files or none]
        return {at: found.doubts[row] for at, row in enumerate(rows) if row in found.doubts}

    def _view_column(self, model_has_eyes: bool | None) -> Literal["eye", "view"] | None:
        """Without such a column, the files give the eyes if the pattern says so or all have one."""
        named = self.options.naming.fields if self.options.naming else []
        if self.options.eyes_by_code and "eye" not in self.table and "eye" not in named:
            raise BinoculaError("--eye-codes needs --column eye=HEADER, or {eye} in a --pattern.")
        for names in (self.table, named):
            if "eye" in names or "view" in names:
                return "eye" if "eye" in names else "view"
        sided = [bool(file.eye or self.views[row]) for row, file in self._pictured().items()]
        if self.options.columns.get("eye") == "" or not (self.training and any(sided)):
            return "eye" if model_has_eyes else None
        if not all(sided):
            message = (
                f"only {sum(sided)} of {len(sided)} images name their eye, so eyes are not used. "
                "To use them, pass --column eye=HEADER, or a --pattern with {eye}."
            )
            self.notes.append(Problem(UNUSED, self.table.parts[0].label, message, False))
        return "eye" if all(sided) else None

    def _pictured(self) -> dict[int, ImageFile]:
        return {row: file for row, file in enumerate(self.files) if file}

    def _take_patients_from_files(self) -> None:
        pictured, pattern = self._pictured(), self.options.naming
        identities = identify(list(pictured.values()), bool(pattern))
        for (row, file), identity in zip(pictured.items(), identities, strict=True):
            self.patients[row] = identity.patient if identity.stated or not self.training else ""
            self.stated[row] = identity.stated
            self.occasions[row] = self.occasions[row], identity.exam
            if pattern and not identity.patient:
                self._fault(row, "no patient", "image", f"{file.name} {pattern.why_not(file.path)}")

    def _take_views_from_files(self) -> None:
        for row, file in self._pictured().items():
            self.visits[row] = self.visits[row] or file.named.visit
            if self.view_column == "view":
                self.views[row] = self.views[row] or file.named.eye * bool(self.options.naming)
            if self.view_column != "eye":
                continue
            says = {
                "the sheet": self.views[row],
                "the file name": file.named.eye,
                "the folder": split_folders(file.name)[1],
                "the DICOM tag": file.tags.eye,
            }
            if len(set(says.values()) - {""}) > 1:
                claims = ", ".join(f"{source} says {eye}" for source, eye in says.items() if eye)
                cause = f"the eye of {file.name} is in doubt: {claims}"
                self._fault(row, "eyes disagree", "eye", cause)
            self.views[row] = self.views[row] or file.eye

    def _check_patients(self) -> None:
        if self.training and not (
            "patient" in self.table or any(self.patients) or self.options.naming
        ):
            option = column_option("patient", self.table.headers.get("image", "image"))
            raise BinoculaError(
                f"{self.table.parts[0].label} has no column for 'patient', which the splits need. "
                f"If each image is another person's, pass {option}. Otherwise name "
                "it with --column patient=HEADER, or find it in the file names with a --pattern "
                "such as '{patient}_*'."
            )
        for row, (patient, view) in enumerate(zip(self.patients, self.views, strict=True)):
            if self.training and not patient and (self.files[row] or view):
                cause = "the patient is missing. If it is the one above, pass --fill-down"
                self._fault(row, "no patient", "patient", cause)
            elif self.training and self.view_column and not view and self.files[row]:
                self._fault(row, "no eye", self.view_column, f"the {self.view_column} is missing")

    def _check_ids(self) -> None:
        doubts = [misspelt(self.patients)]
        if "patient" in self.table:
            doubts.append(of_another(self.patients, self._pictured()))
            if "patient" not in self.options.chosen_fields:
                doubts.append(shared_by_two(self.table, self.patients, self.visits))
        for row, field, cause in chain(*doubts) if "patient" in self.table or self.training else ():
            self._fault(row, "doubtful ID", field, cause)

    def _part_wide_rows(self) -> None:
        """One image in a row that has both eyes' labels belongs to the eye that it names."""
        labels = [self.table.parts[part].label for part in self.table.part]
        places = {r: (labels[r], self.table.number[r], f.path) for r, f in self._pictured().items()}
        counts = Counter(places.values())
        for row, file in self._pictured().items():
            if counts[places[row]] > 1 and self.table.number[row] and file.eye != self.views[row]:
                self.files[row] = None
                if not file.eye:
                    cause = (
                        f"nothing says which eye {file.name} shows. Choose the column for one eye, "
                        f"as in {column_option('image_od', self.table.headers['image'])}"
                    )
                    self._fault(row, "no eye", "image", cause)
