"""The joint distribution of one batch's outcomes."""

from collections.abc import Sequence
from copy import copy
from functools import cache, cached_property
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from binocula.copula.latent import Mixture, Observation
from binocula.copula.marginals import Marginals
from binocula.copula.margins import Binary, Kernel, Margin, double_device
from binocula.copula.normal import CERTAIN, cdf, probit
from binocula.copula.orthant import POINTS, log_orthant

_BISECTIONS = 40
_HERMITE_NODES = 64
_hermite = cache(np.polynomial.hermite_e.hermegauss)


class Joint(Distribution):
    """Outcomes tied together by a Gaussian copula. Calling a `Copula` makes one.

    The arithmetic is float64 whatever the outputs are; results are float32 or wider.
    """

    arg_constraints = {}  # noqa: RUF012

    def __init__(
        self,
        margins: Sequence[Margin],
        correlation: Tensor,
        outputs: Tensor,
        scales: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(outputs.shape[:-1], torch.Size([len(margins)]), validate_args)
        self.margins = margins
        self._dtype = torch.promote_types(outputs.dtype, torch.float32)
        self._device = outputs.device
        self._outputs = self._double(outputs, "outputs")
        self._scales = self._double(
            torch.ones(len(margins)) if scales is None else scales, "scales"
        )
        self._correlation = correlation.to(self._outputs)
        flags = [isinstance(margin, Binary) for margin in margins]
        self._binary = torch.tensor(flags).to(self._outputs.device, non_blocking=True)
        self._continuous = flags.count(False)
        self._measured: Tensor | None = None

    def log_prob(self, value: Tensor, points: int = POINTS) -> Tensor:
        """The log-likelihood of each row of labels. NaN marks a missing label.

        After `given`, it is that of the labels that were not given. `points` sets the precision
        for rows with more than two binary labels.
        """
        labels = self._labels(value)
        if self._measured is None:
            return self._result(self._log_prob(labels, points))
        both = self._measured.where(~self._measured.isnan(), labels)
        return self._result(self._log_prob(both, points) - self._log_prob(self._measured, points))

    def given(self, measured: Tensor) -> "Joint":
        """The distribution once `measured` is known. NaN marks what was not measured."""
        known = self._labels(measured).expand_as(self._outputs)
        result = copy(self)
        result.__dict__.pop("_latent", None)
        result._measured = (
            known if self._measured is None else known.where(~known.isnan(), self._measured)
        )
        return result

    @property
    def mean(self) -> Tensor:
        """Expected values: a probability for a binary outcome."""
        if self._measured is None:
            return self._result(self._marginals.mean)
        latent = self._latent
        residuals = list(latent.average(self._residuals(latent.means)).unbind(1))
        nodes, weights = map(self._outputs.new_tensor, _hermite(_HERMITE_NODES))
        for j, margin in enumerate(self.margins):
            if isinstance(margin, Kernel):
                scores = latent.means[..., j, None] + latent.spread[..., j, None] * nodes
                residuals[j] = latent.average(margin.residual(scores)) @ (weights / weights.sum())
        values = self._outputs + self._scales * torch.stack(residuals, 1).view_as(self._outputs)
        risks = latent.average(cdf(-self._standardised(torch.zeros_like(values))))
        return self._finish(risks.view_as(values).where(self._binary, values))

    def interval(self, level: float = 0.9) -> tuple[Tensor, Tensor]:
        """The lower and upper ends of each outcome's central interval (0 or 1 if binary)."""
        if not 0 < level < 1:
            raise ValueError(f"The level must lie between 0 and 1, not {level}.")
        if self._measured is None:
            low, high = self._marginals.interval(level)
            return self._result(low), self._result(high)
        return self._quantile((1 - level) / 2), self._quantile((1 + level) / 2)

    @torch.no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        latent, shape = self._latent, self._extended_shape(torch.Size(sample_shape))
        picks = latent.weights.multinomial(torch.Size(sample_shape).numel(), replacement=True)
        centres = latent.means.take_along_dim(picks[..., None], dim=1)
        variances, axes = torch.linalg.eigh(latent.covariance)
        noise = (torch.randn_like(centres) * variances.clamp(min=0).sqrt()[:, None]) @ axes.mT
        return self._values((centres + noise).transpose(0, 1).reshape(shape))

    def marginal_cdf(self, value: Tensor) -> Tensor:
        """P(outcome <= value) for each outcome on its own."""
        values = self._double(value, "values")
        if self._measured is None:
            return self._result(self._marginals.marginal_cdf(values))
        limits = self._standardised(values)
        return self._result(self._latent.average(cdf(limits)).view_as(self._outputs))

    def prob_any(self, columns: Sequence[int], at_most: float = 0.0) -> Tensor:
        """The probability that any of `columns` is 1 (binary) or at most `at_most` (continuous)."""
        latent, index = self._latent, list(columns)
        values = torch.full_like(self._outputs, at_most).masked_fill(self._binary, 0)
        flips = torch.where(self._binary, 1.0, -1.0)[index]
        upper = self._standardised(values)[..., index] * flips
        scale = latent.spread[..., index] * flips
        square = latent.covariance[:, index][:, :, index] / (scale * scale.mT)
        # A measured outcome has no variance left, and its limit is already certain.
        square = square * (scale.abs() > 1e-5) * (scale.abs().mT > 1e-5)
        square.diagonal(dim1=1, dim2=2).fill_(1)
        factor = torch.linalg.cholesky(square).repeat_interleave(upper.shape[1], dim=0)
        none = log_orthant(upper.flatten(0, 1), factor, upper.new_tensor(len(index))).exp()
        risk = 1 - latent.average(none.view(*upper.shape[:2], 1))
        return self._result(risk.clamp(0, 1).view(self.batch_shape))

    def _log_prob(self, labels: Tensor, points: int) -> Tensor:
        observation, log_slope = self._observe(labels)
        return observation.log_prob(points).view_as(log_slope) + log_slope

    def _observe(self, labels: Tensor) -> tuple[Observation, Tensor]:
        labels, outputs = torch.broadcast_tensors(labels, self._outputs)
        seen = ~labels.isnan()
        labels = labels.where(seen, 0)
        scores, log_slopes = self._scores(labels, outputs.where(seen, 0))
        signs = seen * (2 * labels.detach() - 1).where(self._binary, 1)
        rows = (-1, len(self.margins))
        observation = Observation(
            self._correlation,
            scores.view(rows),
            signs.reshape(rows),
            self._binary,
            self._continuous,
        )
        return observation, (log_slopes * seen).sum(-1)

    def _scores(self, labels: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Normal scores of continuous labels and probits of binary outputs, with log-slopes."""
        residuals = ((labels - outputs) / self._scales).unbind(-1)
        columns = [
            (r, r) if isinstance(margin, Binary) else margin.score(r)
            for margin, r in zip(self.margins, residuals, strict=True)
        ]
        scores, log_slopes = (torch.stack(part, -1) for part in zip(*columns, strict=True))
        if self._continuous < len(self.margins):
            scores = probit(outputs.where(self._binary, 0)).where(self._binary, scores)
        return scores, (log_slopes - self._scales.log()).masked_fill(self._binary, 0)

    def _residuals(self, scores: Tensor) -> Tensor:
        columns = zip(self.margins, scores.unbind(-1), strict=True)
        return torch.stack([z if isinstance(m, Binary) else m.residual(z) for m, z in columns], -1)

    def _values(self, scores: Tensor) -> Tensor:
        """The labels that latent scores stand for."""
        values = self._outputs + self._scales * self._residuals(scores)
        positive = (scores > -probit(self._outputs)).to(values.dtype)
        return self._finish(positive.where(self._binary, values))

    @property
    def _marginals(self) -> Marginals:
        return Marginals(self.margins, self._outputs, self._scales)

    @cached_property
    def _latent(self) -> Mixture:
        unknown = torch.full_like(self._outputs, torch.nan)
        return self._observe(unknown if self._measured is None else self._measured)[0].posterior()

    def _standardised(self, values: Tensor) -> Tensor:
        """Limits t, (n, components, p), such that P(outcome <= value) = cdf(t) in a component."""
        values, rows = values.expand_as(self._outputs), (-1, 1, len(self.margins))
        scores = self._scores(values, self._outputs)[0]
        scores = (-scores).where(self._binary, scores).view(rows)
        limits = (scores - self._latent.means) / self._latent.spread
        settled = self._binary & ((values < 0) | (values >= 1))
        holds = values >= 1
        if self._measured is not None:
            settled = settled | ~self._measured.isnan()
            holds = holds.where(self._measured.isnan(), self._measured <= values)
        certain = torch.where(holds, CERTAIN, -CERTAIN).reshape(rows)
        return torch.where(settled.reshape(rows), certain, limits)

    def _quantile(self, probability: float) -> Tensor:
        latent = self._latent
        ends = latent.means + latent.spread * NormalDist().inv_cdf(probability)
        low, high = ends.amin(1), ends.amax(1)
        for _ in range(_BISECTIONS if ends.shape[1] > 1 else 0):
            middle = (low + high) / 2
            under = (
                latent.average(cdf((middle[:, None] - latent.means) / latent.spread)) < probability
            )
            low, high = middle.where(under, low), high.where(under, middle)
        return self._values(low.view_as(self._outputs))

    def _labels(self, value: Tensor) -> Tensor:
        labels = self._double(value, "labels")
        if self._validate_args:
            if labels.isinf().any():
                raise ValueError("Labels must be finite, or NaN where they are missing.")
            if (self._binary & (labels * (labels - 1)).nan_to_num().bool()).any():
                raise ValueError("Labels of a binary outcome must be 0, 1 or NaN.")
        return labels

    def _double(self, value: Tensor, name: str) -> Tensor:
        tensor = value if isinstance(value, Tensor) else torch.as_tensor(np.asarray(value))
        if tensor.shape[-1:] != self.event_shape:
            raise ValueError(
                f"The {name} have shape {tuple(tensor.shape)}, but their last dimension must hold "
                f"the copula's {len(self.margins)} outcomes."
            )
        return tensor.to(
            double_device(self._device), non_blocking=self._device.type == "cuda"
        ).double()

    def _finish(self, values: Tensor) -> Tensor:
        if self._measured is not None:
            values = values.where(self._measured.isnan(), self._measured)
        return self._result(values)

    def _result(self, values: Tensor) -> Tensor:
        return values.to(self._dtype).to(self._device)
