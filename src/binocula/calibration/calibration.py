"""From the networks' outputs to a joint distribution. `fitting` estimates it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.calibration.error_scales import ErrorScale
from binocula.calibration.fusion import (
    Fusion,
    fusion_inputs,
    pooled,
)
from binocula.calibration.gaps import LOGIT_FLATTENING, Gaps
from binocula.calibration.repeats import LEAST_VARIANCE, PhotographNoise, correlation_with
from binocula.calibration.shapes import Graded, Plain, Shape
from binocula.copula import Binary, Copula, Joint, Margin
from binocula.copula.marginals import Marginals
from binocula.outcomes import Layout, Record


@dataclass(frozen=True)
class CalibrationInputs:
    """What is known of some exams before calibration, as CPU tensors (exams, views, ...).

    An eye's `outputs` are the mean of so many photographs as `counts` says, by default one, and
    `scatter` is their covariance around it.
    """

    outputs: Tensor
    mask: Tensor
    covariates: Tensor
    difficulty: Tensor
    counts: Tensor | None = None
    scatter: Tensor | None = None

    @property
    def photographs(self) -> Tensor:
        return self.mask.to(self.outputs.dtype) if self.counts is None else self.counts

    def __getitem__(self, exams: Tensor | NDArray[np.int64] | slice) -> Self:
        parts = {name: part[exams] for name, part in vars(self).items() if part is not None}
        return type(self)(**parts)


class Errors(Record):
    """A copula's parameters; the scale of a binary outcome is unused."""

    scales: list[float]
    correlation: list[list[float]]

    def reordered(self, order: Sequence[int]) -> "Errors":
        correlation = [[self.correlation[i][j] for j in order] for i in order]
        return Errors(scales=[self.scales[j] for j in order], correlation=correlation)


class Calibration(Record):
    """`errors[0]` is for exams with several images, `errors[1 + v]` for view v alone.

    Format 1 has no `gaps`, but each column's `gap_variance` and how often it was missing.
    `noise` is None if no calibration patient had repeat photographs, and in formats 1 and 2.
    """

    fusion: Fusion
    error_scales: list[ErrorScale | None]
    errors: list[Errors]
    shapes: list[Shape | None] = []  # noqa: RUF012
    gaps: Gaps | None = None
    gap_variance: list[float] = []  # noqa: RUF012
    gap_share: list[float] = []  # noqa: RUF012
    noise: PhotographNoise | None = None

    def shape(self, target: int, layout: Layout) -> Shape | None:
        """None for a binary target. Format 1 has normal errors throughout."""
        if self.shapes:
            return self.shapes[target]
        return None if layout.targets[target].binary else Plain()

    def margins(self, layout: Layout) -> list[Margin]:
        shapes = [self.shape(target, layout) for _, target in layout.outcomes]
        return [shape.margin() if shape else Binary() for shape in shapes]

    def parameters(
        self, inputs: CalibrationInputs, layout: Layout
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Means or logits and error SDs, (exams, outcomes), and which `errors` each exam has."""
        mask = inputs.mask
        means = self.fusion.apply(*fusion_inputs(inputs.outputs, mask, inputs.covariates))
        kind = _kinds(mask)
        scales = torch.tensor([errors.scales for errors in self.errors], dtype=means.dtype)[kind]
        scales = scales * pooled(scale_factors(self.error_scales, means, inputs), mask, layout)
        if self.noise:
            scales = scales * self._noise_factors(inputs, layout)
        scales = (scales.square() + self._gap_variance(inputs, layout)).sqrt()
        return self.flattened(pooled(means, mask, layout), inputs, layout), scales, kind

    def marginals(
        self, inputs: CalibrationInputs, layout: Layout, means: Tensor | None = None
    ) -> Marginals:
        """Each outcome on its own, around its calibrated mean or the given one."""
        calibrated, scales, _ = self.parameters(inputs, layout)
        return Marginals(self.margins(layout), calibrated if means is None else means, scales)

    def joints(
        self, inputs: CalibrationInputs, layout: Layout, means: Tensor | None = None
    ) -> Iterator[tuple[Tensor, Joint]]:
        """The exams' joint distributions, in groups that have the same photographs and gaps."""
        calibrated, scales, kind = self.parameters(inputs, layout)
        means = calibrated if means is None else means
        shown = inputs.photographs * inputs.mask if self.noise else inputs.mask
        patterns = torch.cat([shown, inputs.covariates.isnan().flatten(1)], dim=1)
        groups = np.unique(patterns.numpy(), axis=0, return_inverse=True)[1]
        for group in np.unique(groups):
            exams = torch.from_numpy(np.flatnonzero(groups == group))
            errors, exam = self.errors[int(kind[exams[0]])], inputs[exams[:1]]
            errors = self._with_gaps(self._with_noise(errors, exam, layout), exam, layout)
            yield (
                exams,
                Copula(self.margins(layout), errors.correlation)(means[exams], scales[exams]),
            )

    def flattened(self, means: Tensor, inputs: CalibrationInputs, layout: Layout) -> Tensor:
        """A risk that is averaged over noise, or over what is missing, lies nearer to a half."""
        if self.noise:
            means = torch.where(_binary(layout), means / self._noise_factors(inputs, layout), means)
        if not self.gaps:
            return means
        flattening = (1 + LOGIT_FLATTENING * self._gap_variance(inputs, layout)).sqrt()
        return torch.where(_binary(layout), means / flattening, means)

    def error_sizes(self, layout: Layout) -> Tensor:
        """(errors, outcomes): the SD of a typical error; of a risk or a grade, in logits."""
        scales = torch.tensor([errors.scales for errors in self.errors], dtype=torch.float64)
        discrete = torch.tensor([target.kind != "continuous" for target in layout.outcome_targets])
        return scales.masked_fill(discrete, LOGIT_FLATTENING**-0.5)

    def _excess_noise(self, inputs: CalibrationInputs, layout: Layout) -> Tensor:
        """As `PhotographNoise.excess`, in units of the fitted errors' SDs."""
        assert self.noise
        situation = fusion_inputs(inputs.outputs, inputs.mask, inputs.covariates)[1]
        slopes = self.fusion.by_slot(situation).to(inputs.outputs.dtype)
        shapes = [self.shape(target, layout) for _, target in layout.outcomes]
        # A grade's chances do not follow a scale, so it stays as it was fitted.
        units = [0 if isinstance(s, Graded) else s.per_unit if s else 1 for s in shapes]
        gains = (torch.tensor(units) / self.error_sizes(layout)).to(slopes)[_kinds(inputs.mask)]
        excess = self.noise.excess(slopes, inputs.photographs, inputs.mask, layout)
        return excess * gains[:, :, None] * gains[:, None]

    def _noise_factors(self, inputs: CalibrationInputs, layout: Layout) -> Tensor:
        """On the errors' SDs, (exams, outcomes), for each eye's number of photographs."""
        excess = self._excess_noise(inputs, layout).diagonal(dim1=1, dim2=2)
        return (1 + excess).clamp(min=LEAST_VARIANCE).sqrt()

    def _with_noise(self, errors: Errors, exam: CalibrationInputs, layout: Layout) -> Errors:
        """A photograph's noise moves all its eye's outcomes at once."""
        if not self.noise:
            return errors
        excess = self._excess_noise(exam, layout)[0].double()
        correlation = correlation_with(excess.new_tensor(errors.correlation), excess)
        return Errors(scales=errors.scales, correlation=correlation.tolist())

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
            shapes = [self.shape(target, layout) for target in range(len(layout.targets))]
            units = slopes.new_tensor([shape.per_unit if shape else 1 for shape in shapes])
            return pooled(self.gaps.variance(slopes, missing) * units**2, inputs.mask, layout)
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


def _kinds(mask: Tensor) -> Tensor:
    """Which of a calibration's `errors` each exam has."""
    first = (mask.long() * (1 + torch.arange(mask.shape[1]))).sum(1)
    return torch.where(mask.long().sum(1) == 1, first, 0)


def _binary(layout: Layout) -> Tensor:
    return torch.tensor([target.binary for target in layout.outcome_targets])


def scale_inputs(means: Tensor, inputs: CalibrationInputs, target: int) -> Tensor:
    images = torch.cat([means[..., target, None], inputs.difficulty.to(means.dtype)], dim=2)
    images = images.where(inputs.mask[..., None], torch.nan)
    return torch.cat([images, inputs.covariates.to(means.dtype)], dim=2)


def scale_factors(
    error_scales: Sequence[ErrorScale | None], means: Tensor, inputs: CalibrationInputs
) -> Tensor:
    ones = torch.ones_like(means[..., 0])
    columns = [
        scale.apply(scale_inputs(means, inputs, t)) if scale else ones
        for t, scale in enumerate(error_scales)
    ]
    return torch.stack(columns, dim=2)
