"""The contract that every margin keeps, users' own included; and what is particular to each."""

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats

from binocula.copula import Binary, Continuous, Copula, Discrete, Kernel, Normal, Ordinal, StudentT

NAN = float("nan")


class LogNormal(Continuous):
    def score(self, value, output, scale):
        return (value.log() - output) / scale, -(value * scale).log()

    def value(self, score, output, scale):
        return (output + scale * score).exp()


class TwoTrials(Discrete):
    def cumulative_logits(self, output, scale):
        chance = output.sigmoid()
        return torch.stack([(1 - chance) ** 2, 1 - chance**2], -1).logit()


def double(values):
    return torch.tensor(np.array(values, dtype=float))


MARGINS = [
    Normal(0.7),
    StudentT(6, 0.5),
    Kernel(np.random.default_rng(0).gamma(3, size=100) / 2),
    LogNormal(),
    Binary(),
    Ordinal([-1, 0.2, 0.5, 2]),
    TwoTrials(),
]
every_margin = pytest.mark.parametrize("margin", MARGINS, ids=lambda m: type(m).__name__)


@every_margin
def test_every_summary_follows_from_the_density(margin):
    joint = Copula([margin, Normal()], [[1, 0.6], [0.6, 1]])(double([0.3, 0]), double([0.6, 1]))
    for known in (joint, joint.given([NAN, 0.8])):
        if isinstance(margin, Discrete):
            grid = np.arange(len(known.probabilities(0)))
            mass = known.log_prob(np.c_[grid, grid * NAN]).exp().numpy()
            np.testing.assert_allclose(known.probabilities(0), mass, atol=1e-12)
            below = mass.cumsum()
        else:
            grid = np.sinh(np.linspace(1e-4 if isinstance(margin, LogNormal) else -7, 7, 3001))
            density = known.log_prob(np.c_[grid, grid * NAN]).exp().numpy()
            mass = density * np.gradient(grid)
            below = integrate.cumulative_simpson(density, x=grid, initial=0)
        assert below[-1] == pytest.approx(1, abs=1e-6)
        assert known.mean[0].item() == pytest.approx(mass @ grid, abs=3e-3)
        assert known.variance[0].item() == pytest.approx(np.cov(grid, aweights=mass, ddof=0), 0.02)
        for probability in (0.05, 0.5, 0.95):
            at = np.searchsorted(below, probability)
            assert known.quantile(probability)[0].item() == pytest.approx(grid[at], abs=0.03)
            assert known.marginal_cdf([grid[at], 0])[0].item() == pytest.approx(below[at], abs=1e-5)
        assert known.marginal_cdf([-1e6, 0])[0].item() == pytest.approx(0, abs=1e-9)
        assert known.sample((5000,))[:, 0].mean().item() == pytest.approx(mass @ grid, abs=0.1)


@every_margin
def test_gradients_reach_outputs_and_parameters_past_missing_labels(margin):
    copula = Copula([margin, Ordinal([0, 1])], [[1, -0.5], [-0.5, 1]], learn=True).half()
    outputs = double([[0.3, 1], [-12, 30], [12, -30], [NAN, 0]]).requires_grad_()
    labels = double([[1, 1], [1, 1], [1, NAN], [NAN, 2]])
    copula(outputs).log_prob(labels).sum().backward()
    assert outputs.grad.isfinite().all()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in copula.parameters())
    first = outputs[:1].detach().requires_grad_()
    assert torch.autograd.gradcheck(lambda g: copula(g).log_prob(labels[:1]), first)


@pytest.mark.parametrize("df", [0.7, 1, 3, 30, 2000])
def test_student_matches_scipy_far_into_the_tails(df):
    margin, errors = StudentT(df, 2), np.array([-1e4 if df < 99 else -60, -30, -2, -1e-3, 0, 0.7])
    score, log_slope = margin.error_score(double(errors))
    reference = stats.t(df, scale=2)
    np.testing.assert_allclose(special.log_ndtr(score.numpy()), reference.logcdf(errors), atol=1e-7)
    log_density = log_slope.numpy() + stats.norm.logpdf(score)
    np.testing.assert_allclose(log_density, reference.logpdf(errors), atol=1e-8)
    np.testing.assert_allclose(margin.error(score), errors, rtol=1e-5, atol=1e-9)


def test_ordinal_is_the_cumulative_logit_model():
    cuts = np.array([-1, 0.2, 3])
    found = Copula([Ordinal(cuts)])([0.4], [2.0]).probabilities(0)
    np.testing.assert_allclose(found, np.diff([0, *special.expit((cuts - 0.4) / 2), 1]))


@pytest.mark.parametrize("outlier", [0, 1e5])
def test_kernel_is_close_to_the_truth_on_new_heavy_tailed_errors(outlier):
    rng = np.random.default_rng(1)
    seen, new = np.r_[rng.standard_t(3, 300), outlier], rng.standard_t(3, (20_000, 1))
    found = Copula([Kernel(seen)])(0 * new).log_prob(new).mean()
    assert found > stats.t(3).logpdf(new).mean() - 0.06
