import numpy as np
import pytest
import torch
from scipy import optimize, special, stats

from binocula.copula.normal import probit, quantile_of_log
from binocula.copula.orthant import log_bivariate, log_orthant


def double(*values):
    return [torch.tensor(v, dtype=torch.float64) for v in values]


def dense_bivariate(h, k, rho):
    """Simpson's rule in log space, on a fine grid around the integrand's peak."""

    def log_f(x):
        log_density = -(x**2 + np.log(2 * np.pi)) / 2
        return log_density + special.log_ndtr((k - rho * x) / np.sqrt(1 - rho**2))

    search = {"bounds": (h - 80, h), "method": "bounded", "options": {"xatol": 1e-10}}
    peak = optimize.minimize_scalar(lambda x: -log_f(x), **search).x

    def drop(x):
        return log_f(x) - log_f(peak) + 40

    high = h if drop(h) > 0 else optimize.brentq(drop, peak, h)
    x, step = np.linspace(optimize.brentq(drop, peak - 20, peak), high, 20_001, retstep=True)
    weights = np.r_[1, np.tile([4, 2], 10_000)[:-1], 1] * step / 3
    return special.logsumexp(log_f(x), b=weights)


def test_bivariate_holds_in_the_tail_where_the_usual_formula_fails():
    assert log_bivariate(*double(-3, -3, -0.8)).exp() == pytest.approx(3.264e-23, rel=1e-3, abs=0)


def test_bivariate_probability_is_within_a_millionth_of_quadrature():
    rng = np.random.default_rng(0)
    h, k = rng.normal(0, 1, (2, 300)) * rng.choice([0.3, 2, 8], (2, 300))
    rho = np.r_[0, 0.999, -0.999, np.tanh(rng.normal(0, 1.2, 297))]
    expected = [dense_bivariate(*case) for case in zip(h, k, rho)]
    np.testing.assert_allclose(log_bivariate(*double(h, k, rho)), expected, atol=1e-6, rtol=1e-9)


@pytest.mark.parametrize("case", [(0, 0, 0), (1, 1, 0.5), (-3, 2, -0.9), (-6, -7, 0.95)])
def test_bivariate_gradient_matches_differences(case):
    assert torch.autograd.gradcheck(log_bivariate, [t.requires_grad_() for t in double(*case)])


@pytest.mark.parametrize("size", range(3, 9))
def test_many_dimensions_agree_with_quadrature_over_two_factors(size):
    rng = np.random.default_rng(size)
    grid = np.linspace(-12, 12, 241)
    factors = np.stack(np.meshgrid(grid, grid), -1).reshape(-1, 2)
    log_weights = stats.norm.logpdf(factors).sum(1) + 2 * np.log(0.1)
    for _ in range(12):
        angle, length = rng.uniform(0, 2 * np.pi, size), rng.uniform(0.3, 0.95, size)
        loadings = length[:, None] * np.c_[np.cos(angle), np.sin(angle)]
        upper = rng.normal(-0.3, 1.5, size)
        inner = special.log_ndtr((upper - factors @ loadings.T) / np.sqrt(1 - length**2))
        factor = np.linalg.cholesky(loadings @ loadings.T + np.diag(1 - length**2))
        found = log_orthant(*double(upper[None], factor[None], [size]))
        assert found.item() == pytest.approx(
            special.logsumexp(inner.sum(1) + log_weights), abs=1e-2
        )


def test_quantiles_hold_where_the_probability_underflows():
    log_p = np.array([-1e-3, -5, -599, -601, -1e4, -1e6])
    np.testing.assert_allclose(quantile_of_log(*double(log_p)), special.ndtri_exp(log_p), rtol=1e-7)
    edge = special.ndtri_exp(special.log_expit(-40))
    np.testing.assert_allclose(probit(*double([-40, 0, 40])), [edge, 0, -edge], atol=1e-12)
