"""The photographs in a folder that belong to each row of sheets without an image column."""

import re
from collections.abc import Hashable, Iterator

import pandas as pd

from binocula.data.fields import letters_of
from binocula.data.problems import UNUSED, Problem
from binocula.errors import BinoculaError
from binocula.reading.date_columns import date_columns, undecided_dates
from binocula.reading.dates import Days, ambiguity, is_whole_date, may_coincide
from binocula.reading.images.folders import ImageFile
from binocula.reading.images.matching import Matcher, day_of
from binocula.reading.images.row_files import with_settled_days
from binocula.reading.keys import occasion
from binocula.reading.options import ReadingOptions
from binocula.reading.sheets.tables import Table
from binocula.reading.visits import Nearest, Visits, near_miss_message

_DATE_REMEDY = "A row needs its date: fill it in, or name its column with --column visit=HEADER"
_PART_REMEDY = "A --pattern can say which part of the name is the patient or the visit"
_NAME_REMEDY = 'A --pattern such as "{patient}_{date}_*_{eye}.jpg" can say where they stand'


class FolderJoiner:
    """Finds each row's `files`, the cause for each row in `doubts`, and `notes` on the rest."""

    def __init__(self, table: Table, keys: pd.DataFrame, options: ReadingOptions) -> None:
        assert options.folder
        self.options, self.folder = options, options.folder.name
        found, self.notes = options.photographs[0], list(options.photographs[1])
        self.files: list[list[ImageFile]] = []
        self.doubts: dict[int, str] = {}
        available = with_settled_days(found, options.date_order_of(self.folder))
        self._matcher = Matcher(available, set(keys["patient"]) - {""}, set(keys["visit"]))
        self._visits = Visits(keys[["patient", "view", "when"]].itertuples())
        self._days: list[Days] = keys["days"].tolist()
        self._when: list[Days] = keys["when"].tolist()
        self._dated_parts = set(table.part[keys["when"].map(is_whole_date).to_numpy(bool)])
        self._table, self._date_columns = table, date_columns(table, options)
        self._nearest: dict[tuple[str, str, str], Nearest] = {}
        self._claimed: dict[str, tuple[str, str]] = {}
        self._owners: dict[str, tuple[int, tuple[str, str, Hashable]]] = {}
        for row, patient, view, visit in keys[["patient", "view", "visit"]].itertuples():
            self.files.append(self._files_of(row, patient, view, visit))
        self.notes += self._left_over([f for f in available if f.path not in self._owners])

    def _files_of(self, row: int, patient: str, view: str, visit: str) -> list[ImageFile]:
        days, candidates = self._days[row], self._matcher.candidates(patient, view)
        self._claimed |= {file.path: (patient, view) for file in candidates}
        found = [file for file in candidates if self._of_visit(file, row, patient, view, visit)]
        if len(found) > 1 and not (view and _repeat_one_visit(found, patient, visit, days)):
            names = " and ".join(file.name for file in found)
            taken = {day_of(file, patient) for file in found}
            by_date = len(taken) > 1 and all(taken) and not days
            remedy = _DATE_REMEDY if by_date else "A --pattern can choose one"
            self.doubts[row] = f"{names} each match this row. {remedy}"
            return []
        key = patient, view, occasion(visit, days)
        for file in found:
            owner, owners_key = self._owners.setdefault(file.path, (row, key))
            for one, other in ((row, owner), (owner, row)) if owners_key != key else ():
                undated = not (self._when[one] and self._when[other])
                by_date = undated and bool(day_of(file, patient))
                remedy = _DATE_REMEDY if by_date and key[:2] == owners_key[:2] else _PART_REMEDY
                self.doubts[one] = f"{file.name} also matches {self._table.where(other)}. {remedy}"
        return found

    def _of_visit(self, file: ImageFile, row: int, patient: str, view: str, visit: str) -> bool:
        taken, days, within = day_of(file, patient), self._days[row], self.options.within
        if within is None and is_whole_date(taken) and not days:
            return self._of_undated_visit(file, row, patient, visit)
        if within is None or not is_whole_date(taken):
            return self._matcher.of_visit(file, patient, visit, days)
        if len(taken) > 1:
            raise BinoculaError(f"{file.name}: {ambiguity(file.named.date, self.folder, taken)}")
        if (key := (file.path, patient, view)) not in self._nearest:
            self._nearest[key] = self._visits.nearest(patient, view, min(taken), within)
        nearest = self._nearest[key].row
        return nearest is not None and self._days[nearest] == days

    def _of_undated_visit(self, file: ImageFile, row: int, patient: str, visit: str) -> bool:
        """Unless a dated file names its visit, the dates beside the sheet's visits decide."""
        part, dates = self._table.part[row], {letters_of(file.named.date)}
        if not (visit and self._matcher.visits_named(file, patient, visit) - dates):
            if len(self._date_columns[part]) > 1:
                raise undecided_dates(self._table.parts[part], self._date_columns[part])
            if part in self._dated_parts:
                return bool(self._when[row]) and may_coincide(self._when[row], file.days)
        return self._matcher.of_visit(file, patient, visit, self._days[row])

    def _left_over(self, files: list[ImageFile]) -> Iterator[Problem]:
        gaps, pattern = [], self.options.naming
        for file in files:
            patient, view = self._claimed.get(file.path, ("", ""))
            kind, cause = "image without a row", "it matches no single row"
            if pattern and not file.named.patient:
                cause = f"it {pattern.why_not(file.path)}"
            elif (nearest := self._nearest.get((file.path, patient, view))) and nearest.kind:
                kind, cause = f"image: {nearest.kind}", nearest.cause
            elif not self._claimed and not pattern:
                cause = f"its name gives no row's patient and eye. {_NAME_REMEDY}"
            elif self.options.within is None:
                gaps.append(self._visits.near_miss(patient, view, day_of(file, patient)))
                if gaps[-1]:
                    cause = f"no row is of its day. To join the nearest, pass --within {gaps[-1]}"
            yield Problem(kind, file.name, f"left out: {cause}.", stops=False)
        if near := [gap for gap in gaps if gap is not None]:
            yield Problem(UNUSED, self.folder, near_miss_message(near, "image"), stops=False)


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
