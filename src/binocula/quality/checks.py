"""The checks that training makes before it starts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from binocula.data.cohort import Cohort
from binocula.data.covariates import holds_numbers, invalid_covariates
from binocula.data.fields import field_of
from binocula.data.images.cache import ImageStack
from binocula.data.leaks import check_no_leak
from binocula.data.numbers import number_parser, parse_cells
from binocula.data.plausibility import implausible
from binocula.data.problems import Problem
from binocula.quality.duplicates import find_copies

MIN_PATIENTS = 10
MIN_PER_CLASS = 3


def audit(cohort: Cohort, images: ImageStack, covariates: Sequence[str] = ()) -> Cohort:
    """The cohort with every problem of its images, covariates and labels, less what is invalid."""
    repeated, disputed = _copies(cohort, images)
    unusable = dict(_unusable_images(cohort, images, disputed))
    problems = [*cohort.problems, *_image_notes(cohort, images, repeated), *unusable.values()]
    cohort = cohort.without_images(unusable)
    check_no_leak(cohort, covariates)
    for name in covariates:
        cells, field = cohort.column(name), field_of(name)
        if holds_numbers(cells):
            values, causes = parse_cells(cells, number_parser(cells, measured=True))
            causes |= implausible(values, field, cohort.ranges.get(field))
            problems += invalid_covariates(cohort, name, causes)
            valid = cells.mask(cells.index.isin(causes), "")
            cohort = replace(cohort, cells=cohort.cells.assign(**{field: valid}))
    return replace(cohort, problems=(*problems, *label_problems(cohort)))


def _unusable_images(
    cohort: Cohort, images: ImageStack, copies: dict[int, int]
) -> Iterator[tuple[int, Problem]]:
    names, skipped = cohort.rows["image"].tolist(), cohort.skip_invalid
    for row, reason in images.failures.items():
        where, cause = cohort.where(row, "image"), f"{names[row]}: {reason}"
        yield row, Problem.skippable("unreadable image", where, cause, skipped)
    for row, first in copies.items():
        cause = _same_picture(cohort, images, row, first)
        for one in (row, first):  # nothing says whose it is
            yield one, Problem.skippable("same picture twice", cohort.where(one), cause, skipped)


def _image_notes(cohort: Cohort, images: ImageStack, copies: dict[int, int]) -> Iterator[Problem]:
    for row in np.flatnonzero(~cohort.has_image & (cohort.rows["fault"] == "")).tolist():
        yield Problem("row without an image", cohort.where(row), "no image; left out.", False)
    for row, first in copies.items():
        if cohort.rows["fault"].iat[row]:  # which has its own message
            continue
        cause = _same_picture(cohort, images, row, first)
        yield Problem("same picture twice", cohort.where(row), f"{cause}.", False)


def _copies(cohort: Cohort, images: ImageStack) -> tuple[dict[int, int], dict[int, int]]:
    """Copies of the pictures that one patient has, and of those that several have."""
    patients, copies = cohort.rows["patient"].tolist(), find_copies(images)
    disputed = {first for row, first in copies.items() if patients[row] != patients[first]}
    return (
        {row: first for row, first in copies.items() if first not in disputed},
        {row: first for row, first in copies.items() if first in disputed},
    )


def _same_picture(cohort: Cohort, images: ImageStack, row: int, first: int) -> str:
    patients, names = cohort.rows["patient"], cohort.rows["image"]
    if cohort.rows["path"].iat[row] == cohort.rows["path"].iat[first]:
        return (
            f"{names.iat[row]} (patient {patients.iat[row]}) is also the image of "
            f"{cohort.where(first)} (patient {patients.iat[first]})"
        )
    changed = "" if images.digests[row] == images.digests[first] else ", saved in another way"
    return (
        f"{names.iat[row]} (patient {patients.iat[row]}) is the same picture as "
        f"{names.iat[first]} (patient {patients.iat[first]}, {cohort.where(first)}){changed}"
    )


def label_problems(cohort: Cohort, rows: NDArray[np.int64] | None = None) -> Iterator[Problem]:
    """Why nothing can be learnt from these `rows`, or from all that have an image."""
    pictured = cohort.has_image if rows is None else np.isin(np.arange(len(cohort.rows)), rows)
    patients, sheet = cohort.rows["patient"].to_numpy(), cohort.source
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
