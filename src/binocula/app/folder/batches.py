"""A few patients of a folder: their files in one request, and their rows or a record."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import Field, NonNegativeInt

from binocula.app.advice import UNREAD, notes_on
from binocula.app.findings import Findings
from binocula.app.heat import HeatMaps
from binocula.app.photographs import Photograph
from binocula.app.results import result
from binocula.app.station import Station
from binocula.app.verdicts import verdict
from binocula.data.images.sources import EncodedImage, ImageSource
from binocula.errors import BinoculaError
from binocula.model.decisions import AGAIN, Row, decision_rows
from binocula.model.prediction import prediction_table, run_networks
from binocula.model.referral_rules import percent
from binocula.model.referrals import Referral, referral
from binocula.outcomes import Record


class PlannedFile(Record):
    """A row of the folder's cohort. `warning` is what only the whole folder shows."""

    image: str
    size: NonNegativeInt
    view: str
    visit: str
    exam: Annotated[int, Field(ge=0, lt=2**31)]
    fault: str
    warning: str
    sent: bool


class PlannedPatient(Record):
    number: int
    patient: str
    files: Annotated[list[PlannedFile], Field(min_length=1)]


class Batch(Record):
    """`files` and `count` are for the browser. `bit_depth` is the one assumed for the folder."""

    patients: Annotated[list[PlannedPatient], Field(min_length=1)]
    bit_depth: Literal[8, 10, 12, 14, 16] | None
    files: list[str]
    count: int

    @classmethod
    def of(cls, patients: Sequence[PlannedPatient], bit_depth: int | None) -> Self:
        names = [file.image for patient in patients for file in patient.files if file.sent]
        fields = {"patients": patients, "bit_depth": bit_depth, "files": names}
        return cls.model_validate(fields | {"count": len(patients)})

    @property
    def planned(self) -> list[PlannedFile]:
        return [file for patient in self.patients for file in patient.files]


def list_rows(station: Station, body: bytearray, unread: bool) -> dict[str, Any]:
    """If the browser has left the files `unread`, their patients are still listed."""
    batch, contents = _unpacked(body, unread)
    images = {row: EncodedImage(data) for row, data in contents.items()}
    found = _predict(station, batch, images, HeatMaps(station, wanted=False))
    rows = [
        _list_row(entry, findings) | {"number": patient.number, "batch": alone.model_dump()}
        for patient, (entry, findings) in zip(batch.patients, found, strict=True)
        for alone in [Batch.of([patient], batch.bit_depth)]
    ]
    return {"rows": rows}


def record_of(station: Station, body: bytearray, heat_maps: bool) -> dict[str, Any]:
    batch, contents = _unpacked(body, unread=False)
    if len(batch.patients) > 1:
        raise BinoculaError("A record is of one patient.")
    photographs = {
        row: Photograph(station, file.image, contents.get(row, b""))
        for row, file in enumerate(batch.planned)
    }
    heat = HeatMaps(station, heat_maps)
    ((_, findings),) = _predict(station, batch, photographs, heat)
    return {"result": result(findings, photographs, heat)}


def _unpacked(body: bytearray, unread: bool) -> tuple[Batch, dict[int, bytes]]:
    """A line of JSON, then the files end to end. Their contents are by row."""
    start = body.find(b"\n") + 1 or len(body)
    batch = Batch.model_validate_json(body[:start])
    sizes = {row: file.size for row, file in enumerate(batch.planned) if file.sent and not unread}
    ends = list(accumulate(sizes.values(), initial=start))
    if ends[-1] != len(body):
        raise BinoculaError("The files have changed since they were listed. Drop the folder again.")
    whole = memoryview(body)
    return batch, {
        row: bytes(whole[a:b]) for row, (a, b) in zip(sizes, pairwise(ends), strict=True)
    }


def _predict(
    station: Station, batch: Batch, images: Mapping[int, ImageSource], heat: HeatMaps
) -> Iterator[tuple[Referral, Findings]]:
    """For each patient: the entry of the list, and the visit that it stands on."""
    station.check_rules()
    owners = [patient for patient in batch.patients for _ in patient.files]
    rows = pd.DataFrame([file.model_dump() for file in batch.planned])
    rows["patient"] = [owner.patient for owner in owners]
    rows["path"] = [str(row) * (row in images) for row in rows.index]
    rows["fault"] = rows["fault"].mask((rows["fault"] == "") & (rows["path"] == ""), UNREAD)
    cohort = station.cohort(rows, {str(row): image for row, image in images.items()})
    description = station.description
    if batch.bit_depth:
        description = description.model_copy(update={"bit_depth": batch.bit_depth})
    seen = run_networks(description, station.model.networks, cohort, watcher=heat)
    assumed = {
        row: [text, *seen.warnings.get(row, [])] for row, text in rows["warning"].items() if text
    }
    seen = replace(seen, warnings=seen.warnings | assumed)
    table = prediction_table(description, seen, station.question, [])
    records = iter(decision_rows(seen, table, station.layout, []))
    for patient in batch.patients:
        own: list[Row] = [next(records) for _ in patient.files]
        entry = referral(own, station.rules)
        yield entry, Findings(station, [row for row in own if row.get("visit", "") == entry.visit])


def _list_row(entry: Referral, findings: Findings) -> dict[str, Any]:
    decision = entry.decision
    advice = [
        f"{row['image']}: {note.cause} {note.action}".strip()
        for row in findings.rows
        for note in notes_on(findings.layout, row["status"])
    ]
    said = verdict(findings)
    return {
        "patient": entry.patient,
        **asdict(decision),
        "images": entry.images,
        "visit": entry.visit,
        "pictures": entry.pictures,
        "risk_text": "" if decision.risk is None else percent(decision.risk),
        "headline": said.headline,
        "advice": [*said.reasons, *advice],
        "attention": bool(advice) or said.borderline or decision.refer == AGAIN,
    }
