"""Who and what each row of a table shows: its patient, visit, eye and image file."""

from collections import Counter
from collections.abc import Hashable
from itertools import chain
from typing import Literal

import pandas as pd

from binocula.data.eyes import EYE_CODES_REMEDY, parse_eye
from binocula.data.numbers import is_missing, tidy
from binocula.data.problems import UNUSED, Problem
from binocula.errors import BinoculaError
from binocula.reading.dates import column_days, is_whole_date, without_time
from binocula.reading.images.file_names import split_folders
from binocula.reading.images.folders import ImageFile
from binocula.reading.images.identities import identify
from binocula.reading.images.row_files import Files, files_by_name, files_by_path
from binocula.reading.options import ReadingOptions
from binocula.reading.patients import identifiers, misspelt, of_another, shared_by_two, split_eyes
from binocula.reading.sheets.tables import Table


class RowReader:
    """Makes `rows`: patient, visit, view, image (as written), path and the row's `fault`.

    Two more columns serve joining. Rows are of one visit if `patient` and `occasion` agree, and
    not of one exam if their files have another `day`.

    `model_has_eyes` is None for training, which insists on knowing each patient, because splits
    depend on it.
    """

    def __init__(self, table: Table, options: ReadingOptions, model_has_eyes: bool | None) -> None:
        self.table, self.options, self.training = table, options, model_has_eyes is None
        self.problems: list[Problem] = []
        self.faults = [""] * len(table.cells)
        self.patients = identifiers(table.column("patient"))
        self.visits = [without_time(visit) for visit in identifiers(table.column("visit"))]
        self.days = column_days(self.visits)
        self.occasions: list[Hashable] = [
            self.days[visit] if is_whole_date(self.days[visit]) else tidy(visit)
            for visit in self.visits
        ]
        self.views = self._views()
        if split := split_eyes(self.patients):
            self.patients, eyes = split
            self.views = [view or eye for view, eye in zip(self.views, eyes, strict=True)]
        self.files = self._files()
        self.view_column = self._view_column(model_has_eyes)
        self._part_wide_rows()
        if "patient" not in table:
            self._take_patients_from_files()
        self._take_views_from_files()
        self._check_patients()
        self._check_ids()
        self.rows = self._frame()

    def _frame(self) -> pd.DataFrame:
        # A row that training leaves out has no image, where one that `predict` refuses keeps it.
        dropped = self.training and self.options.skip_invalid
        pairs = zip(self.files, self.faults, strict=True)
        columns = {
            "patient": self.patients,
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
        }
        return pd.DataFrame(columns, dtype=object)

    def _fault(self, row: int, kind: str, field: str, cause: str) -> None:
        if not self.faults[row]:
            self.faults[row], where = cause, self.table.where(row, field)
            self.problems.append(Problem.skippable(kind, where, cause, self.options.skip_invalid))

    def _views(self) -> list[str]:
        if "eye" not in self.table:
            return list(self.table.column("view"))
        cells = self.table.column("eye")
        eyes = {text: parse_eye(text, self.options.eyes_by_code) or "" for text in cells.unique()}
        unknown = [text for text, eye in eyes.items() if not eye and not is_missing(text)]
        for row, text in cells[cells.isin(unknown)].items():
            self._fault(row, "unknown eye", "eye", f"{text!r} is not an eye. {EYE_CODES_REMEDY}")
        return [eyes[text] for text in cells]

    def _files(self) -> Files:
        if "image" in self.table:
            return files_by_path(self.table, self.options)
        self.table.require("patient")
        if not self.options.folder:
            message = "no image column. Pass --images FOLDER, or --column image=HEADER."
            self.problems.append(Problem("no images", self.table.parts[0].label, message))
            return [None] * len(self.patients)
        days = [self.days[visit] for visit in self.visits]
        keys = list(zip(self.patients, self.views, self.visits, days, strict=True))
        files, doubts = files_by_name(self.table, keys, self.options, self.problems)
        for row, cause in doubts.items():
            self._fault(row, "ambiguous image", "", cause)
        return files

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
            self.problems.append(Problem(UNUSED, self.table.parts[0].label, message, False))
        return "eye" if all(sided) else None

    def _pictured(self) -> dict[int, ImageFile]:
        return {row: file for row, file in enumerate(self.files) if file}

    def _take_patients_from_files(self) -> None:
        pictured, pattern = self._pictured(), self.options.naming
        identities = identify(list(pictured.values()), bool(pattern))
        for (row, file), identity in zip(pictured.items(), identities, strict=True):
            self.patients[row] = identity.patient if identity.stated or not self.training else ""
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
            image = self.table.headers.get("image", "image")
            raise BinoculaError(
                f"{self.table.parts[0].label} has no column for 'patient', which the splits need. "
                f"If each image is another person's, pass --column patient={image}. Otherwise name "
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
                        f"as in --column image_od={self.table.headers['image']}"
                    )
                    self._fault(row, "no eye", "image", cause)
