"""Who and what each row of a table shows: its patient, visit, eye and image file."""

import re
from collections import defaultdict
from collections.abc import Hashable
from typing import Literal
from unicodedata import normalize

import pandas as pd

from binocula.data.dates import column_days, is_whole_date, without_time
from binocula.data.eyes import EYE_CODES_REMEDY, parse_eye
from binocula.data.fields import field_of, words_of
from binocula.data.file_names import split_folders
from binocula.data.folders import ImageFile
from binocula.data.identities import contradicted_ids, identify
from binocula.data.numbers import is_missing, tidy
from binocula.data.options import ReadingOptions
from binocula.data.problems import UNUSED, Problem
from binocula.data.row_files import Files, files_by_name, files_by_path, unescaped
from binocula.data.tables import Table
from binocula.errors import BinoculaError

_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)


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
        self.patients = _identifiers(table.column("patient"))
        self.visits = [without_time(visit) for visit in _identifiers(table.column("visit"))]
        self.days = column_days(self.visits, "date" in words_of(table.headers.get("visit", "")))
        self.occasions: list[Hashable] = [
            self.days[visit] if is_whole_date(self.days[visit]) else tidy(visit)
            for visit in self.visits
        ]
        self.views = self._views()
        self.files = self._files()
        self.view_column = self._view_column(model_has_eyes)
        if "patient" in table:
            self._check_tags()
        else:
            self._take_patients_from_files()
        self._take_views_from_files()
        self._check_patients()
        self._check_namesakes()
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
        sided = [bool(file.eye) for file in self.files if file]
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

    def _check_tags(self) -> None:
        pictured = self._pictured()
        known = set(self.patients) - contradicted_ids(pictured.values()) - {""}
        for row, file in pictured.items():
            if file.tags.patient in known and file.tags.patient != self.patients[row]:
                cause = f"{file.name} is tagged as patient {file.tags.patient}"
                self._fault(row, "patients disagree", "image", cause)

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
            if _ROUNDED_ID.fullmatch(patient):
                self._fault(row, "rounded ID", "patient", f"a spreadsheet rounded the ID {patient}")
            elif self.training and not patient and (self.files[row] or view):
                cause = "the patient is missing. If it is the one above, pass --fill-down"
                self._fault(row, "no patient", "patient", cause)
            elif self.training and self.view_column and not view and self.files[row]:
                self._fault(row, "no eye", self.view_column, f"the {self.view_column} is missing")

    def _check_namesakes(self) -> None:
        """One person under two spellings would cross splits, and two under one would merge."""
        if "patient" not in self.table and not self.training:
            return
        spellings = defaultdict(list)
        for patient in dict.fromkeys(self.patients):
            spellings[tidy(patient)].append(patient)
        doubtful = {name: same[0] for same in spellings.values() for name in same[1:]}
        for row, patient in enumerate(self.patients):
            if patient in doubtful:
                cause = f"{patient!r} and {doubtful[patient]!r} may be one patient"
                self._fault(row, "doubtful ID", "patient", cause)
        for field, header in self.table.unused(()).items():
            if field_of(header) == "patient" and "patient" not in self.options.chosen_fields:
                others = self.table.cells[field].replace("", None)
                first = others.groupby(self.patients).transform("first")
                for row in others.index[others.notna() & (others != first)]:
                    cause = (
                        f"this patient has another {header} in an earlier row. Choose with "
                        "--column patient=HEADER"
                    )
                    self._fault(row, "doubtful ID", field, cause)


def _identifiers(cells: pd.Series) -> list[str]:
    """IDs stay text, but `12.0` is 12 where a program wrote whole numbers as decimals."""
    names = [
        "" if re.fullmatch(r"-|\?|n/a|N/A|#N/A|#[A-Z/0]+[!?]", name) else normalize("NFC", name)
        for name in unescaped(cells)
    ]
    dotted = [name for name in set(names) if re.fullmatch(r"\d+\.\d+", name)]
    if all(re.fullmatch(r"\d+\.0", name) for name in dotted):
        whole = set(dotted)
        return [name[:-2] if name in whole else name for name in names]
    return names
