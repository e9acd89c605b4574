"""Which of a cohort's exams can test a frozen model, and why the others cannot."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from binocula.data.problems import Problem
from binocula.errors import BinoculaError
from binocula.model.prediction import CohortOutputs
from binocula.progress import say
from binocula.quality.checks import label_problems
from binocula.quality.known_pictures import KnownPictures

APPARENT = (
    "This is no validation: the model learnt from all these patients, so the figures flatter it. "
    "`binocula cv` measures accuracy on them."
)


@dataclass(frozen=True)
class Tested:
    """`seen` has the exams to test on. `novelty` says what is known of whether they are new."""

    seen: CohortOutputs
    refusals: dict[int, str]
    problems: list[Problem]
    novelty: str
    apparent: bool

    @classmethod
    def among(cls, pictures: KnownPictures, seen: CohortOutputs, given: Sequence[str]) -> Self:
        cohort, patients = seen.cohort, seen.cohort.rows["patient"]
        scored = [name for name in cohort.layout.names if name not in given]
        labelled = np.isfinite(cohort.outcomes(seen.answered, scored)).any(axis=1)
        # One known picture is enough: the fellow eye and later visits are not new either.
        known = patients.isin(patients[pictures.among(seen.digests)]).to_numpy()
        usable = labelled & ~known[seen.slots.max(axis=1)]
        if apparent := bool(labelled.any() and not usable.any()):
            usable, known = labelled, np.zeros_like(known)
        new_images = cohort.has_image & ~known
        refusals = {row: why for row, why in seen.refusals.items() if new_images[row]}
        if not usable.any():
            raise _too_few(f"No accepted image has a label for {', '.join(scored)}.", refusals)
        problems = [
            Problem("image of a patient known to the model", cohort.where(row), "left out.", False)
            for row in np.flatnonzero(known & cohort.has_image).tolist()
        ]
        novelty = APPARENT if apparent else _novelty(pictures, patients[known].nunique())
        if known.any() or not pictures.complete:
            say(f"Note: {novelty}")
        return cls(seen[np.flatnonzero(usable)], refusals, problems, novelty, apparent)

    def check_can_recalibrate(self) -> None:
        if self.apparent:
            raise BinoculaError(f"{APPARENT} --recalibrate needs other patients.")
        for problem in label_problems(self.seen.cohort, self.seen.answered):
            raise _too_few(str(problem), self.refusals)


def _too_few(cause: str, refusals: dict[int, str]) -> BinoculaError:
    reasons = Counter(refusals.values()).most_common(5)
    lines = [cause, *(f"{count:,} refused: {reason}" for reason, count in reasons)]
    lines += ["For images of another camera, pass --accept-unfamiliar."] * bool(refusals)
    return BinoculaError("\n  ".join(lines))


def _novelty(pictures: KnownPictures, left_out: int) -> str:
    text = (
        "No picture tested is identical to one that the model learnt from. It keeps no names, so "
        "whether it learnt from these patients at other visits is not known."
        if pictures.complete
        else "The model keeps no record of its training pictures, so it is not known whether "
        "these patients are new to it."
    )
    if left_out:
        text += f" Patients left out because it had learnt from their pictures: {left_out:,}."
    return text
