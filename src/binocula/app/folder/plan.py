"""From a folder's names and tags to its patients, paired by the reader that `predict` uses."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from binocula.app.advice import TOO_LARGE
from binocula.app.folder.batches import Batch, PlannedFile, PlannedPatient
from binocula.app.folder.listing import Facts, ListedFile, Listing
from binocula.app.station import Station
from binocula.app.uploads import MAX_UPLOAD
from binocula.app.wording import capitalised, inside, label
from binocula.data.images.depth import Scale
from binocula.data.images.dicom import Tags
from binocula.data.problems import Problem
from binocula.data.repeats import joined_exams
from binocula.errors import BinoculaError
from binocula.model.referrals import rows_by_patient
from binocula.outcomes import EYES
from binocula.phrases import listed
from binocula.reading.images.folders import (
    Finder,
    ImageFile,
    is_hidden,
    is_named_as_image,
    without_scans,
)
from binocula.reading.images.row_files import with_settled_days
from binocula.reading.keys import row_keys
from binocula.reading.merging import with_exams
from binocula.reading.rows import RowReader
from binocula.reading.sheets.tables import Part, Table

# Enough to spread a request's own cost, and few enough that a single patient does not wait long.
_BATCH_FILES, _BATCH_BYTES = 16, 12_000_000


def plan_folder(station: Station, listing: Listing) -> dict[str, Any]:
    station.check_rules()
    by_name = {file.name: file for file in listing.files}
    if len(by_name) < len(listing.files):
        raise BinoculaError("Two files have the same name. Drop one folder at a time.")
    files, ignored = _photographs(station, listing)
    if not files:
        raise BinoculaError("This folder holds no photograph.")
    rows = _rows(station, files)
    facts = (by_name[file.name].facts for file in files)
    scale = Scale.of({at: f.span for at, f in enumerate(facts) if f and f.span}, None)
    patients = list(_patients(station, rows, by_name, scale))
    return {
        "patients": len(patients),
        "photographs": len(files),
        "ignored": [{"name": name, "reason": reason} for name, reason in ignored.items()],
        "notes": list(_notes(station, rows)),
        "batches": [Batch.of(own, scale.bit_depth).model_dump() for own in _batched(patients)],
    }


def _photographs(station: Station, listing: Listing) -> tuple[list[ImageFile], dict[str, str]]:
    """Those that `predict` would find, in its order; and why each other file is left out."""
    finder, images, ignored = Finder(station.reading.naming), [], {}
    for file in sorted(listing.files, key=_walking_order):
        facts = file.facts or Facts()
        if is_hidden(file.name):
            ignored[file.name] = "A system file."
        elif facts.tags or is_named_as_image(file.name, facts.picture):
            path = f"/{listing.folder}/{file.name}"
            images.append(finder.with_tags(path, file.name, facts.tags or Tags()))
        else:
            ignored[file.name] = "Not a picture."
    scans: list[Problem] = []
    images = without_scans(images, scans)
    for scan in scans:
        kind = scan.message.removeprefix("ignored: ")
        ignored[scan.where] = f"Not a colour photograph of the retina. {capitalised(kind)}"
    return with_settled_days(images, None), ignored


def _walking_order(file: ListedFile) -> tuple[list[str], str]:
    *folders, name = file.name.split("/")
    return folders, name


def _rows(station: Station, files: Sequence[ImageFile]) -> pd.DataFrame:
    """As a cohort's. The table names no file, so that the reader looks for none on this disk."""
    options, first = station.reading, np.zeros(len(files), np.int64)
    cells = pd.DataFrame({"image": [""] * len(files)}, dtype=object)
    table = Table(cells, first, first, [Part("The folder", Path(), {})], [])
    keys = row_keys(table, options).assign(file=list(files))
    reader = RowReader(table, keys, options, station.layout.eyes)
    return with_exams(table, reader.rows, (), options)


def _patients(
    station: Station, rows: pd.DataFrame, files: dict[str, ListedFile], scale: Scale
) -> Iterator[PlannedPatient]:
    # Paths tell repeats from other visits, and a batch's pictures will have none.
    exams = joined_exams(station.cohort(rows, {}))["exam"].tolist()
    records = rows.to_dict("records")
    for number, own in enumerate(rows_by_patient(rows)):
        too_large = sum(files[records[row]["image"]].size for row in own) > MAX_UPLOAD
        planned = [
            PlannedFile(
                **{key: records[row][key] for key in ("image", "view", "visit")},
                size=files[records[row]["image"]].size,
                exam=exams[row],
                fault=records[row]["fault"] or TOO_LARGE * too_large,
                warning=scale.warnings.get(row, ""),
                sent=not too_large,
            )
            for row in own
        ]
        yield PlannedPatient(number=number, patient=records[own[0]]["patient"], files=planned)


def _batched(patients: Sequence[PlannedPatient]) -> Iterator[list[PlannedPatient]]:
    batch: list[PlannedPatient] = []
    for patient in patients:
        sizes = [file.size for own in (*batch, patient) for file in own.files]
        if batch and (len(sizes) > _BATCH_FILES or sum(sizes) > _BATCH_BYTES):
            yield batch
            batch = []
        batch.append(patient)
    yield batch


def _notes(station: Station, rows: pd.DataFrame) -> Iterator[str]:
    layout = station.layout
    alone = rows[rows.groupby("exam")["view"].transform("nunique") == 1]
    if layout.eyes and (set(EYES) <= set(alone["view"]) or (alone["view"] == "").sum() > 1):
        yield (
            f"{len(alone):,} photographs, such as {alone['image'].iloc[0]}, are listed without a "
            "fellow eye, since no name or tag pairs them. Names like 007_OD.jpg and 007_OS.jpg do."
        )
    if names := [inside(label(layout, c.name)) for c in station.description.covariates]:
        yield f"A folder gives no {listed(names)}, so the risks rest on the photographs alone."
