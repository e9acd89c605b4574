"""One exam, by the path that `predict` takes: answered for a program, or for the page."""

from collections.abc import Collection
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from binocula.app.about import identity
from binocula.app.findings import Findings
from binocula.app.heat import HeatMaps
from binocula.app.mixups import OTHER_PATIENT, SAME_PICTURE, TWO_PATIENTS, Boxes, Mixup
from binocula.app.photographs import Photograph
from binocula.app.requests import Exam, Query
from binocula.app.results import result
from binocula.app.station import Station
from binocula.app.typed import Entry, Typed
from binocula.calibration.summaries import Question, column_names
from binocula.errors import BinoculaError
from binocula.model.decisions import Row, decide, decision_rows, view_of
from binocula.model.prediction import measurements, prediction_table, run_networks
from binocula.outcomes import HIGH_MYOPIA

# A program states which files are one exam, as a sheet does, and reads a wrong eye in the status.
_REFUSED_OF_PROGRAMS = (TWO_PATIENTS, OTHER_PATIENT, SAME_PICTURE)


class MixupError(BinoculaError):
    def __init__(self, mixups: list[Mixup]) -> None:
        super().__init__(" ".join(mixup.message for mixup in mixups))
        self.mixups = mixups


def answer_program(station: Station, query: Query) -> dict[str, Any]:
    """Each view's status and the columns of `predict`."""
    description, own = station.description, station.layout
    question = replace(station.question, level=query.level, cutoff=query.cutoff)
    try:
        question.check(description.layout)
    except BinoculaError as error:
        raise BinoculaError(str(error).removeprefix("--")) from None
    sitting = _Sitting(station, query, refusing_other_eye=True)
    if mixups := [mixup for mixup in sitting.open_mixups if mixup.kind in _REFUSED_OF_PROGRAMS]:
        raise MixupError(mixups)
    rows, asked = sitting.rows(question), question.asked_of(description.layout)
    views = {
        view_of(row): {
            name: row[name] for name in ["status", *column_names(asked)] if pd.notna(row[name])
        }
        | sitting.heat.square(row["position"])
        for row in rows
    }
    # Thresholds were chosen for the model's own cut-off.
    stale = {HIGH_MYOPIA} if asked.myopia_cutoff != own.myopia_cutoff else set()
    decides = station.rules and not any(rule.name in stale for rule in station.rules)
    return {
        "level": query.level,
        "cutoff": asked.myopia_cutoff,
        "labels": {target.name: asked.label(target.name) for target in asked.reported},
        "thresholds": {n: t for n, t in description.thresholds.items() if n not in stale},
        "views": views,
        "referral": asdict(decide(rows, station.rules)) if decides else None,
        "model": identity(station),
    }


def answer_page(station: Station, exam: Exam) -> dict[str, Any]:
    """The mix-ups, or else the result; never both."""
    sitting = _Sitting(station, exam, refusing_other_eye=False)
    if sitting.open_mixups:
        return {"mixups": list(map(asdict, sitting.open_mixups)), "result": None}
    findings = Findings(station, sitting.rows(station.question), sitting.used())
    confirmed = [f"{m.message} Confirmed: “{m.confirmation}”." for m in sitting.mixups]
    shown = result(findings, sitting.photographs, sitting.heat, sitting.typed.entries, confirmed)
    return {"mixups": [], "result": shown}


class _Sitting:
    """An exam after the networks, with a row for each view of the request."""

    def __init__(self, station: Station, exam: Exam, refusing_other_eye: bool) -> None:
        description, layout = station.description, station.layout
        if exam.views.keys() - set(layout.views):
            raise BinoculaError(f"The views of this model are {', '.join(layout.views)}.")
        self.station, self.views = station, list(exam.views)
        self.typed, self.heat = Typed.of(description, exam), HeatMaps(station, exam.heat_maps)
        self.photographs = {
            row: Photograph(station, upload.name, upload.data)
            for row, upload in enumerate(exam.views.values())
            if upload.data is not None
        }
        if not self.photographs:
            raise BinoculaError("Add at least one image.")
        by_view = {self.views[row]: photograph for row, photograph in self.photographs.items()}
        rows = pd.DataFrame({"patient": exam.patient.strip(), "view": self.views, "exam": 0})
        rows["image"] = rows["path"] = [view * (view in by_view) for view in self.views]
        checked = by_view if refusing_other_eye and layout.eyes else {}
        rows["fault"] = [_other_eye(view, checked.get(view)) for view in self.views]
        measured = list(map(self.typed.measured, self.views))
        cohort = station.cohort(rows.assign(visit=""), by_view, measured, self.typed.covariates)
        self.seen = run_networks(description, station.model.networks, cohort, watcher=self.heat)
        self.mixups = Boxes(layout, by_view, exam.patient.strip(), self._sides()).mixups()
        self.open_mixups = _unconfirmed(self.mixups, exam.confirmed)

    def rows(self, question: Question) -> list[Row]:
        """Those with a photograph, each with its `position`."""
        table = prediction_table(self.station.description, self.seen, question, self._given)
        layout = question.asked_of(self.station.description.layout)
        records = decision_rows(self.seen, table, layout, self._given)
        return [records[row] for row in self.photographs]

    def used(self) -> list[Entry]:
        """The measurements that nothing contradicts."""
        layout = self.station.layout
        measured, _ = measurements(self.station.description, self.seen, self._given)
        if not measured or not self.seen.inputs.mask.any():
            return []
        credible = measured.values[0].isfinite()
        return [
            entry
            for entry in self.typed.entries
            if entry.view
            and credible[layout.columns_of(entry.name)[layout.views.index(entry.view)]]
        ]

    @property
    def _given(self) -> list[str]:
        return list(self.seen.cohort.values)

    def _sides(self) -> dict[str, float]:
        judged = self.seen.inputs.mask
        if not judged.any():
            return {}
        sides = self.station.description.familiarity.sides(self.seen.appearance[judged]).tolist()
        views = [self.views[row] for row in self.seen.slots[judged.numpy()]]
        return dict(zip(views, sides, strict=True))


def _unconfirmed(mixups: list[Mixup], confirmed: Collection[str]) -> list[Mixup]:
    return [mixup for mixup in mixups if not (mixup.confirmation and mixup.id in confirmed)]


def _other_eye(view: str, photograph: Photograph | None) -> str:
    if photograph:
        file = photograph.file
        for source, eye in (("file name", file.named.eye), ("DICOM tag", file.tags.eye)):
            if eye and eye != view:
                return f"it was given as {view}, but its {source} says {eye}"
    return ""
