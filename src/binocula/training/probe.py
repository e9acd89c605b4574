"""A closed-form head on frozen features, with exact leave-one-patient-out predictions.

Under the copula, the errors of one exam's views are correlated, and the head of greatest
penalised likelihood is generalised least squares.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.model.batches import by_slot
from binocula.model.fusion import MIN_PAIRS
from binocula.model.regression import regress
from binocula.networks.network import Head
from binocula.outcomes import Layout

_PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)  # for features of total variance 1
_INTERCEPT = 3.0  # a constant feature, large enough to go unpenalised
_SHARPNESS = 0.1
_WEIGHT_FLOOR = 0.15


@dataclass(frozen=True)
class _Solution:
    weights: Tensor
    held_out: Tensor
    loss: float


class Probe:
    """Fits heads to `features` (exams, views, width), made of blocks of `widths`."""

    def __init__(
        self,
        features: Tensor,
        mask: Tensor,
        labels: Tensor,
        patients: NDArray[np.int64],
        widths: Sequence[int],
        layout: Layout,
    ) -> None:
        self.mask, self.layout = mask, layout
        self.exam = mask.T.nonzero()[:, 1]
        self.patient = torch.from_numpy(patients)[self.exam]
        self.labels = labels[:, layout.columns].transpose(0, 1)[mask.T]
        rows = features.transpose(0, 1)[mask.T]
        self.variance, self.mean = torch.var_mean(rows, 0)
        self.variance += 1e-4 * torch.cat(
            [v.mean().expand(len(v)) for v in self.variance.split(widths)]
        )
        rows = rows.sub_(self.mean).div_((self.variance + 1e-5).sqrt())
        self.gain = self._gain(rows, widths)
        self.rows = torch.cat([rows.mul_(self.gain), rows.new_full((len(rows), 1), _INTERCEPT)], 1)
        # With fewer images than features, the same problem is solved in the span of the images.
        self.dual = len(rows) < rows.shape[1]
        self.design = self.rows
        if self.dual:
            gram = (self.rows @ self.rows.T).double() + 1e-3 * torch.eye(len(rows))
            self.design = torch.linalg.cholesky(gram).float()
        self._solved: dict[tuple[int, float], _Solution] = {}

    def fit(self, correlated: bool) -> tuple[Head, Tensor]:
        """The head, and its leave-one-patient-out outputs (exams, views, targets).

        If `correlated`, each target also tries its errors' correlation between views, and keeps
        it where the left-out error falls.
        """
        targets = range(len(self.layout.targets))
        best = self._solve([0.0 for _ in targets])
        if correlated:
            other = self._solve([self._correlation(t, best[t].held_out) for t in targets])
            best = [min(pair, key=lambda s: s.loss) for pair in zip(best, other, strict=True)]
        weights = torch.stack([solution.weights for solution in best], dim=1)
        held_out = torch.stack([solution.held_out for solution in best], dim=1)
        if self.dual:
            weights = self.rows.T @ torch.linalg.solve_triangular(
                self.design.T, weights, upper=True
            )
        head = Head(len(self.mean), len(targets), standardise=True).eval().requires_grad_(False)
        head.norm.get_buffer("running_mean").copy_(self.mean)
        head.norm.get_buffer("running_var").copy_(self.variance)
        head.linear.weight.copy_((weights[:-1] * self.gain[:, None]).T)
        head.linear.bias.copy_(weights[-1] * _INTERCEPT)
        head.spread[:], head.offset[:] = torch.tensor(
            [self._link(t, held_out[:, t]) for t in targets]
        ).T
        return head, by_slot(head.offset + head.spread * held_out, self.mask)

    def _gain(self, rows: Tensor, widths: Sequence[int]) -> Tensor:
        """Each block counts equally. A feature counts more if a patient's two eyes agree on it,
        since lids, light and focus differ from one photograph to the next and anatomy does not."""
        weights = torch.cat([torch.full((width,), 1 / width) for width in widths])
        paired = self.mask.all(1)
        if self.layout.eyes and paired.sum() >= 2 * MIN_PAIRS:
            right, left = rows[paired[self.exam]].chunk(2)
            weights *= ((right * left).mean(0).clamp(min=0) + _WEIGHT_FLOOR).square()
        return (weights / weights.sum()).sqrt()

    def _standard(self, target: int) -> tuple[Tensor, float, float]:
        labels = self.labels[:, target]
        spread, mean = torch.std_mean(labels[labels.isfinite()], correction=0)
        return ((labels - mean) / (spread or 1)).float(), float(spread), float(mean)

    def _link(self, target: int, held_out: Tensor) -> tuple[float, float]:
        """The slope and offset from standardised predictions to means, or to logits."""
        if not self.layout.targets[target].binary:
            return self._standard(target)[1:]
        inputs = np.c_[held_out.double().numpy(), np.ones(len(held_out))]
        labels, penalties = self.labels[:, target].numpy(), np.array([0.3, 0.01])
        slope, offset = regress(inputs, labels, self.patient.numpy(), penalties, True).weights
        return max(float(slope), 0.1), float(offset)

    def _correlation(self, target: int, held_out: Tensor) -> float:
        """The errors' correlation between views, to 0.2 so that targets can share their work."""
        errors = self._standard(target)[0] - held_out
        products = (errors * self._fellow_mean(errors, torch.nan)).nanmean().nan_to_num()
        return float((products / (errors.square().nanmean() + 1e-12) * 5).round().clamp(0, 3)) / 5

    def _fellow_mean(self, values: Tensor, alone: Tensor | float) -> Tensor:
        others = self.mask.sum(1)[self.exam] - 1
        totals = values.new_zeros(len(self.mask), *values.shape[1:]).index_add_(
            0, self.exam, values
        )
        others = others.view(-1, *[1] * (values.ndim - 1))
        return torch.where(others > 0, (totals[self.exam] - values) / others.clamp(min=1), alone)

    def _solve(self, correlations: Sequence[float]) -> list[_Solution]:
        """Targets with the same gaps and correlation share one decomposition."""
        groups: dict[tuple[bytes, float], list[int]] = {}
        for t, rho in enumerate(correlations):
            if (t, rho) not in self._solved:
                groups.setdefault((self.labels[:, t].isfinite().numpy().tobytes(), rho), []).append(
                    t
                )
        for (_, rho), targets in groups.items():
            labels = torch.stack([self._standard(t)[0] for t in targets], dim=1)
            weights, held_out = _ridge_path(self.design, labels, self.exam, self.patient, rho)
            for k, t in enumerate(targets):
                losses = self._losses(held_out[..., k], labels[:, k])
                # Penalties that the data cannot tell apart are averaged, which steadies the head.
                shares = (-_SHARPNESS * len(labels) * (losses + 1e-12).log()).softmax(0).float()
                blend = shares @ weights[..., k], shares @ held_out[..., k]
                solution = _Solution(*blend, float(losses.min()))
                self._solved[t, rho] = solution
        return [self._solved[key] for key in enumerate(correlations)]

    def _losses(self, held_out: Tensor, labels: Tensor) -> Tensor:
        """Each penalty's error once the prediction is rescaled and joined by the other views'."""
        seen = labels.isfinite()
        own = held_out.T.double()
        inputs = torch.stack([own, self._fellow_mean(own, own)], dim=2)[seen].transpose(0, 1)
        y = labels[seen].double()[:, None]
        slopes = torch.linalg.solve(inputs.mT @ inputs + torch.eye(2), inputs.mT @ y).clamp(min=0)
        losses: Tensor = (inputs @ slopes - y).square().mean((1, 2))
        return losses


def _ridge_path(
    design: Tensor, labels: Tensor, exam: Tensor, patient: Tensor, rho: float
) -> tuple[Tensor, Tensor]:
    """For each penalty: weights (width, targets), and each row's prediction without its patient."""
    seen = labels[:, :1].isfinite().float()
    count = seen.new_zeros(int(exam.max()) + 1, 1).index_add_(0, exam, seen)[exam].clamp(min=1)
    share = (1 - ((1 - rho) / (1 - rho + count * rho)).sqrt()) / count

    def whiten(values: Tensor) -> Tensor:
        values = values * seen
        if not rho:
            return values
        totals = values.new_zeros(int(exam.max()) + 1, values.shape[1]).index_add_(0, exam, values)
        return values.sub_(totals[exam].mul_(share * seen)).div_((1 - rho) ** 0.5)

    white, y = whiten(design), whiten(labels.nan_to_num())
    energies, axes = torch.linalg.eigh(white.T @ white)
    plain = design @ axes
    white = whiten(plain)
    gains = 1 / (energies.clamp(min=0) + torch.tensor(_PENALTIES)[:, None])
    weights = gains[..., None] * (white.T @ y)
    held_out, residuals = plain @ weights, y - white @ weights
    order = patient.argsort(stable=True)
    sizes = patient[order].unique_consecutive(return_counts=True)[1]
    starts = sizes.cumsum(0) - sizes
    for size in sizes.unique().tolist():
        members = order[starts[sizes == size, None] + torch.arange(size)]
        for rows in members.split(max(1, 2**22 // (size**2 * len(energies)))):
            leverage, reach = (_blocks(z[rows], white[rows], gains) for z in (white, plain))
            left_out = torch.linalg.solve(torch.eye(size) - leverage, residuals[:, rows])
            held_out[:, rows] -= reach @ left_out
    return axes @ weights, held_out


def _blocks(left: Tensor, right: Tensor, gains: Tensor) -> Tensor:
    """left diag(gain) right' for each patient and penalty: (penalties, patients, rows, rows)."""
    if left.shape[1] > len(gains):
        return torch.stack([(left * gain) @ right.mT for gain in gains])
    return ((left[:, :, None] * right[:, None]) @ gains.T).permute(3, 0, 1, 2)
