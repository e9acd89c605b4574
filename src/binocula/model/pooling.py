"""Several photographs of an eye as one exam. Networks see each, and calibration their average."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.calibration.calibration import CalibrationInputs
from binocula.calibration.disagreement import disagreements
from binocula.data.cohort import Cohort
from binocula.data.covariates import Covariate, encode_covariates
from binocula.data.repeats import joined_exams
from binocula.model.description import Description

Slots = NDArray[np.int64]
DISAGREE = "beyond the model's error; one may be of another eye or day"
_LEFT_OUT = "the eye's other photographs were used instead"


def photograph_table(
    cohort: Cohort, covariates: Sequence[str], digests: Sequence[str]
) -> pd.DataFrame:
    """By row: its `exam`, the `facts` that it states, and its `picture`'s digest."""
    return joined_exams(cohort, covariates).assign(picture=list(digests))


@dataclass(frozen=True)
class Pool:
    """Gathers takes, which hold one photograph of each view, into exams.

    Attributes:
        photographs: one line for each row of the takes: its `row`, `take`, `view` and `exam`, and
            whether it was `accepted` and is `used`. An eye's first line represents it.
        slots: (exams, views); the row that represents each eye, an accepted one if any is.
        stating: likewise the row with the eye's measurements, though its photograph be refused.
    """

    photographs: pd.DataFrame
    slots: Slots
    stating: Slots

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        takes: Slots,
        accepted: Tensor,
        warnings: Mapping[int, list[str]] | None = None,
    ) -> Self:
        """A photograph with `warnings` is used only if its eye has none without."""
        take, view = np.nonzero(takes >= 0)
        rows, eye = takes[take, view], ["exam", "view"]
        lines = table.iloc[rows].reset_index(drop=True).assign(row=rows, take=take, view=view)
        lines["exam"], exams = pd.factorize(lines["exam"])
        lines["accepted"] = accepted.numpy()[take, view]
        warned = [row for row, notes in (warnings or {}).items() if notes]
        lines["clean"] = lines["accepted"] & ~lines["row"].isin(warned)
        # By content, not by the files' order; nor by warnings, which differ between methods.
        lines = lines.sort_values(["accepted", "facts", "picture"], ascending=False, kind="stable")
        has_clean = lines.groupby(eye)["clean"].transform("any")
        lines["used"] = lines["accepted"] & (lines["clean"] | ~has_clean)

        def first_rows(ordered: pd.DataFrame) -> Slots:
            slots, first = np.full((len(exams), takes.shape[1]), -1), ordered.drop_duplicates(eye)
            slots[first["exam"], first["view"]] = first["row"]
            return slots

        fullest = lines.sort_values("facts", ascending=False, kind="stable")
        return cls(lines, first_rows(lines), first_rows(fullest))

    @property
    def repeats(self) -> dict[int, int]:
        """For each further accepted photograph's row, the row that represents its eye."""
        lines = self.photographs[self.photographs["accepted"]]
        pairs = zip(lines["row"].tolist(), self.slots[_at(lines, "exam")].tolist(), strict=True)
        return {row: first for row, first in sorted(pairs) if row != first}

    def representative(self, values: Tensor) -> Tensor:
        """(takes, views, ...) as (exams, views, ...), of the photographs in `slots`."""
        first = self.photographs.drop_duplicates(["exam", "view"])
        return self._summed(values[_at(first, "take")], first)

    def mean(self, values: Tensor) -> Tensor:
        """(takes, views, ...) as (exams, views, ...); zero where no photograph is used."""
        lines = self._averaged
        counts = self._counts().clamp(min=1).to(values.dtype)
        totals = self._summed(values[_at(lines, "take")], lines)
        return totals / counts.reshape(*counts.shape, *[1] * (values.ndim - 2))

    def inputs(
        self, outputs: Tensor, difficulty: Tensor, covariates: Sequence[Covariate], cohort: Cohort
    ) -> CalibrationInputs:
        """From `outputs` and `difficulty` by take."""
        lines, counts, means = self._averaged, self._counts(), self.mean(outputs)
        departures = outputs[_at(lines, "take")] - means[_at(lines, "exam")]
        squares = self._summed(departures[:, :, None] * departures[:, None], lines)
        scatter = squares / (counts - 1).clamp(min=1)[..., None, None]
        values = torch.from_numpy(encode_covariates(covariates, cohort, self.stating)[0])
        return CalibrationInputs(means, counts > 0, values, self.mean(difficulty), counts, scatter)

    def warnings(
        self,
        description: Description,
        outputs: Tensor,
        inputs: CalibrationInputs,
        own: Mapping[int, list[str]],
    ) -> dict[int, list[str]]:
        """By row: its `own`, those of the photographs that it rests on, and any disagreement."""
        found = defaultdict(list, {row: list(notes) for row, notes in own.items()})
        accepted = self.photographs[self.photographs["accepted"]]
        of_eye: dict[tuple[int, int], list[str]] = defaultdict(list)
        fields = accepted[["row", "exam", "view", "used"]].to_numpy(int).tolist()
        for row, exam, view, used in fields:
            of_eye[exam, view] += found[row] * used
        of_exam = self._disagreements(description, outputs, inputs)
        for row, exam, view, used in fields:
            notes = [*found[row], *[_LEFT_OUT] * (not used)]
            notes += [
                f"of another photograph of this eye: {note}"
                for note in dict.fromkeys(of_eye[exam, view])
                if note not in notes
            ]
            found[row] = notes + of_exam[exam]
        return found

    def _disagreements(
        self, description: Description, outputs: Tensor, inputs: CalibrationInputs
    ) -> dict[int, list[str]]:
        """By exam, since the fellow eye's answer rests on these photographs too."""
        lines, layout = self._averaged, description.layout
        lines = lines[lines.duplicated(["exam", "view"], keep=False)]
        exams, views = _at(lines, "exam")
        found = defaultdict(list)
        for exam, view, names in disagreements(
            description.calibration, layout, inputs, outputs[_at(lines, "take")], exams, views
        ):
            found[exam].append(
                f"the photographs of {layout.views[view]} disagree on {', '.join(names)} far "
                f"{DISAGREE}"
            )
        return found

    @property
    def _averaged(self) -> pd.DataFrame:
        """The same picture twice is no second look."""
        used = self.photographs[self.photographs["used"]]
        return used.drop_duplicates(["exam", "view", "picture"])

    def _counts(self) -> Tensor:
        return self._summed(torch.ones(len(self._averaged)).double(), self._averaged)

    def _summed(self, values: Tensor, lines: pd.DataFrame) -> Tensor:
        totals = values.new_zeros(*self.slots.shape, *values.shape[1:])
        return totals.index_put(tuple(map(torch.tensor, _at(lines, "exam"))), values, True)


def _at(lines: pd.DataFrame, level: str) -> tuple[Slots, Slots]:
    """The lines' places in an array by take, or by exam, and view."""
    return np.array(lines[level], np.int64), np.array(lines["view"], np.int64)
