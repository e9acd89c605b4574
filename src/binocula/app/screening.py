"""One exam from the page: its request, and its answer."""

import io
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import Base64Bytes

from binocula.data import dicom
from binocula.data.depth import Scale
from binocula.data.fields import field_of
from binocula.data.file_names import parse_file_name
from binocula.data.images import Pixels, find_scale, prepare
from binocula.data.labels import cell_parser
from binocula.errors import BinoculaError
from binocula.model.calibration import Readings
from binocula.model.card import SIMULATED, training_summary
from binocula.model.examination import examine
from binocula.model.forecast import Question, forecast
from binocula.model.heatmaps import explain, picture
from binocula.model.measurements import weigh_measurements
from binocula.model.model import Model
from binocula.model.prediction import status_of
from binocula.model.quality import DIFFICULTY
from binocula.outcomes import HIGH_MYOPIA, Record, label_of
from binocula.pages import inline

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
            | {"label": layout.label(target.name), "range": made.label_ranges.get(target.name)}
            for target in layout.reported
        ],
        "measurable": [target.name for target in layout.targets if target.name == "se"],
        "covariates": [{"name": c.name, "levels": list(c.levels)} for c in description.covariates],
        "cutoff": layout.myopia_cutoff,
        "thresholds": description.thresholds,
        "simulated": SIMULATED if made.simulated else "",
        "training": training_summary(description),
        "findings": made.findings,
    }


def answer(
    model: Model, exam: Exam, images: dict[str, Pixels | str], scale: Scale
) -> dict[str, Any]:
    """Each view's status and the columns of `predict`. `images` come from `decode`."""
    description, question = model.description, Question(exam.level, exam.cutoff)
    layout = description.layout
    question.check(layout)
    measured, covariates = _measured(model, exam), _covariates(model, exam)
    slots = {(0, layout.views.index(view)): pixels for view, pixels in images.items()}
    seen = examine(description, model.networks, 1, slots)
    for view, warning in scale.warnings.items():
        seen.warnings.setdefault((0, view), []).append(warning)
    readings = Readings(seen.outputs, seen.mask, covariates, seen.measures[..., DIFFICULTY])
    measured, doubts = weigh_measurements(description.calibration, readings, layout, measured)
    columns = forecast(description.calibration, readings, layout, question, measured)
    heat = (
        dict(explain(description, model.networks, seen.batch))
        if exam.heat_maps and seen.batch
        else {}
    )
    views = {}
    for slot, pixels in slots.items():
        refusal = seen.refusals.get(slot, "")
        values = {} if refusal else {name: float(column[slot]) for name, column in columns.items()}
        warnings = [*doubts.get(slot, []), *seen.warnings.get(slot, [])]
        found: dict[str, Any] = {"status": status_of(description, refusal, warnings, values)}
        if slot in heat:
            found["heat_maps"] = {name: inline(shown) for name, shown in heat[slot].items()}
            found["image"] = inline(
                picture(torch.tensor(np.asarray(pixels)).permute(2, 0, 1) / 255)
            )
        views[layout.views[slot[1]]] = found | values
    cutoff, thresholds = question.cutoff_for(layout), dict(description.thresholds)
    if cutoff != layout.myopia_cutoff:
        del thresholds[HIGH_MYOPIA]  # it was chosen for the model's own cut-off
    return {
        "level": exam.level,
        "cutoff": cutoff,
        "labels": {target.name: label_of(target.name, cutoff) for target in layout.reported},
        "thresholds": thresholds,
        "views": views,
    }


def check_exam(model: Model, exam: Exam) -> None:
    views = model.description.layout.views
    if exam.views.keys() - set(views):
        raise BinoculaError(f"The views of this model are {', '.join(views)}.")
    if all(upload.data is None for upload in exam.views.values()):
        raise BinoculaError("Add at least one image.")
    patients = {dicom.file_tags(io.BytesIO(u.data)).patient for u in exam.views.values() if u.data}
    if len(patients - {""}) > 1:
        raise BinoculaError("The DICOM files belong to different patients.")


def scale_of(model: Model, exam: Exam) -> Scale:
    """By the position of each view."""
    uploads = [exam.views.get(view, Upload()) for view in model.description.layout.views]
    files = [io.BytesIO(upload.data or b"") for upload in uploads]
    return find_scale(files, None, model.description.bit_depth)


def decode(model: Model, scale: Scale, view: str, upload: Upload) -> Pixels | str:
    """The prepared image, or the reason why it is refused."""
    file = io.BytesIO(upload.data or b"")
    says = {
        "file name": parse_file_name(upload.name).eye,
        "DICOM tag": dicom.file_tags(file).eye,
    }
    for source, eye in says.items():
        if model.description.layout.eyes and eye and eye != view:
            return f"it was given as {view}, but its {source} says {eye}"
    if refusal := scale.refusals.get(model.description.layout.views.index(view)):
        return refusal
    try:
        return prepare(file, model.description.size, scale.bit_depth)
    except BinoculaError as error:
        return str(error)


def _measured(model: Model, exam: Exam) -> torch.Tensor | None:
    layout = model.description.layout
    values = torch.full((1, len(layout.outcomes)), torch.nan, dtype=torch.float64)
    for view, upload in exam.views.items():
        for name, cell in upload.measured.items():
            t = layout.names.index(model.target_name(name))
            try:
                value = cell_parser(layout.targets[t])(_text(cell))
            except ValueError as error:
                raise BinoculaError(f"The measured {name} of {view}, {cell!r}, {error}.") from None
            if not np.isnan(value):
                values[0, layout.columns[layout.views.index(view), t]] = value
    return values if values.isfinite().any() else None


def _covariates(model: Model, exam: Exam) -> torch.Tensor:
    known = {field_of(covariate.name): covariate for covariate in model.description.covariates}
    cells = {field_of(name): cell for name, cell in exam.covariates.items()}
    if cells.keys() - known.keys():
        raise BinoculaError(f"The covariates of this model are: {', '.join(known) or 'none'}.")
    columns = [np.zeros((1, 0))]
    for field, covariate in known.items():
        found = covariate.encode(pd.Series([_text(cells.get(field))]))
        if found.notes and np.isnan(found.columns).all():
            cause = (found.notes | found.invalid)[0].split(". ")[0].removesuffix(" and was ignored")
            raise BinoculaError(f"{covariate.name}: {cells[field]!r} {cause}.")
        columns.append(found.columns)
    return torch.tensor(np.concatenate(columns, axis=1)).expand(
        1, len(model.description.layout.views), -1
    )


def _text(cell: Cell) -> str:
    return "" if cell is None else str(cell)
