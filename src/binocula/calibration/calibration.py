"""From the networks' outputs to a joint distribution, fitted on held-out patients."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.calibration.error_scales import ErrorScale
from binocula.calibration.fusion import (
    ABSENT,
    ALONE,
    MIN_PAIRS,
    MIN_PAIRS_WITH_PRIOR,
    TOGETHER,
    Fusion,
    alone,
    fusion_inputs,
    pooled,
)
from binocula.calibration.gaps import LOGIT_FLATTENING, Gaps, gapless
from binocula.calibration.prior import ErrorPrior, Prior
from binocula.calibration.weights import exam_weights
from binocula.copula import Binary, Copula, Joint, Normal
from binocula.copula.marginals import Marginals
from binocula.errors import BinoculaError
from binocula.outcomes import Layout, Record

_SHRINKAGE = 0.5  # in patients; steadies the correlation of rare binary outcomes
_Sample = tuple[Tensor, Tensor, Tensor]


@dataclass(frozen=True)
class CalibrationInputs:
    """What is known of some exams before calibration, as CPU tensors (exams, views, ...)."""

    outputs: Tensor
    mask: Tensor
    covariates: Tensor
    difficulty: Tensor

    def __getitem__(self, exams: Tensor | NDArray[np.int64] | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[exams] for field in fields(self)))


class Errors(Record):
    """A copula's parameters; the scale of a binary outcome is unused."""

    scales: list[float]
    correlation: list[list[float]]

    def copula(self, layout: Layout) -> Copula:
        pairs = zip(layout.outcome_targets, self.scales, strict=True)
        return Copula([Binary() if t.binary else Normal(s) for t, s in pairs], self.correlation)

    def reordered(self, order: Sequence[int]) -> "Errors":
        correlation = [[self.correlation[i][j] for j in order] for i in order]
        return Errors(scales=[self.scales[j] for j in order], correlation=correlation)


class Calibration(Record):
    """`errors[0]` is for exams with several images, `errors[1 + v]` for view v alone.

    Format 1 has no `gaps`, but each column's `gap_variance` and how often it was missing.
    """

    fusion: Fusion
    error_scales: list[ErrorScale | None]
    errors: list[Errors]
    gaps: Gaps | None = None
    gap_variance: list[float] = []  # noqa: RUF012
    gap_share: list[float] = []  # noqa: RUF012

    def parameters(
        self, inputs: CalibrationInputs, layout: Layout
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Means or logits and error SDs, (exams, outcomes), and which `errors` each exam has."""
        mask = inputs.mask
        means = self.fusion.apply(*fusion_inputs(inputs.outputs, mask, inputs.covariates))
        first = (mask.long() * (1 + torch.arange(mask.shape[1]))).sum(1)
        kind = torch.where(mask.long().sum(1) == 1, first, 0)
        scales = torch.tensor([errors.scales for errors in self.errors], dtype=means.dtype)[kind]
        scales = scales * pooled(_factors(self.error_scales, means, inputs), mask, layout)
        scales = (scales.square() + self._gap_variance(inputs, layout)).sqrt()
        return self.flattened(pooled(means, mask, layout), inputs, layout), scales, kind

    def marginals(
        self, inputs: CalibrationInputs, layout: Layout, means: Tensor | None = None
    ) -> Marginals:
        """Each outcome on its own, around its calibrated mean or the given one."""
        calibrated, scales, _ = self.parameters(inputs, layout)
        margins = [Binary() if target.binary else Normal() for target in layout.outcome_targets]
        return Marginals(margins, calibrated if means is None else means, scales)

    def joints(self, inputs: CalibrationInputs, layout: Layout) -> Iterator[tuple[Tensor, Joint]]:
        """The exams' joint distributions, in groups that have the same images and gaps."""
        means, scales, kind = self.parameters(inputs, layout)
        patterns = torch.cat([inputs.mask, inputs.covariates.isnan().flatten(1)], dim=1)
        groups = np.unique(patterns.numpy(), axis=0, return_inverse=True)[1]
        for group in np.unique(groups):
            exams = torch.from_numpy(np.flatnonzero(groups == group))
            errors = self._with_gaps(self.errors[int(kind[exams[0]])], inputs[exams[:1]], layout)
            factors = scales[exams] / torch.tensor(errors.scales, dtype=scales.dtype)
            yield exams, errors.copula(layout)(means[exams], factors)

    def flattened(self, means: Tensor, inputs: CalibrationInputs, layout: Layout) -> Tensor:
        """A risk that is averaged over what is missing lies nearer to a half."""
        if not self.gaps:
            return means
        flattening = (1 + LOGIT_FLATTENING * self._gap_variance(inputs, layout)).sqrt()
        return torch.where(_binary(layout), means / flattening, means)

    def _gap_slopes(self, inputs: CalibrationInputs) -> Tensor:
        """The weights of the covariates' columns, (exams, views, targets, columns)."""
        situation = fusion_inputs(inputs.outputs, inputs.mask, inputs.covariates)[1]
        start, width = 2 * inputs.outputs.shape[2], inputs.covariates.shape[2]
        return self.fusion.by_slot(situation)[..., start : start + width].to(inputs.outputs.dtype)

    def _gap_variance(self, inputs: CalibrationInputs, layout: Layout) -> Tensor:
        """What missing covariates add to each outcome's variance, (exams, outcomes)."""
        if not self.gaps and not self.gap_share:
            return inputs.outputs.new_zeros(len(layout.outcomes))
        slopes = self._gap_slopes(inputs)
        missing = inputs.covariates.isnan().to(slopes.dtype)
        if self.gaps:
            return pooled(self.gaps.variance(slopes, missing), inputs.mask, layout)
        share, variance = torch.tensor([self.gap_share, self.gap_variance])
        unknown = (missing - share).clamp(min=0) * variance
        return pooled((slopes.square() * unknown[:, :, None]).sum(3), inputs.mask, layout)

    def _with_gaps(self, errors: Errors, exam: CalibrationInputs, layout: Layout) -> Errors:
        """One missing covariate moves all outcomes at once, and so ties their errors together."""
        missing = exam.covariates.isnan()
        if not self.gaps or not missing.any():
            return errors
        lost = (self._gap_slopes(exam) * missing[:, :, None])[0].permute(2, 0, 1).double()
        extra = self._gap_variance(exam, layout)[0].double()
        own = extra.new_tensor(errors.scales).square()
        own = own.masked_fill(_binary(layout), 1 / LOGIT_FLATTENING)
        correlation = self.gaps.correlation(
            extra.new_tensor(errors.correlation),
            pooled(lost, exam.mask, layout).T,
            extra / (own + extra),
        )
        return Errors(scales=errors.scales, correlation=correlation.tolist())


def calibrate(
    inputs: CalibrationInputs,
    labels: Tensor,
    patients: NDArray[np.int64],
    layout: Layout,
    fused: bool,
    fellow: bool = True,
    prior: Prior | None = None,
) -> tuple[Calibration, Tensor]:
    """Fits to `labels` (exams, outcomes) of patients whom the networks never saw.

    Also returns the calibrated means and logits, each as if its patient had been left out.
    """
    mask, by_view = inputs.mask, labels[:, layout.columns].double()
    for t, target in enumerate(layout.targets):
        if len(set(patients[(mask & by_view[..., t].isfinite()).any(1).numpy()])) < 2:
            raise BinoculaError(f"Too few held-out patients have a label for {target.name}.")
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

    def predicted(shown: Tensor) -> Tensor:
        several = (shown.sum(1) > 1)[:, None, None]
        return (
            held_out[TOGETHER]
            .where(several, held_out[ALONE])
            .where(shown[..., None], held_out[ABSENT])
        )

    means = predicted(mask)
    fitted = gapless(inputs.covariates, by_view, mask, patients)
    error_scales: list[ErrorScale | None] = []
    for t, target in enumerate(layout.targets):
        residuals = by_view[..., t] - means[..., t]
        slots = fitted & residuals.isfinite()
        hints = _scale_inputs(means, inputs, t)[slots].numpy()
        owners = patients[slots.nonzero()[:, 0].numpy()]
        scale = (
            ErrorScale.fit(hints, residuals[slots].numpy(), owners, inputs.covariates.shape[2])
            if fused and not target.binary
            else None
        )
        if scale and prior:
            scale = prior.error_scale(t, scale, len(set(owners)))
        error_scales.append(scale if scale and any(scale.slopes) else None)

    def standardised(shown: Tensor, exams: Tensor) -> _Sample:
        """Outputs and labels whose differences all have the same scale, and each exam's weight."""
        view = CalibrationInputs(inputs.outputs, shown, inputs.covariates, inputs.difficulty)
        factors = pooled(_factors(error_scales, predicted(shown), view), shown, layout)
        outputs = pooled(predicted(shown), shown, layout) / factors
        weights = exam_weights(patients, (labels.isfinite() & exams[:, None]).numpy())
        return outputs[exams], (labels / factors)[exams], torch.from_numpy(weights)[exams]

    gaps = None
    if inputs.covariates.shape[2]:
        continuous = torch.tensor([not target.binary for target in layout.targets])
        gaps = Gaps.fit(inputs.covariates, (by_view - means) * continuous, mask, fitted, patients)
    errors = _fit_patterns(standardised, fitted, patients, layout, prior)
    calibration = Calibration(fusion=fusion, error_scales=error_scales, errors=errors, gaps=gaps)
    return calibration, calibration.flattened(pooled(means, mask, layout), inputs, layout)


def _fit_patterns(
    standardised: Callable[[Tensor, Tensor], _Sample],
    mask: Tensor,
    patients: NDArray[np.int64],
    layout: Layout,
    prior: Prior | None,
) -> list[Errors]:
    views, several = range(len(layout.views)), mask.sum(1) > 1
    priors = prior.errors if prior else [None] * (1 + len(views))
    covered = priors[0] and len(priors[0].outcomes) == len(layout.outcomes)
    paired = len(set(patients[several.numpy()])) >= (MIN_PAIRS_WITH_PRIOR if covered else MIN_PAIRS)
    together = _fit_errors(
        *standardised(mask, several if paired else mask.any(1)), layout, layout.eyes, priors[0]
    )
    if not paired:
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
    return Copula.fit(outputs, labels, layout.margins(margin), _SHRINKAGE, weights)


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


def _binary(layout: Layout) -> Tensor:
    return torch.tensor([target.binary for target in layout.outcome_targets])


def _scale_inputs(means: Tensor, inputs: CalibrationInputs, target: int) -> Tensor:
    images = torch.cat([means[..., target, None], inputs.difficulty.to(means.dtype)], dim=2)
    images = images.where(inputs.mask[..., None], torch.nan)
    return torch.cat([images, inputs.covariates.to(means.dtype)], dim=2)


def _factors(
    error_scales: Sequence[ErrorScale | None], means: Tensor, inputs: CalibrationInputs
) -> Tensor:
    ones = torch.ones_like(means[..., 0])
    columns = [
        scale.apply(_scale_inputs(means, inputs, t)) if scale else ones
        for t, scale in enumerate(error_scales)
    ]
    return torch.stack(columns, dim=2)
