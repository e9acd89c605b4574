"""Maximum-likelihood estimates of a copula's scales and correlation."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.copula.joint import Joint
from binocula.copula.margins import Binary, Kernel, Margin, Normal
from binocula.copula.normal import mills, probit

_FLOOR = 1e-4  # the smallest eigenvalue of a fitted correlation
_FIT_POINTS = 32  # the errors of single rows average out over a sample


def estimate(
    outputs: Tensor, labels: Tensor, kinds: Sequence[str], shrinkage: float, weights: Tensor
) -> tuple[list[Margin], Tensor]:
    """The margins and correlation of greatest likelihood, for float64 tensors on the CPU."""
    from scipy.optimize import minimize

    residuals, rows = labels - outputs, float(weights.sum())
    margins = [_margin(kind, residuals[:, j], weights, j) for j, kind in enumerate(kinds)]
    size = len(margins)
    below = tuple(torch.tril_indices(size, size, -1))
    identity = torch.eye(size, dtype=torch.float64)
    normal = torch.tensor([kind == "normal" for kind in kinds])
    if size == 1:
        return margins, identity
    start = torch.linalg.cholesky(_rough_correlation(margins, outputs, labels, weights))

    def unpack(vector: Tensor) -> tuple[Tensor, Tensor]:
        factor = identity.index_put(below, vector[size:].sinh())
        factor = factor / factor.norm(dim=1, keepdim=True)
        return (vector[:size] * normal).exp(), torch.lerp(factor @ factor.T, identity, _FLOOR)

    def objective(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        vector = torch.tensor(values, requires_grad=True)
        scales, correlation = unpack(vector)
        joint = Joint(margins, correlation, outputs, scales, validate_args=False)
        penalty = shrinkage / 2 * (correlation.logdet() + correlation.inverse().trace())
        loss = (penalty - weights @ joint.log_prob(labels, _FIT_POINTS)) / rows
        return loss.item(), torch.autograd.grad(loss, vector)[0].numpy()

    first = np.concatenate([np.zeros(size), (start / start.diagonal()[:, None])[below].asinh()])
    options = {"maxiter": 200, "gtol": 0.02 / rows**0.5, "ftol": 1e-3 / rows}
    bounds = [(-6, 6)] * len(first)
    best = minimize(objective, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    scales, correlation = unpack(torch.tensor(best.x))
    pairs = zip(margins, scales, strict=True)
    return [Normal(m.scale * s) if isinstance(m, Normal) else m for m, s in pairs], correlation


def _margin(kind: str, residuals: Tensor, weights: Tensor, column: int) -> Margin:
    seen = ~residuals.isnan()
    residuals, shares = residuals[seen], weights[seen] / weights[seen].sum()
    if kind == "binary":
        return Binary()
    if kind not in ("normal", "kernel"):
        raise ValueError(f"Unknown margin {kind!r}: use 'normal', 'kernel' or 'binary'.")
    if not residuals.any():
        raise ValueError(f"Outcome {column} has no label that differs from its output.")
    return Kernel(residuals) if kind == "kernel" else Normal((shares @ residuals.square()).sqrt())


def _rough_correlation(
    margins: Sequence[Margin], outputs: Tensor, labels: Tensor, weights: Tensor
) -> Tensor:
    """A start from the expected latent scores; the answer itself for complete normal labels."""
    columns = []
    for margin, output, label in zip(margins, outputs.T, labels.T, strict=True):
        if isinstance(margin, Binary):
            sign = 2 * label - 1
            columns.append(sign * mills(sign * probit(output)))
        else:
            columns.append(margin.score(label - output)[0])
    scores = torch.stack(columns, dim=1).nan_to_num()
    moments = scores.T * weights @ scores
    moments += torch.diag(_FLOOR * moments.diagonal() + 1e-12)
    spread = moments.diagonal().sqrt()
    return moments / spread / spread[:, None]
