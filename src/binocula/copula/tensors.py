"""Getting numbers into float64 tensors on the right device."""

from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

Table = Tensor | ArrayLike


def as_tensor(values: Table) -> Tensor:
    """A tensor as it is; a list, array or DataFrame as a float64 copy."""
    if isinstance(values, Tensor):
        return values
    if hasattr(values, "to_numpy"):
        values = values.to_numpy(dtype=float, na_value=np.nan)
    return torch.from_numpy(np.array(values, dtype=float, order="C"))


def double_device(device: torch.device) -> torch.device:
    """Where float64 arithmetic for tensors on `device` runs: Apple's GPUs have none."""
    return torch.device("cpu") if device.type == "mps" else device


def as_double(values: Table, name: str, outcomes: int, device: torch.device) -> Tensor:
    """Rows of `outcomes` numbers, ready for arithmetic with tensors from `device`."""
    tensor = as_tensor(values)
    if tensor.shape[-1:] != (outcomes,):
        raise ValueError(
            f"The {name} have shape {tuple(tensor.shape)}, but their last dimension must hold "
            f"the copula's {outcomes} outcomes."
        )
    return tensor.to(double_device(device), non_blocking=device.type == "cuda").double()


@cache
@torch.inference_mode(False)
def indices(values: tuple[int, ...], device: torch.device) -> Tensor:
    """Indexing with a list would make the host wait for the device."""
    return torch.tensor(values, dtype=torch.long).to(device, non_blocking=device.type == "cuda")
