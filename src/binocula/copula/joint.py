"""The joint distribution of one batch's outcomes."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property

import torch
from torch import Tensor
from torch.distributions import Distribution

from binocula.copula.labels import Labels, observe
from binocula.copula.margin import Continuous, Margin
from binocula.copula.marginals import Marginals, check_probability
from binocula.copula.margins import Binary
from binocula.copula.mixture import Mixture
from binocula.copula.normal import CERTAIN, cdf
from binocula.copula.orthant import POINTS
from binocula.copula.tensors import Table, as_double, as_tensor


class Joint(Distribution):
    """Outcomes tied together by a Gaussian copula. Calling a `Copula` makes one.

    The arithmetic is float64 whatever the outputs are; results are float32 or wider.
    """

    arg_constraints = {}  # noqa: RUF012

    def __init__(
        self,
        margins: Sequence[Margin],
        correlation: Tensor,
        outputs: Table,
        scales: Table | None = None,
        validate_args: bool | None = None,
    ) -> None:
        outputs = as_tensor(outputs)
        super().__init__(outputs.shape[:-1], torch.Size([len(margins)]), validate_args)
        self.margins = margins
        self.has_rsample = all(isinstance(margin, Continuous) for margin in margins)
        self._dtype = torch.promote_types(outputs.dtype, torch.float32)
        self._device = outputs.device
        self._outputs = self._double(outputs, "outputs")
        self._scales = self._outputs.new_ones(len(margins))
        if scales is not None:
            self._scales = self._double(scales, "scales")
            if self._validate_args and not (self._scales.isfinite() & (self._scales > 0)).all():
                raise ValueError("Scales must be positive and finite.")
        self._correlation = correlation.to(self._outputs)
        self._measured: Labels | None = None

    def log_prob(self, value: Table, points: int = POINTS, censored: Table | None = None) -> Tensor:
        """The log-likelihood of each row of labels; after `given`, of those that were not given.

        Arguments:
            value: the labels; NaN marks a missing one.
            points: sets the precision for rows with more than two discrete or censored labels.
            censored: shaped like the labels; -1 for "at most this", 1 for "at least this", else 0.
        """
        labels, measured = self._labels(value, censored), self._measured
        if measured is None:
            return self._result(self._log_prob(labels, points))
        if self._validate_args and (labels.sides * measured.sides < 0).any():
            raise ValueError("An outcome that was given as censored cannot be censored both ways.")
        both, impossible = measured.narrowed(labels)
        added = self._log_prob(both, points) - self._log_prob(measured, points)
        return self._result(added.masked_fill(impossible, -torch.inf))

    def given(self, measured: Table, censored: Table | None = None) -> "Joint":
        """The distribution once `measured` is known. NaN marks what was not measured."""
        known = self._labels(measured, censored)
        known = Labels(known.values.expand_as(self._outputs), known.censored)
        result = copy(self)
        result.__dict__.pop("_latent", None)
        result._measured = known
        if self._measured is not None:
            result._measured = self._measured.replaced(known, ~known.values.isnan())
        if known.censored is not None:
            result.has_rsample = False
        return result

    @property
    def mean(self) -> Tensor:
        """Expected values: a probability for a binary outcome."""
        return self._finish(self._marginals.mean if self._measured is None else self._moments()[0])

    @property
    def variance(self) -> Tensor:
        if self._measured is None:
            return self._result(self._marginals.variance)
        return self._result(self._moments()[1].masked_fill(self._measured.exact, 0))

    def quantile(self, probability: float) -> Tensor:
        """The value that each outcome stays at or below with this probability."""
        check_probability(probability, "probability")
        if self._measured is None:
            return self._result(self._marginals.quantile(probability))
        scores = self._latent.quantile(probability).view_as(self._outputs)
        return self._finish(self._marginals.values(scores))

    def interval(self, level: float = 0.9) -> tuple[Tensor, Tensor]:
        """The lower and upper ends of each outcome's central interval (grades if discrete)."""
        check_probability(level, "level")
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    def probabilities(self, column: int) -> Tensor:
        """The probability of each grade of a binary or ordinal outcome, (..., grades)."""
        own = self._marginals.probabilities(column)
        if self._measured is None:
            return self._result(own)
        margin, output, scale = self._marginals.discrete(column)
        latent, grades = self._latent, own.shape[-1]
        thresholds = margin.thresholds(output, scale).reshape(-1, 1, grades - 1)
        limits = (thresholds - latent.means[..., column, None]) / latent.spread[..., column, None]
        below = latent.average(cdf(limits))
        ends = torch.zeros_like(below[:, :1]), torch.ones_like(below[:, :1])
        found = below.diff(prepend=ends[0], append=ends[1]).clamp(min=0).view_as(own)
        known = self._measured.values[..., column, None]
        return self._result(found.where(known.isnan(), known == torch.arange(grades).to(known)))

    @torch.no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._draw(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws whose continuous outcomes carry gradients; discrete ones carry none."""
        if self._latent.weights.shape[1] > 1:
            raise ValueError("Given a discrete or censored label, use sample: it has no gradient.")
        return self._draw(sample_shape)

    def marginal_cdf(self, value: Table) -> Tensor:
        """P(outcome <= value) for each outcome on its own."""
        values = self._double(value, "values")
        if self._measured is None:
            return self._result(self._marginals.marginal_cdf(values))
        limits = self._standardised(values)
        return self._result(self._latent.average(cdf(limits)).view_as(self._outputs))

    def prob_any(
        self, columns: Sequence[int], at_most: float = 0.0, above: float | None = None
    ) -> Tensor:
        """The probability that any of these outcomes is at most `at_most`, or 1 if it is binary.

        With `above`, it is the probability that any of them exceeds that.
        """
        values = torch.full_like(self._outputs, at_most if above is None else above)
        exceeds = torch.full_like(self._outputs.new_ones(len(self.margins)), above is not None)
        for j, margin in enumerate(self.margins):
            if above is None and isinstance(margin, Binary):
                values[..., j], exceeds[j] = 0, 1
        none = self._latent.all_within(self._standardised(values), 2 * exceeds - 1, list(columns))
        return self._result((1 - none).clamp(0, 1).view(self.batch_shape))

    def _log_prob(self, labels: Labels, points: int) -> Tensor:
        observation, log_slope = observe(
            self.margins, self._correlation, self._outputs, self._scales, labels
        )
        return observation.log_prob(points).view_as(log_slope) + log_slope

    def _draw(self, sample_shape: Sequence[int]) -> Tensor:
        scores = self._latent.draw(torch.Size(sample_shape).numel())
        shape = self._extended_shape(torch.Size(sample_shape))
        return self._finish(self._marginals.values(scores.reshape(shape)))

    def _moments(self) -> tuple[Tensor, Tensor]:
        latent = self._latent
        parts = [
            m.moments(
                latent.means[..., j], latent.spread[..., j], g.reshape(-1, 1), s.reshape(-1, 1)
            )
            for j, (m, g, s) in enumerate(self._marginals.columns)
        ]
        means = torch.stack([mean for mean, _ in parts], -1)
        variances = torch.stack([variance.expand_as(mean) for mean, variance in parts], -1)
        mean = latent.average(means)
        variance = latent.average(variances + (means - mean[:, None]) ** 2)
        return mean.view_as(self._outputs), variance.view_as(self._outputs)

    @property
    def _marginals(self) -> Marginals:
        return Marginals(self.margins, self._outputs, self._scales)

    @cached_property
    def _latent(self) -> Mixture:
        known = self._measured or Labels(torch.full_like(self._outputs, torch.nan))
        observation, _ = observe(
            self.margins, self._correlation, self._outputs, self._scales, known
        )
        return observation.posterior()

    def _standardised(self, values: Tensor) -> Tensor:
        """Limits t, (n, components, p), such that P(outcome <= value) = cdf(t) in a component."""
        values = values.expand_as(self._outputs)
        scores = self._marginals.limits(values)
        if self._measured is not None:
            settled = torch.where(self._measured.values <= values, torch.inf, -torch.inf)
            scores = scores.where(~self._measured.exact, settled)
        scores = scores.reshape(-1, 1, len(self.margins))
        limits = (scores.where(~scores.isinf(), 0) - self._latent.means) / self._latent.spread
        return limits.where(~scores.isinf(), scores).clamp(-CERTAIN, CERTAIN)

    def _labels(self, value: Table, censored: Table | None) -> Labels:
        values = self._double(value, "labels")
        sides = None if censored is None else self._double(censored, "censored marks")
        if sides is not None and sides.shape != values.shape[-sides.ndim :]:
            raise ValueError("`censored` must have the same shape as the labels.")
        labels = Labels(values, sides)
        if self._validate_args:
            labels.check(self.margins)
        return labels

    def _double(self, value: Table, name: str) -> Tensor:
        return as_double(value, name, len(self.margins), self._device)

    def _finish(self, values: Tensor) -> Tensor:
        if self._measured is not None:
            values = values.where(~self._measured.exact, self._measured.values)
        return self._result(values)

    def _result(self, values: Tensor) -> Tensor:
        return values.to(self._dtype).to(self._device)
