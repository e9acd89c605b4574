"""A closed-form head on frozen features, with its leave-one-patient-out outputs."""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.calibration.fusion import MIN_PAIRS
from binocula.calibration.regression import regress
from binocula.learners.ridge.path import ROWS_AT_ONCE, Design, ridge_path
from binocula.networks.batches import by_slot
from binocula.networks.network import Head
from binocula.outcomes import Layout

_INTERCEPT = 3.0  # a constant feature, large enough to go unpenalised
_SHARPNESS = 0.1
_WEIGHT_FLOOR = 0.15


def _total(parts: Iterable[Tensor]) -> Tensor:
    """In place: small results kept between large blocks would pin the blocks' memory."""
    return reduce(Tensor.add_, parts)


class RidgeHead:
    """Learns from the slots in `mask`, of `features` (exams, views, blocks of `widths`).

    Each patient counts once, however many exams they have. The head should answer each row of
    `changes`, a difference between two sets of features, with zero.
    """

    def __init__(
        self,
        features: Tensor,
        mask: Tensor,
        labels: Tensor,
        patients: NDArray[np.int64],
        widths: Sequence[int],
        layout: Layout,
        changes: Tensor | None = None,
    ) -> None:
        self.features, self.mask, self.layout = features, mask, layout
        self.view, self.exam = mask.T.nonzero().T
        self.patient = torch.from_numpy(patients)[self.exam]
        self.labels = labels[:, layout.columns][self.exam, self.view]
        self.everything = torch.arange(len(self.exam))
        self.changes = features.new_zeros(0, features.shape[2]) if changes is None else changes
        visits = np.bincount(patients, mask.any(1).numpy())[patients]
        self.exam_weights = torch.from_numpy(1 / visits.clip(min=1)).float()
        self.weights = self.exam_weights[self.exam]
        blocks, count = self.everything.split(ROWS_AT_ONCE), self.weights.sum()
        self.mean = _total(self.weights[r] @ self._rows(r) for r in blocks) / count
        squares = (self.weights[r] @ self._rows(r).sub_(self.mean).square_() for r in blocks)
        self.variance = _total(squares) / count
        self.variance += 1e-4 * torch.cat(
            [v.mean().expand(len(v)) for v in self.variance.split(widths)]
        )
        self.precision = (self.variance + 1e-5).rsqrt()
        self.gain = self._gain(widths)

    def fit(self) -> tuple[Head, Tensor]:
        """The head, and its leave-one-patient-out outputs (exams, views, targets)."""
        count = len(self.exam) + len(self.changes)
        if count > len(self.mean):
            weights, held_out = self._solve(self._design)
        else:  # with fewer images than features, the problem is solved in the span of the images
            rows = self._design(torch.arange(count))
            gram = (rows @ rows.T).double() + 1e-3 * torch.eye(len(rows))
            factor = torch.linalg.cholesky(gram).float()
            weights, held_out = self._solve(factor.__getitem__)
            weights = rows.T @ torch.linalg.solve_triangular(factor.T, weights, upper=True)
        targets = range(len(self.layout.targets))
        head = Head(len(self.mean), len(targets), standardise=True).eval().requires_grad_(False)
        head.norm.get_buffer("running_mean").copy_(self.mean)
        head.norm.get_buffer("running_var").copy_(self.variance)
        head.linear.weight.copy_((weights[:-1] * self.gain[:, None]).T)
        head.linear.bias.copy_(weights[-1] * _INTERCEPT)
        head.spread[:], head.offset[:] = torch.tensor(
            [self._link(t, held_out[:, t]) for t in targets]
        ).T
        return head, by_slot(head.offset + head.spread * held_out, self.mask)

    def _rows(self, rows: Tensor) -> Tensor:
        return self.features[self.exam[rows], self.view[rows]]

    def _design(self, rows: Tensor) -> Tensor:
        """The images' rows come first, and then the changes', which have no intercept."""
        real = rows < len(self.exam)
        design = torch.empty(len(rows), len(self.mean) + 1)
        design[real, :-1] = self._rows(rows[real]).sub_(self.mean)
        design[~real, :-1] = self.changes[rows[~real] - len(self.exam)]
        design[:, :-1] *= self.precision * self.gain
        design[:, -1] = _INTERCEPT * real
        return design

    def _gain(self, widths: Sequence[int]) -> Tensor:
        """Each block counts equally. A feature counts more if a patient's two eyes agree on it,
        since lids, light and focus differ from one photograph to the next and anatomy does not."""
        weights = torch.cat([torch.full((width,), 1 / width) for width in widths])
        paired = self.mask.all(1).nonzero()[:, 0]
        if self.layout.eyes and len(paired) >= 2 * MIN_PAIRS:
            blocks = paired.split(ROWS_AT_ONCE)
            share = self.exam_weights / self.exam_weights[paired].sum()
            products = (
                share[exams] @ self.features[exams].sub_(self.mean).prod(1) for exams in blocks
            )
            agreement = _total(products) * self.precision**2
            weights *= (agreement.clamp(min=0) + _WEIGHT_FLOOR).square()
        return (weights / weights.sum()).sqrt()

    def _standard(self, target: int) -> tuple[Tensor, float, float]:
        labels = self.labels[:, target]
        weights = self.weights * labels.isfinite()
        mean = (weights * labels).nansum() / weights.sum()
        spread = ((weights * (labels - mean).square()).nansum() / weights.sum()).sqrt()
        return ((labels - mean) / (spread or 1)).float(), float(spread), float(mean)

    def _link(self, target: int, held_out: Tensor) -> tuple[float, float]:
        """The slope and offset from standardised predictions to means, or to logits."""
        if not self.layout.targets[target].binary:
            return self._standard(target)[1:]
        inputs = np.c_[held_out.double().numpy(), np.ones(len(held_out))]
        labels, penalties = self.labels[:, target].numpy(), np.array([0.3, 0.01])
        slope, offset = regress(inputs, labels, self.patient.numpy(), penalties, True).weights
        return max(float(slope), 0.1), float(offset)

    def _solve(self, design: Design) -> tuple[Tensor, Tensor]:
        """Weights and left-out predictions. Targets with the same gaps share their work."""
        groups: dict[bytes, list[int]] = {}
        for t, labels in enumerate(self.labels.T):
            groups.setdefault(labels.isfinite().numpy().tobytes(), []).append(t)
        blends = {}
        for targets in groups.values():
            labels = torch.stack([self._standard(t)[0] for t in targets], dim=1)
            counts, still = self.weights * labels[:, 0].isfinite(), len(self.changes)
            weights, held_out = ridge_path(
                design,
                torch.cat([labels.nan_to_num(), labels.new_zeros(still, len(targets))]),
                torch.cat([counts, (counts.sum() / max(still, 1)).expand(still)]),
                self.patient,
            )
            for k, t in enumerate(targets):
                losses = self._losses(held_out[..., k], labels[:, k])
                # Penalties that the data cannot tell apart are averaged, which steadies the head.
                shares = (-_SHARPNESS * counts.sum() * (losses + 1e-12).log()).softmax(0).float()
                blends[t] = shares @ weights[..., k], shares @ held_out[..., k]
        columns, outputs = zip(*(blends[t] for t in sorted(blends)), strict=True)
        return torch.stack(columns, dim=1), torch.stack(outputs, dim=1)

    def _losses(self, held_out: Tensor, labels: Tensor) -> Tensor:
        """Each penalty's error once the prediction is rescaled and joined by the other views'."""
        seen, own = labels.isfinite(), held_out.T.double()
        others = self.mask.sum(1, keepdim=True)[self.exam] - 1
        totals = own.new_zeros(len(self.mask), own.shape[1]).index_add_(0, self.exam, own)
        fellows = torch.where(others > 0, (totals[self.exam] - own) / others.clamp(min=1), own)
        inputs = torch.stack([own, fellows], dim=2)[seen].transpose(0, 1)
        root = self.weights[seen, None].double().sqrt()
        inputs, y = inputs * root, labels[seen].double()[:, None] * root
        slopes = torch.linalg.solve(inputs.mT @ inputs + torch.eye(2), inputs.mT @ y).clamp(min=0)
        losses: Tensor = (inputs @ slopes - y).square().mean((1, 2))
        return losses
