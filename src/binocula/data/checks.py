"""The checks that training makes before it starts."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from binocula.data.cache import ImageStack
from binocula.data.cohort import Cohort
from binocula.data.problems import Problem

MIN_PATIENTS = 10
MIN_PER_CLASS = 3


def audit(cohort: Cohort, images: ImageStack) -> list[Problem]:
    """Every problem of the sheets, the images and the labels."""
    return [
        *cohort.problems,
        *_image_problems(cohort, images),
        *label_problems(cohort, cohort.has_image),
    ]


def _image_problems(cohort: Cohort, images: ImageStack) -> Iterator[Problem]:
    patients, names = cohort.rows["patient"].tolist(), cohort.rows["image"].tolist()
    for position in np.flatnonzero(~cohort.has_image & (cohort.rows["fault"] == "")).tolist():
        yield Problem("row without an image", cohort.where(position), "no image; left out.", False)
    for position, reason in images.failures.items():
        message = f"{names[position]}: {reason}. Replace the file, or empty the cell."
        yield Problem("unreadable image", cohort.where(position, "image"), message)
    seen: dict[str, int] = {}
    for position, digest in enumerate(images.digests):
        if digest and (first := seen.setdefault(digest, position)) != position:
            shared = patients[first] != patients[position]
            message = (
                f"{names[position]} (patient {patients[position]}) is the same picture as "
                f"{names[first]} (patient {patients[first]}, {cohort.where(first)})."
            )
            remedy = " Remove or correct one." if shared else ""
            yield Problem("same picture twice", cohort.where(position), message + remedy, shared)


def label_problems(cohort: Cohort, pictured: NDArray[np.bool_]) -> Iterator[Problem]:
    patients, sheet = cohort.rows["patient"].to_numpy(), cohort.table.parts[0].label
    if not cohort.layout.targets:
        yield Problem("no targets", sheet, "no column of labels found. Name them with --targets.")
    for target in cohort.layout.targets:
        labels = cohort.label(target.name)
        usable = pictured & ~np.isnan(labels)
        count, distinct = len(set(patients[usable])), np.unique(labels[usable])
        if len(distinct) == 1:
            what = "has one class only" if target.binary else "is constant"
            message = f"{target.name} {what} ({distinct[0]:g}), so there is nothing to learn."
            yield Problem("constant target", sheet, message)
        elif count < MIN_PATIENTS:
            message = (
                f"too few patients: {count} have a usable image and a label for "
                f"{target.name}, and the "
                f"splits need at least {MIN_PATIENTS}."
            )
            yield Problem("too few patients", sheet, message)
        elif target.binary:
            rare = min(len(set(patients[usable & (labels == flag)])) for flag in (0, 1))
            if rare < MIN_PER_CLASS:
                message = (
                    f"too few patients: the rarer class of {target.name} has {rare}, and the "
                    f"splits need at least {MIN_PER_CLASS}."
                )
                yield Problem("too few patients", sheet, message)
