"""The latent normal vector once some labels are known."""

from dataclasses import dataclass
from statistics import NormalDist

import torch
from torch import Tensor

from binocula.copula.normal import cdf
from binocula.copula.orthant import log_orthant

_BISECTIONS = 40
_NO_VARIANCE = 1e-12  # that of a known score, kept above rounding


@dataclass(frozen=True)
class Mixture:
    """Normals with weights (n, k), means (n, k, p) and one covariance a row (n, p, p)."""

    weights: Tensor
    means: Tensor
    covariance: Tensor

    @property
    def spread(self) -> Tensor:
        return self.covariance.diagonal(dim1=-2, dim2=-1).clamp(min=_NO_VARIANCE).sqrt()[:, None]

    def average(self, values: Tensor) -> Tensor:
        return (self.weights[..., None] * values).sum(1)

    def quantile(self, probability: float) -> Tensor:
        ends = self.means + self.spread * NormalDist().inv_cdf(probability)
        low, high = ends.amin(1), ends.amax(1)
        for _ in range(_BISECTIONS if ends.shape[1] > 1 else 0):
            middle = (low + high) / 2
            under = self.average(cdf((middle[:, None] - self.means) / self.spread)) < probability
            low, high = middle.where(under, low), high.where(under, middle)
        return low

    def draw(self, count: int) -> Tensor:
        """Scores, (count, n, p)."""
        picks = self.weights.multinomial(count, replacement=True)
        centres = self.means.take_along_dim(picks[..., None], dim=1)
        factor = torch.linalg.cholesky(self._correlation()) * self.spread.mT
        draws: Tensor = centres + torch.randn_like(centres) @ factor.mT
        return draws.transpose(0, 1)

    def all_within(self, limits: Tensor, signs: Tensor, columns: list[int]) -> Tensor:
        """P(sign * score < sign * limit in all these columns), for limits in units of `spread`."""
        upper = (limits * signs)[..., columns]
        square = (self._correlation() * signs * signs[:, None])[:, columns][:, :, columns]
        factor = torch.linalg.cholesky(square).repeat_interleave(upper.shape[1], dim=0)
        within = log_orthant(upper.flatten(0, 1), factor, upper.new_tensor(len(columns))).exp()
        return self.average(within.view(*upper.shape[:2], 1))

    def _correlation(self) -> Tensor:
        """A known score has no variance left, and counts as independent of the others."""
        inverse = (self.spread > 1e-5) / self.spread
        square = self.covariance * inverse * inverse.mT
        return square + torch.diag_embed(1 - square.diagonal(dim1=1, dim2=2))
