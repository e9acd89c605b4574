"""Labels such as `<-20`, completed for the regressions by draws from beyond their limit."""

import torch
from torch import Tensor

from binocula.copula.normal import log_cdf, quantile_of_log
from binocula.outcomes import Layout

ROUNDS = 5  # of fitting and drawing in turn (stochastic EM)


def completed(
    limits: Tensor, censored: Tensor, drawn: Tensor, means: Tensor, layout: Layout
) -> Tensor:
    """All are (exams, outcomes). `means` were fitted to the labels as last `drawn`."""
    squares = (drawn - means).square()[:, layout.columns].flatten(0, 1).nanmean(0)
    spread = squares.sqrt()[[target for _, target in layout.outcomes]].clamp(min=1e-9)
    uniform = torch.rand(limits.shape, generator=torch.Generator().manual_seed(0)).double()
    beyond = log_cdf(-censored * (limits - means) / spread) + (uniform + 1e-9).log()
    return limits.where(censored == 0, means - censored * spread * quantile_of_log(beyond))
