"""What observed labels say about the latent normal vector."""

from dataclasses import dataclass

import torch
from torch import Tensor

from binocula.copula.normal import CERTAIN, log_pdf
from binocula.copula.orthant import POINTS, draw_orthant, log_orthant


@dataclass(frozen=True)
class Mixture:
    """Normals with weights (n, k), means (n, k, p) and one covariance a row (n, p, p)."""

    weights: Tensor
    means: Tensor
    covariance: Tensor

    @property
    def spread(self) -> Tensor:
        return self.covariance.diagonal(dim1=-2, dim2=-1).clamp(min=1e-12).sqrt()[:, None]

    def average(self, values: Tensor) -> Tensor:
        return (self.weights[..., None] * values).sum(1)


class Observation:
    """Latent scores that are known (continuous outcomes) or known in sign (binary ones).

    Arguments:
        correlation: (p, p).
        scores: (n, p); the normal score of a continuous label, the probit of a binary output.
        signs: (n, p); 1 or -1 for a binary label, 1 for a continuous one, 0 for a missing one.
        binary: (p,); which outcomes are binary.
        continuous: how many are not.
    """

    def __init__(
        self, correlation: Tensor, scores: Tensor, signs: Tensor, binary: Tensor, continuous: int
    ) -> None:
        patterns, self.pattern = _distinct(signs != 0)
        # Continuous outcomes, then observed binary ones, then missing binary ones.
        order = (binary * (2 - patterns.long())).argsort(dim=1, stable=True)
        kept = patterns.gather(1, order).to(scores.dtype)
        cross = correlation[order] * kept[..., None]
        square = cross.gather(2, order[:, None].expand_as(cross)) * kept[:, None]
        factor = torch.linalg.cholesky_ex(square + torch.diag_embed(1 - kept)).L
        identity = torch.eye(len(binary), dtype=scores.dtype, device=scores.device)
        self.inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
        self.correlation, self.cross = correlation, cross

        c, order = continuous, order[self.pattern]
        scores, signs = scores.gather(1, order), signs.gather(1, order)
        known = scores[:, :c] * signs[:, :c]
        self.whitened = self._times(self.inverse[:, :c, :c], known)
        log_volume = factor.diagonal(dim1=1, dim2=2)[:, :c].log().sum(1)[self.pattern]
        self.log_density = (log_pdf(self.whitened) * signs[:, :c]).sum(1) - log_volume

        seen = signs[:, c:] != 0
        self.flips, self.count = torch.where(seen, -signs[:, c:], 1.0), seen.sum(1)
        shifted = scores[:, c:] + self._times(factor[:, c:, :c], self.whitened)
        self.upper = torch.where(seen, -self.flips * shifted, CERTAIN)
        self.factor = factor[:, c:, c:][self.pattern] * self.flips[..., None] * self.flips[:, None]

    def log_prob(self, points: int = POINTS) -> Tensor:
        """The density of the known scores times the probability of the known signs."""
        if not self.upper.shape[1]:
            return self.log_density
        mass = log_orthant(self.upper, self.factor, self.count, points)
        return self.log_density + torch.where(self.count > 0, mass, 0.0)

    def posterior(self) -> Mixture:
        """The latent vector given what is observed; one exact normal without binary labels."""
        loadings = (self.inverse @ self.cross)[self.pattern]
        c = self.whitened.shape[1]
        means = self.whitened[:, None] @ loadings[:, :c]
        weights = means.new_ones(len(means), 1)
        if self.count.any():
            draws, log_weights = draw_orthant(self.upper, self.factor)
            means = means + (draws * self.flips[:, None]) @ loadings[:, c:]
            weights = log_weights.softmax(1)
        return Mixture(weights, means, self.correlation - loadings.mT @ loadings)

    def _times(self, matrices: Tensor, vectors: Tensor) -> Tensor:
        if len(matrices) == 1:
            return vectors @ matrices[0].T
        return (matrices[self.pattern] * vectors[:, None]).sum(2)


def _distinct(seen: Tensor) -> tuple[Tensor, Tensor]:
    """The patterns of observed outcomes and each row's pattern, so each is factored once."""
    if seen.device.type != "cpu":  # finding them would make the host wait for the device
        return seen, torch.arange(len(seen), device=seen.device)
    bits = 1 << torch.arange(seen.shape[1])
    codes, pattern = (seen * bits).sum(1).unique(return_inverse=True)
    return (codes[:, None] & bits) != 0, pattern
