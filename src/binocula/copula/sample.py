"""The rows that a copula is fitted to."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from binocula.copula.tensors import Table, as_double, as_tensor


@dataclass(frozen=True)
class Sample:
    """Float64 on the CPU: (n, p) tensors, and a weight for each row."""

    outputs: Tensor
    labels: Tensor
    scales: Tensor
    censored: Tensor
    weights: Tensor

    @classmethod
    def checked(
        cls,
        outputs: Table,
        labels: Table,
        scales: Table | None,
        censored: Table | None,
        weights: Table | None,
    ) -> Self:
        means, values = _own(outputs), _own(labels)
        if means.ndim != 2 or means.shape != values.shape or not len(values):
            raise ValueError("Outputs and labels must have the same shape, (rows, outcomes).")
        counts = values.new_ones(len(values)) if weights is None else _own(weights)
        if counts.shape != values.shape[:1] or not (counts.isfinite() & (counts > 0)).all():
            raise ValueError("Weights must be positive, one for each row.")
        if values.isinf().any():
            raise ValueError("Labels must be finite, or NaN where they are missing.")
        seen = ~values.isnan()
        if not means[seen].isfinite().all():
            raise ValueError("Outputs must be finite.")

        def beside_labels(table: Table | None, name: str, default: float) -> Tensor:
            if table is None:
                return torch.full_like(values, default)
            found = as_double(_own(table), name, values.shape[1], values.device)
            if found.shape not in (values.shape, values.shape[1:]):
                raise ValueError(f"The {name} must have the same shape as the labels.")
            return found.where(seen, default)

        factors = beside_labels(scales, "scales", 1)
        if not (factors.isfinite() & (factors > 0)).all():
            raise ValueError("Scales must be positive and finite.")
        sides = beside_labels(censored, "censored marks", 0)
        return cls(means.where(seen, 0), values, factors, sides, counts)

    def column(self, j: int) -> "Sample":
        """One outcome's labelled rows, as vectors."""
        seen = ~self.labels[:, j].isnan()
        tables = self.outputs, self.labels, self.scales, self.censored
        outputs, labels, scales, censored = (table[seen, j] for table in tables)
        return Sample(outputs, labels, scales, censored, self.weights[seen])

    def with_label(self, j: int, label: float, weight: float) -> "Sample":
        """Adds a row with only this label, at the output of the row whose label is nearest."""
        row = [int((self.labels[:, j] - label).abs().nan_to_num(torch.inf).argmin())]
        labels = torch.full_like(self.labels[:1], torch.nan)
        labels[0, j] = label
        return Sample(
            torch.cat([self.outputs, self.outputs[row]]),
            torch.cat([self.labels, labels]),
            torch.cat([self.scales, self.scales[row]]),
            torch.cat([self.censored, self.censored[row]]),
            torch.cat([self.weights, self.weights.new_tensor([weight])]),
        )


def _own(table: Table) -> Tensor:
    return as_tensor(table).detach().cpu().double().clone()
