"""Weighted rows in `Copula.fit`."""

import pytest
import torch

from binocula.copula import Copula


def test_a_weight_is_the_same_as_repeating_the_row():
    noise = torch.randn(80, 3, generator=torch.Generator().manual_seed(0)).double()
    labels, kinds = noise + noise[:, :1], ["normal", "normal", "binary"]
    labels[:, 2], labels[::5, 1] = 1.0 * (labels[:, 2] > 0), torch.nan
    counts = 1 + 3 * (noise[:, 1] > 1)
    rows = labels.repeat_interleave(counts, dim=0)
    weighted = Copula.fit(torch.zeros_like(labels), labels, kinds, weights=counts)
    repeated = Copula.fit(torch.zeros_like(rows), rows, kinds)
    torch.testing.assert_close(weighted.state_dict(), repeated.state_dict(), atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match="Weights must be positive"):
        Copula.fit(torch.zeros_like(labels), labels, kinds, weights=counts - 1)
