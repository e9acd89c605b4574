import numpy as np
import pytest
import torch
from scipy import special, stats

from binocula.copula import Copula


def simulate(kinds, gamma, count, seed=0):
    rng = np.random.default_rng(seed)
    outputs = rng.normal(size=(count, len(kinds)))
    z = rng.multivariate_normal(np.zeros(len(kinds)), gamma, count)
    forms = {
        "normal": outputs + 1.5 * z,
        "kernel": outputs + stats.gamma(4).ppf(stats.norm.cdf(z)) - 4,
        "binary": z > -stats.norm.ppf(special.expit(outputs)),
    }
    labels = np.stack([forms[kind][:, j] for j, kind in enumerate(kinds)], axis=1)
    return torch.tensor(outputs).float(), torch.tensor(labels).float()


@pytest.mark.parametrize("rho", [-0.6, 0, 0.7])
@pytest.mark.parametrize(
    "kinds", [("normal", "normal"), ("normal", "binary"), ("binary", "binary")]
)
def test_fit_recovers_the_correlation(kinds, rho):
    copula = Copula.fit(*simulate(kinds, [[1, rho], [rho, 1]], 20_000), margins=kinds)
    assert copula.correlation[0, 1].item() == pytest.approx(rho, abs=0.04)


def test_fit_with_gaps_and_every_kind_of_margin():
    kinds, gamma = ["normal", "kernel", "binary", "binary", "binary"], 0.5 + 0.5 * np.eye(5)
    outputs, labels = simulate(kinds, gamma, 3000)
    labels[torch.rand(labels.shape) < 0.2] = torch.nan
    with torch.inference_mode():
        copula = Copula.fit(outputs.clone(), labels, kinds)
    np.testing.assert_allclose(copula.correlation, gamma, atol=0.1)
    assert copula.margins[0].scale.item() == pytest.approx(1.5, abs=0.06)


@pytest.mark.parametrize(("count", "rho"), [(3, 0.5), (200, 0.9999999)])
def test_correlation_stays_positive_definite(count, rho):
    kinds = ["normal"] * 5 + ["binary"] * 2
    outputs, labels = simulate(kinds, rho + (1 - rho) * np.eye(7), count)
    labels[::2, 0] = labels[1::2, 1] = torch.nan
    copula = Copula.fit(outputs, labels, kinds)
    assert torch.linalg.eigvalsh(copula.correlation).min() > 5e-5
    assert copula(outputs).log_prob(labels).isfinite().all()
