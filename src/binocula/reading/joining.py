"""Further sheets join the visits of the first: by the nearest date, or all if they have none."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from binocula.data.numbers import is_missing
from binocula.data.problems import UNUSED, Problem
from binocula.errors import BinoculaError
from binocula.reading.date_columns import date_columns, with_dates_as_visits, with_settled_dates
from binocula.reading.dates import ambiguity, is_whole_date
from binocula.reading.images.row_files import files_by_path
from binocula.reading.keys import VISIT_KEYS, occasion, row_keys
from binocula.reading.options import ReadingOptions
from binocula.reading.sheets.tables import MEASURED, Table
from binocula.reading.visits import Nearest, Visits, near_miss_message


class SheetJoiner:
    """Makes the `table` in which rows of one visit name it alike, and its `keys`.

    A row that finds no visit is listed and left out, but for a photograph that is to be predicted.
    """

    def __init__(
        self, table: Table, targets: Collection[str], options: ReadingOptions, training: bool
    ) -> None:
        self.options, self.training = options, training
        self.labels = {*MEASURED, *targets} - {"image"}
        if options.within is not None or _has_dates_to_compare(table, options):
            table = with_dates_as_visits(table, options)
        self.keys = row_keys(table, options)
        self.table = with_settled_dates(table, options)
        self.notes: list[Problem] = []
        several = len(set(self.table.sheet)) > 1 and "patient" in table
        if options.within is not None and (several or (options.folder and "image" not in table)):
            self._check_dates()
            self._join_nearest(options.within)
        elif several:
            self._join_named_visits()
            self.notes += [*self._near_misses(), *self._undated_measurements()]
        if several:
            self._spread_undated()
        self.table = replace(self.table, problems=[*table.problems, *self.notes])

    def _sheets(self) -> dict[int, pd.DataFrame]:
        return dict(iter(self.keys.groupby(self.table.sheet)))

    def _holds_for_all_visits(self, sheet: int, keys: pd.DataFrame) -> bool:
        """Undated facts do; a measurement, or a label of an eye, was made on some day."""
        fields, part = self.table.fields_of(sheet), self.table.parts[sheet]
        labelled = (part.eye or "eye" in fields) and fields & self.labels
        return not (fields & MEASURED or labelled or keys["visit"].any() or keys["when"].any())

    def _check_dates(self) -> None:
        """Gives a photograph that is listed without a date its file's, and refuses all doubt."""
        visits, days, faults = (self.keys[name].tolist() for name in ("visit", "days", "fault"))
        for sheet, keys in self._sheets().items():
            if self._holds_for_all_visits(sheet, keys):
                continue
            label = self.table.parts[sheet].label
            for row, file in keys["file"].items():
                if file and is_missing(visits[row]) and is_whole_date(file.days):
                    visits[row], days[row] = file.tags.date or file.named.date, file.days
                if len(days[row]) > 1:
                    where = self.table.where(row, "visit")
                    raise BinoculaError(f"{where}: {ambiguity(visits[row], label)}")
                if not is_whole_date(days[row]) and not is_missing(visits[row]):
                    cause = f"{visits[row]!r} is not a date, which --within needs"
                    faults[row] = faults[row] or ("invalid date", "visit", cause)
            if not any(is_whole_date(days[row]) for row in keys.index):
                raise BinoculaError(
                    f"{label} has no dates for --within to join by. Name their column with "
                    "--column visit=HEADER, once a sheet."
                )
        self.keys = self.keys.assign(visit=visits, days=days, when=days, fault=faults)

    def _dated_sheets(self) -> tuple[Visits, dict[int, pd.DataFrame]]:
        """The visits, and the further sheets.

        The first sheet that is more than a list of photographs has the visits. So have sheets with
        its columns, and those with its labels for other patients, as another site's.
        """
        dated = {s: keys for s, keys in self._sheets().items() if keys["when"].any()}
        fields = {sheet: self.table.fields_of(sheet) for sheet in dated}
        lists = {s for s in dated if fields[s] & (self.labels | {"image"}) == {"image"}}
        first = min(dated.keys() - lists or dated, default=0)
        leading, patients = [], set[str]()
        for sheet in sorted(dated, key=lambda sheet: sheet != first):
            own, labels = set(dated[sheet]["patient"]), fields[first] & self.labels
            others = labels and labels <= fields[sheet] and not own & patients
            if fields[sheet] == fields[first] or others:
                leading.append(dated.pop(sheet))
                patients |= own
        rows = (row for keys in leading for row in keys[["patient", "view", "when"]].itertuples())
        return Visits(rows), dated

    def _join_nearest(self, within: int) -> None:
        visits, further = self._dated_sheets()
        found: dict[int, Nearest] = {}
        for keys in further.values():
            sound = keys.loc[keys["fault"].isna() & (keys["patient"] != "")]
            own = {}
            for row, patient, view, days, file in _rows(sound, "patient", "view", "days", "file"):
                eye = view or (file.eye if file else "")
                own[row] = (
                    visits.nearest(patient, eye, min(days), within)
                    if days
                    else Nearest(None, 0, "no date", "it has no date")
                )
            found |= own | dict(self._outdone(sound, own))
        source = np.arange(len(self.keys))
        kept = np.ones(len(source), bool)
        files = self.keys["file"].tolist()
        for row, one in found.items():
            if one.row is not None:
                source[row] = one.row
                continue
            kept[row] = bool(files[row]) and not self.training
            ending = "It is answered alone." if kept[row] else "Left out."
            where = self.table.where(row, "visit")
            kind = f"{'image' if files[row] else 'row'}: {one.kind}"
            self.notes.append(Problem(kind, where, f"{one.cause}. {ending}", stops=False))
        self.keys["joined"] = source != self.keys.index
        self._take(np.flatnonzero(kept), source[kept])

    def _outdone(
        self, keys: pd.DataFrame, found: dict[int, Nearest]
    ) -> Iterator[tuple[int, Nearest]]:
        """Of one sheet's measurements of an eye on several days, a visit takes only the nearest."""
        cells = self.table.cells.loc[keys.index, self.table.cells.columns.isin(self.labels)]
        gaps = [cell for cell in pd.unique(cells.to_numpy().ravel()) if is_missing(cell)]
        filled = ~cells.isin(gaps).all(axis=1)
        measured = keys[keys["file"].isna() & (filled | (not filled.any()))]
        rivals = defaultdict(list)
        for row, view, days in _rows(measured, "view", "days"):
            if found[row].row is not None:
                rivals[found[row].row, view].append((found[row].gap, min(days), row))
        for own in (own for own in rivals.values() if len(own) > 1):
            least, day, best = min(own)
            tied = any(gap == least and other != day for gap, other, _ in own)
            for _, other, row in own:
                if tied:
                    cause = f"two measurements are {least} days before and after its visit"
                    yield row, Nearest(None, 0, "another measurement is as near", cause)
                elif other != day:
                    cause = f"{self.table.where(best)} is nearer to the same visit"
                    yield row, Nearest(None, 0, "another measurement is nearer", cause)

    def _join_named_visits(self) -> None:
        """A row that has only a date is of the visit that another sheet names for that day."""
        dated = self.keys[self.keys["when"].map(is_whole_date)]
        is_named = (dated["visit"] != "") & ~dated["days"].map(is_whole_date)
        named = dated[is_named].drop_duplicates(["patient", "when", "visit"])
        named = named.drop_duplicates(["patient", "when"], keep=False)
        visits = {(patient, when): row for row, patient, when in _rows(named, "patient", "when")}
        source = np.arange(len(self.keys))
        for row, patient, days in _rows(dated[~is_named], "patient", "days"):
            source[row] = visits.get((patient, days), row)
        self._take(np.arange(len(source)), source)

    def _undated_measurements(self) -> Iterator[Problem]:
        for sheet, keys in self._sheets().items() if self.keys["days"].any() else ():
            if not keys["visit"].any() and not self._holds_for_all_visits(sheet, keys):
                message = (
                    "it has no dates, so it joins no dated row of another sheet. Name their column "
                    "with --column visit=HEADER; or, to join whatever the day, --column visit="
                )
                yield Problem(UNUSED, self.table.parts[sheet].label, message, stops=False)

    def _near_misses(self) -> Iterator[Problem]:
        visits, further = self._dated_sheets()
        keys = self.keys
        named = list(zip(keys["patient"], map(occasion, keys["visit"], keys["days"]), strict=True))
        leads = ~np.isin(self.table.sheet, list(further))
        known = {named[row] for row in np.flatnonzero(leads)}
        for sheet, own in further.items():
            rows = _rows(own, "patient", "view", "when")
            gaps = [visits.near_miss(*key) for row, *key in rows if named[row] not in known]
            if near := [gap for gap in gaps if gap is not None]:
                message = near_miss_message(near, "row")
                yield Problem(UNUSED, self.table.parts[sheet].label, message, stops=False)

    def _spread_undated(self) -> None:
        """A row of undated facts is repeated for each visit of its patient and eye."""
        keys = self.keys[["patient", "view"]].assign(row=self.keys.index)
        undated = [s for s, own in self._sheets().items() if self._holds_for_all_visits(s, own)]
        facts = np.isin(self.table.sheet, undated) & (keys["patient"] != "")
        if not facts.any() or not self.keys["visit"].any():
            return
        keys["occasion"] = list(map(occasion, self.keys["visit"], self.keys["days"]))
        visits = keys[~facts].drop_duplicates(["patient", "view", "occasion"])
        pairs = keys[facts].merge(visits, on="patient", suffixes=("", "_of"))
        fits = (pairs["view"] == pairs["view_of"]) | (pairs[["view", "view_of"]] == "").any(axis=1)
        pairs = pairs[fits].drop_duplicates(["row", "occasion_of"])
        rest = keys.loc[~(facts & keys["patient"].isin(visits["patient"])), ["row"]]
        rows = pd.concat([rest.assign(row_of=rest["row"]), pairs]).sort_values("row", kind="stable")
        self._take(rows["row"].to_numpy(), rows["row_of"].to_numpy())

    def _take(self, rows: np.ndarray, visits_of: np.ndarray) -> None:
        """Keeps these rows, each at the visit of another."""
        table, keys = self.table.take(rows), self.keys.iloc[rows].reset_index(drop=True)
        keys[VISIT_KEYS] = self.keys[VISIT_KEYS].to_numpy()[visits_of]
        if "visit" in table:
            table.cells["visit"] = self.table.cells["visit"].to_numpy()[visits_of]
        self.table, self.keys = table, keys


def _has_dates_to_compare(table: Table, options: ReadingOptions) -> bool:
    """Whether a sheet with dates is joined to another that has some, or to dated photographs."""
    parts = [part for part, columns in enumerate(date_columns(table, options)) if columns]
    dated = np.isin(table.part, parts)
    if (sheets := len(set(table.sheet[dated]))) != 1:
        return sheets > 1
    if "image" not in table:
        return any(file.days for file in options.photographs[0])
    listed = files_by_path(table.take(np.flatnonzero(~dated)), options)
    return any(file and file.days for file in listed)


def _rows(keys: pd.DataFrame, *columns: str) -> Iterator[tuple[Any, ...]]:
    return keys[list(columns)].itertuples(name=None)
