"""The module that turns a network's outputs into a joint distribution."""

from collections.abc import Sequence
from typing import Self, cast

import torch
from torch import Tensor, nn

from binocula.copula.estimation import estimate
from binocula.copula.joint import Joint
from binocula.copula.margins import Binary, DoubleModule, Margin, Normal
from binocula.limits import MAX_OUTCOMES


class Copula(DoubleModule):
    """A Gaussian copula over normal, kernel and binary outcomes.

    Outcome j has a latent standard normal z_j, and z ~ N(0, correlation).

    Arguments:
        margins: a `Normal`, `Kernel` or `Binary` for each outcome.
        correlation: positive definite, with a unit diagonal. Independence by default.
    """

    correlation: Tensor

    def __init__(
        self,
        margins: Sequence[Margin],
        correlation: Tensor | Sequence[Sequence[float]] | None = None,
    ) -> None:
        super().__init__()
        size = len(margins)
        if not 1 <= size <= MAX_OUTCOMES:
            raise ValueError(f"A copula takes 1 to {MAX_OUTCOMES} outcomes, not {size}.")
        if not all(isinstance(margin, Margin) for margin in margins):
            raise ValueError("Each margin must be a Normal(...), Kernel(...) or Binary().")
        matrix = torch.eye(size) if correlation is None else correlation
        matrix = torch.as_tensor(matrix, dtype=torch.float64, device="cpu").detach()
        if matrix.shape != (size, size):
            raise ValueError(f"The correlation must be {size} by {size}: one row a margin.")
        tidy = ((matrix + matrix.T) / 2).fill_diagonal_(1)
        if not torch.allclose(matrix, tidy, atol=1e-5):
            raise ValueError("The correlation must be symmetric, with ones on its diagonal.")
        if torch.linalg.cholesky_ex(tidy).info:
            raise ValueError("The correlation must be positive definite.")
        self.margins = nn.ModuleList(margins)
        self.register_buffer("correlation", tidy)

    def forward(
        self, outputs: Tensor, scales: Tensor | None = None, validate_args: bool | None = None
    ) -> Joint:
        """The joint distribution of the outcomes.

        Arguments:
            outputs: (..., p); means of continuous outcomes and logits of binary ones.
            scales: positive factors on the continuous errors, where some rows are harder.
            validate_args: False skips the check of the labels, which waits for the device.
        """
        margins = cast(list[Margin], list(self.margins))
        return Joint(margins, self.correlation, outputs, scales, validate_args)

    @classmethod
    def fit(
        cls,
        outputs: Tensor,
        labels: Tensor,
        margins: Sequence[str],
        shrinkage: float = 0.05,
        weights: Tensor | None = None,
    ) -> Self:
        """Estimates the scales and the correlation by maximum likelihood, the outputs held fixed.

        Arguments:
            outputs: (n, p) means and logits, best of patients that the network did not train on.
            labels: (n, p), NaN where missing.
            margins: "normal", "kernel" or "binary" for each outcome.
            shrinkage: the weight, in rows, of a prior of independence. It keeps the correlation
                positive definite where the labels alone would not.
            weights: (n,) how much each row counts in the likelihood; 1 by default.
        """
        outputs, labels = torch.as_tensor(outputs), torch.as_tensor(labels)
        if outputs.ndim != 2 or outputs.shape != labels.shape or not len(labels):
            raise ValueError("Outputs and labels must have the same shape, (rows, outcomes).")
        weights = torch.ones(len(labels)) if weights is None else torch.as_tensor(weights)
        if weights.shape != labels.shape[:1] or not (weights.isfinite() & (weights > 0)).all():
            raise ValueError("Weights must be positive, one for each row.")
        with torch.inference_mode(False), torch.enable_grad():
            means, values, counts = (
                t.detach().cpu().double().clone() for t in (outputs, labels, weights)
            )
            means = means.where(~values.isnan(), 0)
            if not means.isfinite().all():
                raise ValueError("Outputs must be finite.")
            plain = cls([Binary() if kind == "binary" else Normal() for kind in margins])
            plain(means, validate_args=True).given(values)  # refuses bad shapes and labels
            return cls(*estimate(means, values, margins, shrinkage, counts)).to(outputs.device)
