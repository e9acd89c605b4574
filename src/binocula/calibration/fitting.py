"""Estimating a calibration from patients whom the networks never saw."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.calibration import censoring
from binocula.calibration.calibration import (
    Calibration,
    CalibrationInputs,
    Errors,
    scale_factors,
    scale_inputs,
)
from binocula.calibration.error_scales import ErrorScale
from binocula.calibration.fusion import (
    ABSENT,
    ALONE,
    MIN_PAIRS,
    MIN_PAIRS_WITH_PRIOR,
    TOGETHER,
    Fusion,
    alone,
    pooled,
)
from binocula.calibration.gaps import Gaps, gapless
from binocula.calibration.prior import ErrorPrior, Prior
from binocula.calibration.repeats import PhotographNoise
from binocula.calibration.shape_fitting import Sample, choose_shape, fit_graded
from binocula.calibration.shapes import Plain, Shape
from binocula.calibration.weights import exam_weights
from binocula.copula import Copula, Margin, Normal
from binocula.errors import BinoculaError
from binocula.outcomes import Layout

_SHRINKAGE = 0.5  # in patients; steadies the correlation of rare binary outcomes
_Sample = tuple[Tensor, Tensor, Tensor]


def calibrate(
    inputs: CalibrationInputs,
    labels: Tensor,
    patients: NDArray[np.int64],
    layout: Layout,
    fused: bool,
    fellow: bool = True,
    prior: Prior | None = None,
    censored: Tensor | None = None,
) -> tuple[Calibration, Tensor]:
    """Fits to `labels` (exams, outcomes) of patients whom the networks never saw.

    `censored` is -1 or 1 where a label is only a limit.
    Also returns the calibrated means and logits, each as if its patient had been left out.
    """
    mask, by_view = inputs.mask, labels[:, layout.columns]
    for t, target in enumerate(layout.targets):
        if len(set(patients[(mask & by_view[..., t].isfinite()).any(1).numpy()])) < 2:
            raise BinoculaError(f"Too few held-out patients have a label for {target.name}.")
    limits, labels = labels.double(), labels.double()
    for remaining in reversed(
        range(censoring.ROUNDS if censored is not None and censored.any() else 1)
    ):
        by_view = labels[:, layout.columns]
        fusion, held_out = Fusion.fit(
            inputs.outputs,
            mask,
            inputs.covariates,
            by_view.numpy(),
            patients,
            layout,
            fused,
            fellow,
            prior,
        )
        means = _predicted(held_out, mask)
        if remaining and censored is not None:
            labels = censoring.completed(
                limits, censored, labels, pooled(means, mask, layout), layout
            )

    fitted = gapless(inputs.covariates, by_view, mask, patients)
    fit_target = partial(
        _fit_target, inputs, means, by_view, fitted, patients, layout, fused, prior
    )
    shapes, error_scales, units = zip(*map(fit_target, range(len(layout.targets))), strict=True)

    def standardised(shown: Tensor, exams: Tensor) -> _Sample:
        """Outputs and labels whose differences are normal and of one scale; the exams' weights."""
        predicted, view = _predicted(held_out, shown), replace(inputs, mask=shown)
        factors = pooled(scale_factors(error_scales, predicted, view), shown, layout)
        outputs, scores = pooled(predicted, shown, layout).clone(), labels.clone()
        for j, (_, t) in enumerate(layout.outcomes):
            if isinstance(shape := shapes[t], Plain):
                error = shape.error(labels[:, j], outputs[:, j])[0] / factors[:, j]
                outputs[:, j], scores[:, j] = 0, units[t] * shape.score(error / units[t])[0]
        weights = exam_weights(patients, (labels.isfinite() & exams[:, None]).numpy())
        return outputs[exams], scores[exams], torch.from_numpy(weights)[exams]

    gaps = None
    if inputs.covariates.shape[2]:
        continuous = torch.tensor([not target.binary for target in layout.targets])
        gaps = Gaps.fit(inputs.covariates, (by_view - means) * continuous, mask, fitted, patients)
    errors = _fit_patterns(
        standardised, fitted, patients, layout, prior, bool(inputs.outputs.shape[2])
    )
    noise = None
    if inputs.scatter is not None:
        labelled = mask & by_view.isfinite().any(2)
        noise = PhotographNoise.fit(inputs.photographs, inputs.scatter, labelled, patients)
    calibration = Calibration(
        fusion=fusion,
        error_scales=list(error_scales),
        errors=errors,
        shapes=list(shapes),
        gaps=gaps,
        noise=noise,
    )
    return calibration, calibration.flattened(pooled(means, mask, layout), inputs, layout)


def _predicted(held_out: Tensor, shown: Tensor) -> Tensor:
    """Each slot's left-out prediction, if the images `shown` are all that there is."""
    several = (shown.sum(1) > 1)[:, None, None]
    present = held_out[TOGETHER].where(several, held_out[ALONE])
    return present.where(shown[..., None], held_out[ABSENT])


def _fit_target(
    inputs: CalibrationInputs,
    means: Tensor,
    labels: Tensor,
    fitted: Tensor,
    patients: NDArray[np.int64],
    layout: Layout,
    fused: bool,
    prior: Prior | None,
    t: int,
) -> tuple[Shape | None, ErrorScale | None, float]:
    """A target's shape, what its errors' scale follows, and the size of a typical error."""
    target, slots = layout.targets[t], fitted & labels[..., t].isfinite()
    sample = Sample(
        means[..., t][slots], labels[..., t][slots], patients[slots.nonzero()[:, 0].numpy()]
    )
    if target.kind != "continuous":
        return fit_graded(sample, len(target.grades)) if target.grades else None, None, 1.0
    hints = scale_inputs(means, inputs, t)[slots]

    def fit_scale(errors: Tensor) -> ErrorScale | None:
        if not fused:
            return None
        width = inputs.covariates.shape[2]
        scale = ErrorScale.fit(hints.numpy(), errors.numpy(), sample.patients, width)
        scale = prior.error_scale(t, scale, len(set(sample.patients))) if prior else scale
        return scale if any(scale.slopes) else None

    # An earlier model's scales are in the label's own units.
    inherited = prior and prior.errors[0] and layout.columns[0, t] in prior.errors[0].outcomes
    choice = choose_shape(sample, hints, fit_scale, in_logs=not inherited)
    return choice.shape, choice.scale, choice.unit


def _fit_patterns(
    standardised: Callable[[Tensor, Tensor], _Sample],
    mask: Tensor,
    patients: NDArray[np.int64],
    layout: Layout,
    prior: Prior | None,
    uses_images: bool,
) -> list[Errors]:
    views, several = range(len(layout.views)), mask.sum(1) > 1
    priors = prior.errors if prior else [None] * (1 + len(views))
    covered = priors[0] and len(priors[0].outcomes) == len(layout.outcomes)
    paired = len(set(patients[several.numpy()])) >= (MIN_PAIRS_WITH_PRIOR if covered else MIN_PAIRS)
    together = _fit_errors(
        *standardised(mask, several if paired else mask.any(1)), layout, layout.eyes, priors[0]
    )
    if not (paired and uses_images):  # a baseline errs alike, whichever images there are
        return [together] * (1 + len(views))
    singles = [standardised(alone(mask, v), mask[:, v]) for v in views]
    if not layout.eyes:
        return [
            together,
            *(
                _fit_errors(*single, layout, False, priors[1 + v])
                for v, single in enumerate(singles)
            ),
        ]
    od, os = singles
    mirrored = os[0][:, layout.swapped], os[1][:, layout.swapped], os[2]
    outputs, labels, weights = (torch.cat(eyes) for eyes in zip(od, mirrored, strict=True))
    right = _fit_errors(outputs, labels, weights, layout, False, priors[1])
    return [together, right, right.reordered(layout.swapped)]


def fit_copula(
    outputs: Tensor,
    labels: Tensor,
    layout: Layout,
    margin: str = "normal",
    weights: Tensor | None = None,
) -> Copula:
    """As `Copula.fit`. An outcome with next to no labels borrows those of another view."""
    outputs, labels = outputs.clone(), labels.clone()
    for j, (_, t) in enumerate(layout.outcomes):
        if labels[:, j].isfinite().sum() < 3:
            donor = max(layout.columns[:, t], key=lambda c: int(labels[:, c].isfinite().sum()))
            # Other patients' values give the outcome its scale and no correlation.
            outputs[:, j], labels[:, j] = outputs[:, donor].roll(1), labels[:, donor].roll(1)
    margins: list[str | Margin] = []
    for j, target in enumerate(layout.outcome_targets):
        margins.append("binary" if target.binary else margin)
        if target.grades:  # the outputs are on the scale of the grades' ranks, not logits
            seen = labels[:, j].isfinite()
            sample = Sample(outputs[seen, j], labels[seen, j], np.arange(int(seen.sum())))
            margins[j] = fit_graded(sample, len(target.grades)).margin()
    return Copula.fit(outputs, labels, margins, _SHRINKAGE, weights)


def _fit_errors(
    outputs: Tensor,
    labels: Tensor,
    weights: Tensor,
    layout: Layout,
    symmetric: bool,
    prior: ErrorPrior | None = None,
) -> Errors:
    # Borrowed labels may fall on exams that have none of their own, and so no weight.
    copula = fit_copula(outputs, labels, layout, weights=weights.where(weights > 0, 1))
    scales = torch.tensor(
        [float(m.scale) if isinstance(m, Normal) else 1.0 for m in copula.margins]
    )
    # A scale from few patients is itself uncertain; this widens it as Student's t does.
    scales *= 1 + 1.5 / (weights @ labels.isfinite().double()).clamp(min=2)
    correlation = copula.correlation
    if prior:
        scales, correlation = prior.shrink(scales, correlation, labels, weights, layout)
    if symmetric:
        order = layout.swapped
        scales = ((scales.square() + scales[order].square()) / 2).sqrt()
        correlation = (correlation + correlation[order][:, order]) / 2
    return Errors(scales=scales.tolist(), correlation=correlation.tolist())
