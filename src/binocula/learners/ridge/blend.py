"""One head from a ridge regression on each crop, so that a crop counts for what it shows."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from binocula.networks.network import Head

_DOUBT = 0.02  # a ridge on the shares, so that crops that do alike count alike


def shares_of(held_out: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """(crops, targets), from each crop's left-out outputs (crops, rows, targets)."""
    from scipy.optimize import nnls

    columns = []
    for outputs, label in zip(held_out.double().unbind(2), labels.T, strict=True):
        seen = label.isfinite()
        table, share = torch.cat([outputs, label[None]]).T[seen], weights[seen].double()
        table = (table - share @ table / share.sum()) * share.sqrt()[:, None]
        design, centred = table[:, :-1].numpy(), table[:, -1].numpy()
        doubt = np.eye(len(outputs)) * np.sqrt(_DOUBT * np.square(design).sum(0).mean() + 1e-12)
        found = nnls(np.r_[design, doubt], np.r_[centred, np.zeros(len(outputs))])[0] + 1e-9
        columns.append(torch.from_numpy(found / found.sum()).float())
    return torch.stack(columns, dim=1)


@torch.no_grad()
def blended(heads: Sequence[Head], shares: Tensor) -> Head:
    """Takes the heads' features side by side, and gives their outputs in these `shares`."""
    spreads = shares * torch.stack([head.spread for head in heads])
    width = sum(head.linear.in_features for head in heads)
    whole = Head(width, shares.shape[1], standardise=True).eval().requires_grad_(False)
    whole.spread[:] = spreads.sum(0).clamp(min=1e-12)
    whole.offset[:] = (shares * torch.stack([head.offset for head in heads])).sum(0)
    parts = list(zip(heads, spreads / whole.spread, strict=True))
    whole.linear.weight[:] = torch.cat([h.linear.weight * part[:, None] for h, part in parts], 1)
    whole.linear.bias[:] = torch.stack([h.linear.bias * part for h, part in parts]).sum(0)
    for name in ("running_mean", "running_var"):
        whole.norm.get_buffer(name)[:] = torch.cat([head.norm.get_buffer(name) for head in heads])
    return whole
