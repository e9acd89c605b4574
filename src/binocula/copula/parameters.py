"""Values that are fixed buffers, or parameters that no optimiser can make invalid."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from binocula.copula.tensors import Table, as_tensor, double_device

EIGENVALUE_FLOOR = 1e-4  # of a fitted or learnt correlation


class Constraint(NamedTuple):
    """A map from free numbers to valid values, and its inverse."""

    valid: Callable[[Tensor], Tensor]
    free: Callable[[Tensor], Tensor]


def _increasing(free: Tensor) -> Tensor:
    return torch.cat([free[:1], free[1:].exp()]).cumsum(0)


def _first_and_log_gaps(values: Tensor) -> Tensor:
    return torch.cat([values[:1], values.diff().log()])


def _correlation(free: Tensor) -> Tensor:
    size = round((1 + (1 + 8 * len(free)) ** 0.5) / 2)
    identity = torch.eye(size, dtype=free.dtype, device=free.device)
    rows, columns = torch.tril_indices(size, size, -1, device=free.device)
    factor = identity.flatten().scatter(0, rows * size + columns, free.sinh()).view(size, size)
    factor = factor / factor.norm(dim=1, keepdim=True)
    return torch.lerp(factor @ factor.T, identity, EIGENVALUE_FLOOR)


def _free_correlation(matrix: Tensor) -> Tensor:
    variances, axes = torch.linalg.eigh(matrix)
    factor = torch.linalg.cholesky(axes * (variances - EIGENVALUE_FLOOR).clamp(min=1e-6) @ axes.T)
    rows, columns = torch.tril_indices(len(matrix), len(matrix), -1)
    free: Tensor = (factor / factor.diagonal()[:, None])[rows, columns].asinh()
    return free


POSITIVE = Constraint(torch.exp, torch.log)
INCREASING = Constraint(_increasing, _first_and_log_gaps)
CORRELATION = Constraint(_correlation, _free_correlation)


def constant(value: Table, name: str) -> Tensor:
    """A float64 copy on the CPU. A copy would cut a gradient off, so one is refused."""
    tensor = as_tensor(value)
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            f"The {name} needs a gradient, which would not reach it. Pass its .detach(), and "
            "build the Copula with learn=True to train it."
        )
    return tensor.detach().cpu().double().clone()


class Constrained(nn.Module):
    """A module whose values follow `.to(device)` but stay float64 under `.half()`."""

    def __init__(self) -> None:
        super().__init__()
        self.constraints: dict[str, Constraint] = {}

    def hold(self, name: str, value: Tensor, constraint: Constraint) -> None:
        """Registers a buffer that `learn` can turn into a parameter."""
        self.register_buffer(name, value)
        self.constraints[name] = constraint

    def learn(self) -> Self:
        """Turns each held buffer into a parameter, `free_NAME`; `NAME` still gives the value."""
        for name, constraint in self.constraints.items():
            if (value := self._buffers.pop(name, None)) is not None:
                self.register_parameter(f"free_{name}", nn.Parameter(constraint.free(value)))
        return self

    def __getattr__(self, name: str) -> Any:
        free = self.__dict__.get("_parameters", {}).get(f"free_{name}")
        return super().__getattr__(name) if free is None else self.constraints[name].valid(free)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        def move(value: Tensor) -> Tensor:
            return value.to(double_device(fn(torch.empty(0, device=value.device)).device))

        nn.Module._apply(self, move, recurse)
        return self
