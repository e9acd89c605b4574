"""A copula's estimates, with standard errors and 95% intervals."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor

from binocula.copula.estimation import Estimation
from binocula.copula.margin import Margin
from binocula.copula.parameters import POSITIVE

_STEP = 1e-4
_Z = 1.959964


class Estimate(NamedTuple):
    estimate: float
    standard_error: float
    low: float
    high: float


class Summary(dict[str, Estimate]):
    """Estimates by name; it prints as a table."""

    def __repr__(self) -> str:
        width = max(map(len, self), default=0)
        lines = [" " * width + "".join(f"{field:>16}" for field in Estimate._fields)]
        for name, row in self.items():
            lines.append(name.ljust(width) + "".join(f"{value:16.4g}" for value in row))
        return "\n".join(lines)


class _Quantity(NamedTuple):
    """A value, and the scale on which its interval is symmetric: "log", "fisher" or "plain"."""

    value: float
    scale: str = "plain"

    def with_error(self, error: float) -> Estimate:
        value = torch.tensor(self.value, dtype=torch.float64)
        reach = value.new_tensor([-_Z, _Z]) * error
        ends = {
            "plain": value + reach,
            "log": value * (reach / value).exp(),
            "fisher": (value.atanh() + reach / (1 - value**2)).tanh(),
        }
        return Estimate(self.value, error, *ends[self.scale].tolist())


def without_errors(margins: Sequence[Margin], correlation: Tensor, names: Sequence[str]) -> Summary:
    found = _quantities(margins, correlation, names)
    return Summary({name: value.with_error(torch.nan) for name, value in found.items()})


def with_errors(
    fit: Estimation, names: Sequence[str], clusters: Iterable[object] | None
) -> Summary:
    """From the likelihood's curvature; with clusters, from the sandwich of their scores."""
    groups = None if clusters is None else _groups(clusters, fit)
    best = fit.vector

    def measure(vector: Tensor) -> list[Tensor]:
        _, gradient, rows = fit.evaluate(vector)
        return [gradient, rows, best.new_tensor([q.value for q in _fitted(fit, names).values()])]

    try:
        slopes = [
            [
                (a - b) / (2 * _STEP)
                for a, b in zip(measure(best + s), measure(best - s), strict=True)
            ]
            for s in _STEP * torch.eye(len(best), dtype=best.dtype)
        ]
    finally:
        fit.evaluate(best)
    curvature, scores, jacobian = (torch.stack(part) for part in zip(*slopes, strict=True))
    influence = torch.linalg.solve((curvature + curvature.T) / 2, jacobian)
    if groups is None:
        variances = (jacobian * influence).sum(0)
    else:
        count = int(groups.max()) + 1
        effects = ((scores * fit.sample.weights).T @ influence)[: fit.rows]
        sums = effects.new_zeros(count, effects.shape[1]).index_add(0, groups, effects)
        variances = sums.square().sum(0) * count / (count - 1)
    errors = zip(_fitted(fit, names).items(), variances.sqrt().tolist(), strict=True)
    return Summary({name: value.with_error(error) for (name, value), error in errors})


def _groups(clusters: Iterable[object], fit: Estimation) -> Tensor:
    members = clusters.tolist() if hasattr(clusters, "tolist") else list(clusters)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(members))}
    blank = any(str(name) in ("nan", "None", "<NA>") for name in numbers)
    if len(members) != fit.rows or len(numbers) < 2 or blank:
        raise ValueError(
            f"Name a cluster for each of the {fit.rows} rows that were fitted, two or more in all."
        )
    return torch.tensor([numbers[name] for name in members])


def _fitted(fit: Estimation, names: Sequence[str]) -> dict[str, _Quantity]:
    found = _quantities(fit.fitted_margins(), fit.correlation, names)
    biases = zip(names, fit.bias.tolist(), fit.units.tolist(), strict=True)
    return found | {f"bias[{name}]": _Quantity(bias) for name, bias, unit in biases if unit}


def _quantities(
    margins: Sequence[Margin], correlation: Tensor, names: Sequence[str]
) -> dict[str, _Quantity]:
    found = {
        f"correlation[{names[i]}, {names[j]}]": _Quantity(correlation[i, j].item(), "fisher")
        for i, j in combinations(range(len(names)), 2)
    }
    for name, margin in zip(names, margins, strict=True):
        for field, constraint in margin.constraints.items():
            values, scale = getattr(margin, field), "log" if constraint == POSITIVE else "plain"
            for k, value in enumerate(values.flatten().tolist()):
                key = f"{field}[{name}, {k}]" if values.ndim else f"{field}[{name}]"
                found[key] = _Quantity(value, scale)
    return found
