"""A study's patients and labels, kept beside its folds so that it can be compared later."""

from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import ValidationError

from binocula.data.cohort import Cohort
from binocula.data.origins import Origins, Source
from binocula.errors import BinoculaError
from binocula.evaluation.saved_folds import LABELS
from binocula.files import write_text
from binocula.outcomes import Layout, Record

_NAMING = ["patient", "visit", "view", "image"]


class _Labels(Record):
    layout: Layout
    simulated: bool
    rows: dict[str, list[str]]
    exams: list[int]
    values: dict[str, list[float | None]]


def write_labels(cohort: Cohort, folder: Path) -> None:
    values = cohort.values.astype(object).where(cohort.values.notna(), None)
    labels = _Labels(
        layout=cohort.layout,
        simulated=cohort.simulated,
        rows=cohort.rows[_NAMING].to_dict("list"),
        exams=cohort.rows["exam"].tolist(),
        values=values.to_dict("list"),
    )
    write_text(folder / LABELS, labels.model_dump_json())


def read_labels(folder: Path) -> Cohort:
    """The cohort as far as statistics need it: it has no images and no other columns."""
    try:
        labels = _Labels.model_validate_json((folder / LABELS).read_bytes())
    except (FileNotFoundError, ValidationError):
        raise BinoculaError(
            f"{folder} has no readable {LABELS}. Run its cv command again, which adds that file "
            "and trains no finished fold."
        ) from None
    rows = pd.DataFrame(labels.rows).assign(exam=labels.exams, path=labels.rows["image"], fault="")
    nowhere = np.zeros(len(rows), np.int64)
    return Cohort(
        rows,
        pd.DataFrame(labels.values, dtype=float),
        labels.layout,
        pd.DataFrame(index=rows.index),
        Origins((Source(str(folder), {}),), nowhere, nowhere),
        simulated=labels.simulated,
    )
