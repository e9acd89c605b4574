"""The photographs in a folder that belong to each row of sheets without an image column."""

import re
from collections.abc import Hashable, Iterator

import pandas as pd

from binocula.data.problems import UNUSED, Problem
from binocula.errors import BinoculaError
from binocula.reading.dates import Days, ambiguity, is_whole_date
from binocula.reading.images.folders import Finder, ImageFile
from binocula.reading.images.matching import Matcher, day_of
from binocula.reading.images.row_files import with_settled_days
from binocula.reading.keys import occasion
from binocula.reading.options import ReadingOptions
from binocula.reading.sheets.tables import Table
from binocula.reading.visits import Nearest, Visits, near_miss_message


class FolderJoiner:
    """Finds each row's `files`, the cause for each row in `doubts`, and `notes` on the rest."""

    def __init__(self, table: Table, keys: pd.DataFrame, options: ReadingOptions) -> None:
        assert options.folder
        self.options, self.folder = options, options.folder.name
        self.notes: list[Problem] = []
        self.files: list[list[ImageFile]] = []
        self.doubts: dict[int, str] = {}
        found = Finder(options.naming).photographs(options.folder, self.notes)
        available = with_settled_days(found, options.date_order_of(self.folder))
        self._matcher = Matcher(available, set(keys["patient"]) - {""}, set(keys["visit"]))
        self._visits = Visits(keys[["patient", "view", "when"]].itertuples())
        self._days: list[Days] = keys["days"].tolist()
        self._nearest: dict[tuple[str, str, str], Nearest] = {}
        self._claimed: dict[str, tuple[str, str]] = {}
        self._owners: dict[str, tuple[int, Hashable]] = {}
        for row, patient, view, visit in keys[["patient", "view", "visit"]].itertuples():
            self.files.append(self._files_of(table, row, patient, view, visit))
        self.notes += self._left_over([f for f in available if f.path not in self._owners])

    def _files_of(
        self, table: Table, row: int, patient: str, view: str, visit: str
    ) -> list[ImageFile]:
        days, candidates = self._days[row], self._matcher.candidates(patient, view)
        self._claimed |= {file.path: (patient, view) for file in candidates}
        found = [file for file in candidates if self._of_visit(file, patient, view, visit, days)]
        if len(found) > 1 and not (view and _repeat_one_visit(found, patient, visit, days)):
            names = " and ".join(file.name for file in found)
            self.doubts[row] = f"{names} each match this row. A --pattern can choose one"
            return []
        key = patient, view, occasion(visit, days)
        for file in found:
            owner, owners_key = self._owners.setdefault(file.path, (row, key))
            for one, other in ((row, owner), (owner, row)) if owners_key != key else ():
                self.doubts[one] = (
                    f"{file.name} also matches {table.where(other)}. A --pattern can say which "
                    "part of the name is the patient or the visit"
                )
        return found

    def _of_visit(self, file: ImageFile, patient: str, view: str, visit: str, days: Days) -> bool:
        taken, within = day_of(file, patient), self.options.within
        if within is None or not is_whole_date(taken):
            return self._matcher.of_visit(file, patient, visit, days)
        if len(taken) > 1:
            raise BinoculaError(f"{file.name}: {ambiguity(file.named.date, self.folder, taken)}")
        if (key := (file.path, patient, view)) not in self._nearest:
            self._nearest[key] = self._visits.nearest(patient, view, min(taken), within)
        row = self._nearest[key].row
        return row is not None and self._days[row] == days

    def _left_over(self, files: list[ImageFile]) -> Iterator[Problem]:
        gaps, pattern = [], self.options.naming
        for file in files:
            patient, view = self._claimed.get(file.path, ("", ""))
            kind, cause = "image without a row", "it matches no single row"
            if pattern and not file.named.patient:
                cause = f"it {pattern.why_not(file.path)}"
            elif (nearest := self._nearest.get((file.path, patient, view))) and nearest.kind:
                kind, cause = f"image: {nearest.kind}", nearest.cause
            elif self.options.within is None:
                gaps.append(self._visits.near_miss(patient, view, day_of(file, patient)))
            yield Problem(kind, file.name, f"left out: {cause}.", stops=False)
        if near := [gap for gap in gaps if gap is not None]:
            yield Problem(UNUSED, self.folder, near_miss_message(near, "images"), stops=False)


def _repeat_one_visit(files: list[ImageFile], patient: str, visit: str, days: Days) -> bool:
    """Whether each says when it was taken, and none may be of another visit or patient."""
    names = {f.tags.patient or f.named.patient.replace(f.named.date, "") for f in files}
    own = re.compile(rf"{re.escape(patient)}($|[\W_])", re.IGNORECASE)
    if len(names) > 1 and not all(map(own.match, names)):
        return False
    taken = {day_of(file, patient) for file in files}
    if all(map(is_whole_date, taken)):
        return is_whole_date(days) or len(taken) == 1
    return bool(visit) and all(file.named.visit for file in files)
