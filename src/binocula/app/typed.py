"""The values that were typed for an exam. A wrong one is refused, with the field that holds it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from binocula.app.requests import Cell, Exam
from binocula.data.covariates import Covariate
from binocula.data.fields import field_of
from binocula.errors import BinoculaError
from binocula.model.description import Description
from binocula.outcomes import SE, Layout
from binocula.reading.labels import cell_parser

REFRACTION_HINT = "Sphere, cylinder and axis with their signs, or the spherical equivalent."
_LONGEST = 200  # characters
_REMEDY_FOR_SHEETS = re.compile(r"\. .*--.*| \(NAME:.*| and was ignored")


@dataclass(frozen=True)
class Entry:
    """A covariate has no `view` and no `value`."""

    view: str | None
    name: str
    text: str
    value: float = math.nan


@dataclass(frozen=True)
class Mistake:
    view: str | None
    name: str
    message: str


class TypingError(BinoculaError):
    def __init__(self, mistakes: Sequence[Mistake]) -> None:
        places = [f"The measured {m.name} of {m.view}" if m.view else m.name for m in mistakes]
        texts = (f"{place}: {m.message}" for place, m in zip(places, mistakes, strict=True))
        super().__init__(" ".join(texts))
        self.mistakes = mistakes


@dataclass(frozen=True)
class Typed:
    """Only what holds a value: an empty field is no entry."""

    entries: Sequence[Entry] = ()

    @classmethod
    def of(cls, description: Description, exam: Exam) -> Self:
        cells = [(None, *item) for item in exam.covariates.items()]
        measured = [(v, *item) for v, own in exam.views.items() for item in own.measured.items()]
        entries, mistakes = [], []
        for view, name, cell in [*measured, *cells]:
            try:
                entries.append(
                    _measurement(description.layout, view, name, cell)
                    if view
                    else _covariate(description.covariates, name, cell)
                )
            except ValueError as error:
                mistakes.append(Mistake(view, name, str(error)))
        if mistakes:
            raise TypingError(mistakes)
        return cls([entry for entry in entries if entry])

    def measured(self, view: str) -> dict[str, float]:
        return {entry.name: entry.value for entry in self.entries if entry.view == view}

    @property
    def covariates(self) -> dict[str, str]:
        return {field_of(entry.name): entry.text for entry in self.entries if not entry.view}


def _measurement(layout: Layout, view: str, name: str, cell: Cell) -> Entry | None:
    known = {field_of(target.name): target for target in layout.targets}
    if not (target := known.get(field_of(name))):
        raise ValueError(f"The model predicts only {', '.join(layout.names)}.")
    text = _text(cell)
    try:
        value = cell_parser(target)(text)
    except ValueError as error:
        if target.name == SE and str(error).startswith("is not a number"):
            cause = "is not a refraction. Write it like -5.00/-0.75x10, or as one number"
            raise _refusal(text, cause) from None
        raise _refusal(text, str(error)) from None
    return None if math.isnan(value) else Entry(view, target.name, text, value)


def _covariate(covariates: Sequence[Covariate], name: str, cell: Cell) -> Entry | None:
    """A value that a sheet's row would ignore is refused here, where it can be typed again."""
    known = {field_of(covariate.name): covariate for covariate in covariates}
    if not (covariate := known.get(field_of(name))):
        raise ValueError(f"The covariates of this model are: {', '.join(known) or 'none'}.")
    is_flag = not covariate.levels and (covariate.low, covariate.high) == (0, 1)
    text = _text(float(cell) if is_flag and isinstance(cell, bool) else cell)
    found = covariate.encode(pd.Series([text]))
    if not np.isnan(found.columns).all():
        return Entry(None, covariate.name, text)
    if found.notes:
        raise _refusal(text, (found.notes | found.invalid)[0])
    return None


def _text(cell: Cell) -> str:
    text = "" if cell is None else str(cell).strip()
    if len(text) > _LONGEST:
        raise ValueError(f"This is longer than {_LONGEST} characters.")
    return text


def _refusal(text: str, cause: str) -> ValueError:
    cause = _REMEDY_FOR_SHEETS.sub("", cause)
    return ValueError(f"“{text}” {cause}{'' if cause.endswith('?') else '.'}")
