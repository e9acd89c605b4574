"""One exam from the page: its request, and its answer."""

import io
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Base64Bytes

from binocula.calibration.summaries import Question, column_names
from binocula.data.cohort import Cohort
from binocula.data.fields import field_of
from binocula.data.images import dicom
from binocula.data.images.sources import EncodedImage
from binocula.data.origins import Origins, Source
from binocula.data_uris import inline
from binocula.errors import BinoculaError
from binocula.model.card import SIMULATED, training_summary
from binocula.model.heatmaps import explain, picture
from binocula.model.inference import BatchOutputs
from binocula.model.model import Model
from binocula.model.prediction import prediction_table, run_networks
from binocula.outcomes import HIGH_MYOPIA, Record
from binocula.reading.images.file_names import parse_file_name
from binocula.reading.labels import cell_parser

Cell = str | float | None


class Upload(Record):
    """A file, with what was measured on its eye."""

    data: Base64Bytes | None = None
    name: str = ""
    measured: dict[str, Cell] = {}  # noqa: RUF012


class Exam(Record):
    views: dict[str, Upload]
    covariates: dict[str, Cell] = {}  # noqa: RUF012
    level: float = 0.9
    cutoff: float | None = None
    heat_maps: bool = False


def about(model: Model) -> dict[str, Any]:
    """What the page needs in order to draw itself."""
    description = model.description
    layout, made = description.layout, description.provenance
    return {
        "views": layout.views,
        "targets": [
            target.model_dump()
            | {
                "label": layout.label(target.name),
                "range": made.label_ranges.get(target.name)
                or target.grades[:1] + target.grades[-1:],
            }
            for target in layout.reported
        ],
        "outcomes": layout.names,
        "measurable": [target.name for target in layout.targets if target.name == "se"],
        "covariates": [{"name": c.name, "levels": list(c.levels)} for c in description.covariates],
        "cutoff": layout.myopia_cutoff,
        "thresholds": description.thresholds,
        "simulated": SIMULATED if made.simulated else "",
        "training": training_summary(description),
        "findings": made.findings,
    }


def answer(model: Model, exam: Exam) -> dict[str, Any]:
    """Each view's status and the columns of `predict`, by the path that `predict` takes."""
    description, question = model.description, Question(exam.level, exam.cutoff)
    layout = description.layout
    question.check(layout)
    _check_exam(model, exam)
    cohort = _as_cohort(model, exam)
    pictures: dict[int, dict[str, Any]] = {}

    def draw(seen: BatchOutputs, rows: NDArray[np.int64]) -> None:
        if exam.heat_maps and seen.batch:
            explained = explain(description, model.networks, seen.batch)
            for image, (slot, maps) in zip(seen.batch.images, explained, strict=True):
                heat_maps = {name: inline(shown) for name, shown in maps.items()}
                pictures[rows[slot]] = {"heat_maps": heat_maps, "image": inline(picture(image))}

    seen = run_networks(description, model.networks, cohort, watcher=draw)
    table = prediction_table(description, seen, question, list(cohort.values))
    records = table[["status", *column_names(layout)]].iterrows()
    views = {
        view: record.dropna().to_dict() | pictures.get(row, {})
        for view, (row, record) in zip(exam.views, records, strict=True)
        if exam.views[view].data is not None
    }
    asked = question.asked_of(layout)
    cutoff, thresholds = asked.myopia_cutoff, dict(description.thresholds)
    if cutoff != layout.myopia_cutoff:
        del thresholds[HIGH_MYOPIA]  # it was chosen for the model's own cut-off
    return {
        "level": exam.level,
        "cutoff": cutoff,
        "labels": {target.name: asked.label(target.name) for target in layout.reported},
        "thresholds": thresholds,
        "views": views,
    }


def _check_exam(model: Model, exam: Exam) -> None:
    views = model.description.layout.views
    if exam.views.keys() - set(views):
        raise BinoculaError(f"The views of this model are {', '.join(views)}.")
    if all(upload.data is None for upload in exam.views.values()):
        raise BinoculaError("Add at least one image.")
    patients = {dicom.file_tags(io.BytesIO(u.data)).patient for u in exam.views.values() if u.data}
    if len(patients - {""}) > 1:
        raise BinoculaError("The DICOM files belong to different patients.")


def _as_cohort(model: Model, exam: Exam) -> Cohort:
    """A row for each view of the request."""
    layout, uploads = model.description.layout, exam.views
    images = {view: EncodedImage(u.data) for view, u in uploads.items() if u.data is not None}
    rows = pd.DataFrame({"patient": "", "visit": "", "view": list(uploads), "exam": 0})
    rows["image"] = rows["path"] = [view * (view in images) for view in uploads]
    rows["fault"] = [_other_eye(*item) * layout.eyes for item in uploads.items()]
    values = pd.DataFrame([_measured(model, *item) for item in uploads.items()], rows.index)
    cells = pd.DataFrame(_covariates(model, exam), rows.index)
    nowhere = np.zeros(len(rows), np.int64)
    origins = Origins((Source("The request", {}),), nowhere, nowhere)
    return Cohort(rows, values, layout, cells, origins, images)


def _other_eye(view: str, upload: Upload) -> str:
    says = {
        "file name": parse_file_name(upload.name).eye,
        "DICOM tag": dicom.file_tags(io.BytesIO(upload.data or b"")).eye,
    }
    for source, eye in says.items():
        if eye and eye != view:
            return f"it was given as {view}, but its {source} says {eye}"
    return ""


def _measured(model: Model, view: str, upload: Upload) -> dict[str, float]:
    layout, values = model.description.layout, {}
    for name, cell in upload.measured.items():
        target = layout.targets[layout.names.index(model.target_name(name))]
        try:
            values[target.name] = cell_parser(target)(_text(cell))
        except ValueError as error:
            raise BinoculaError(f"The measured {name} of {view}, {cell!r}, {error}.") from None
    return values


def _covariates(model: Model, exam: Exam) -> dict[str, str]:
    """A value that a sheet's row would ignore is refused here, where it can be typed again."""
    known = {field_of(covariate.name): covariate for covariate in model.description.covariates}
    cells = {field_of(name): _text(cell) for name, cell in exam.covariates.items()}
    if cells.keys() - known.keys():
        raise BinoculaError(f"The covariates of this model are: {', '.join(known) or 'none'}.")
    for field, cell in cells.items():
        found = known[field].encode(pd.Series([cell]))
        if found.notes and np.isnan(found.columns).all():
            cause = (found.notes | found.invalid)[0].split(". ")[0].removesuffix(" and was ignored")
            raise BinoculaError(f"{known[field].name}: {cell!r} {cause}.")
    return dict.fromkeys(known, "") | cells


def _text(cell: Cell) -> str:
    return "" if cell is None else str(cell)
