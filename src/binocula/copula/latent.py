"""What observed labels say about the latent normal vector."""

from dataclasses import dataclass

import torch
from torch import Tensor

from binocula.copula.mixture import Mixture
from binocula.copula.normal import CERTAIN, log_pdf
from binocula.copula.orthant import POINTS, draw_orthant, log_orthant
from binocula.copula.tensors import indices


@dataclass(frozen=True)
class Points:
    """Latent scores that are known exactly: their outcomes, and (n, c) tensors."""

    columns: tuple[int, ...]
    seen: Tensor
    scores: Tensor


@dataclass(frozen=True)
class Intervals:
    """Latent scores z with upper - width < sign * z < upper: their outcomes, and (n, d) tensors.

    The width is infinite where one side is open, and None if one always is.
    """

    columns: tuple[int, ...]
    seen: Tensor
    signs: Tensor
    upper: Tensor
    width: Tensor | None


class Observation:
    """A latent normal vector of which some scores are known and some are bounded.

    An outcome may be listed among both the points and the intervals, if no row sees it in both.
    """

    def __init__(self, correlation: Tensor, points: Points, intervals: Intervals | None) -> None:
        c, device = len(points.columns), correlation.device
        columns = indices(points.columns + (intervals.columns if intervals else ()), device)
        seen = torch.cat([points.seen, intervals.seen], 1) if intervals else points.seen
        patterns, self.pattern = _distinct(seen)
        order = torch.arange(len(columns), device=device).expand_as(patterns)
        if intervals:
            order = torch.cat([order[:, :c], c + _seen_first(patterns[:, c:])], 1)
        kept, columns = patterns.gather(1, order).to(correlation.dtype), columns[order]
        cross = correlation[columns] * kept[..., None]
        square = cross.gather(2, columns[:, None].expand(-1, order.shape[1], -1)) * kept[:, None]
        factor = torch.linalg.cholesky_ex(square + torch.diag_embed(1 - kept)).L
        identity = torch.eye(order.shape[1], dtype=factor.dtype, device=device)
        self.inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
        self.correlation, self.cross = correlation, cross

        self.whitened = self._times(self.inverse[:, :c, :c], points.scores.where(points.seen, 0))
        log_volume = factor.diagonal(dim1=1, dim2=2)[:, :c].log().sum(1)[self.pattern]
        self.log_density = (log_pdf(self.whitened) * points.seen).sum(1) - log_volume
        self.bounded = order.shape[1] > c
        if intervals and self.bounded:
            self._bound(intervals, (order[:, c:] - c)[self.pattern], factor[:, c:])

    def _bound(self, intervals: Intervals, order: Tensor, factor: Tensor) -> None:
        """The region in which the bounded scores lie, once the known ones are accounted for."""
        c, seen = self.whitened.shape[1], intervals.seen.gather(1, order)
        self.signs, self.count = intervals.signs.gather(1, order), seen.sum(1)
        expected = self.signs * self._times(factor[..., :c], self.whitened)
        self.upper = (intervals.upper.gather(1, order) - expected).where(seen, CERTAIN)
        self.width = intervals.width
        if self.width is not None:
            self.width = self.width.gather(1, order).where(seen, torch.inf)
        self.factor = factor[..., c:][self.pattern] * self.signs[..., None] * self.signs[:, None]

    def log_prob(self, points: int = POINTS) -> Tensor:
        """The density of the known scores times the probability of the bounded ones."""
        if not self.bounded:
            return self.log_density
        mass = log_orthant(self.upper, self.factor, self.count, points, self.width)
        return self.log_density + torch.where(self.count > 0, mass, 0.0)

    def posterior(self) -> Mixture:
        """The latent vector given what is observed; one exact normal if no score is bounded."""
        loadings = (self.inverse @ self.cross)[self.pattern]
        c = self.whitened.shape[1]
        means = self.whitened[:, None] @ loadings[:, :c]
        weights = means.new_ones(len(means), 1)
        if self.bounded and self.count.any():
            draws, log_weights = draw_orthant(self.upper, self.factor, width=self.width)
            means = means + (draws * self.signs[:, None]) @ loadings[:, c:]
            weights = log_weights.softmax(1)
        return Mixture(weights, means, self.correlation - loadings.mT @ loadings)

    def _times(self, matrices: Tensor, vectors: Tensor) -> Tensor:
        if len(matrices) == 1:
            return vectors @ matrices[0].T
        return (matrices[self.pattern] * vectors[:, None]).sum(2)


def _distinct(seen: Tensor) -> tuple[Tensor, Tensor]:
    """The patterns of observed outcomes and each row's pattern, so each is factored once."""
    # Finding them would make the host wait for a device; and a code has only 63 bits.
    if seen.device.type != "cpu" or seen.shape[1] > 63:
        return seen, torch.arange(len(seen), device=seen.device)
    bits = 1 << torch.arange(seen.shape[1])
    codes, pattern = (seen * bits).sum(1).unique(return_inverse=True)
    return (codes[:, None] & bits) != 0, pattern


def _seen_first(patterns: Tensor) -> Tensor:
    """Each pattern's columns, the seen ones first. The CPU drops places that no pattern fills."""
    order = (~patterns).long().argsort(dim=1, stable=True)
    if patterns.device.type != "cpu" or not len(patterns):
        return order
    return order[:, : int(patterns.sum(1).max())]
