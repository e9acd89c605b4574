"""The losses that methods differ in. Each takes outputs and labels, (exams, outcomes)."""

from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional

from binocula.calibration.fitting import fit_copula
from binocula.copula import Copula
from binocula.copula.normal import probit
from binocula.outcomes import Layout

_TRAINING_POINTS = 64  # a batch's sampling noise far exceeds the error of this many


class Empirical(nn.Module):
    """Squared error, in units of `scales`, plus cross-entropy."""

    binary: Tensor
    scales: Tensor

    def __init__(self, layout: Layout, scales: Tensor | None = None) -> None:
        super().__init__()
        binary = torch.tensor([target.binary for target in layout.outcome_targets])
        self.register_buffer("binary", binary)
        self.register_buffer("scales", torch.ones(len(binary)) if scales is None else scales)

    def terms(self, outputs: Tensor, labels: Tensor) -> Tensor:
        known = labels.nan_to_num()
        entropy = functional.binary_cross_entropy_with_logits(outputs, known, reduction="none")
        return (
            entropy.where(self.binary, ((outputs - known) / self.scales).square()) * ~labels.isnan()
        )

    def forward(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self.terms(outputs, labels).sum(1).mean()


class Uncertainty(Empirical):
    """Kendall et al. (2018): each term is weighted by a learnt variance."""

    def __init__(self, layout: Layout, outputs: Tensor, labels: Tensor) -> None:
        super().__init__(layout)
        start = self.terms(outputs, labels).sum(0) / labels.isfinite().sum(0).clamp(min=1)
        self.log_variance = nn.Parameter(start.clamp(min=1e-6).log().masked_fill(self.binary, 0))

    def forward(self, outputs: Tensor, labels: Tensor) -> Tensor:
        weights = (-self.log_variance).exp() * torch.where(self.binary, 1.0, 0.5)
        terms = self.terms(outputs, labels) * weights + ~labels.isnan() * self.log_variance / 2
        return terms.sum(1).mean()


class CopulaLoss(nn.Module):
    """Minus the log-likelihood under a fixed copula."""

    def __init__(self, copula: Copula) -> None:
        super().__init__()
        self.copula = copula

    def forward(self, outputs: Tensor, labels: Tensor) -> Tensor:
        joint = self.copula(outputs, validate_args=False)
        loss: Tensor = -joint.log_prob(labels, _TRAINING_POINTS).mean()
        return loss


def make_objective(
    loss: str, layout: Layout, outputs: Tensor, labels: Tensor, scales: Tensor | None
) -> nn.Module:
    """Estimates what `loss` needs from the warm-up's outputs."""
    if loss == "empirical":
        return Empirical(layout, scales)
    if loss == "uncertainty":
        return Uncertainty(layout, outputs, labels)
    copula = fit_copula(outputs, labels, layout, "kernel" if loss == "copula-kernel" else "normal")
    if loss == "copula-published":
        copula = _with_published_correlation(copula, layout, outputs, labels)
    return CopulaLoss(copula)


def loss_correlation(objective: nn.Module) -> list[list[float]] | None:
    return objective.copula.correlation.tolist() if isinstance(objective, CopulaLoss) else None


def _with_published_correlation(
    copula: Copula, layout: Layout, outputs: Tensor, labels: Tensor
) -> Copula:
    """CeCNN's -corr(y1, probit(p)) for continuous and binary pairs. It does not estimate rho."""
    correlation, targets = copula.correlation.clone(), layout.outcome_targets
    for i, j in product(range(len(targets)), repeat=2):
        seen = labels[:, i].isfinite() & labels[:, j].isfinite()
        if not targets[i].binary and targets[j].binary and seen.sum() > 2:
            pair = torch.stack([labels[seen, i].double(), probit(outputs[seen, j].double())])
            correlation[i, j] = correlation[j, i] = -pair.corrcoef()[0, 1].nan_to_num()
    # With more than two outcomes the formula need not give a valid correlation.
    lift = max(0.0, 0.01 - float(torch.linalg.eigvalsh(correlation)[0]))
    correlation = (correlation + lift * torch.eye(len(targets))) / (1 + lift)
    return Copula(list(copula.margins), correlation)  # type: ignore[arg-type]
