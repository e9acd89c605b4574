import itertools
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats

from binocula.copula import Binary, Copula, Kernel, Normal

NAN = float("nan")
SKEWED = np.random.default_rng(0).gamma(3, size=300)


def double(values):
    return torch.tensor(np.array(values, dtype=float))


def correlation(size, seed=0):
    return np.corrcoef(np.random.default_rng(seed).normal(size=(size, size + 4)))


def mixed(binaries=2):
    margins = [Binary(), Normal(0.8), Kernel(SKEWED)] + [Binary()] * (binaries - 1)
    return Copula(margins, correlation(len(margins)))


@pytest.mark.parametrize("flags", list(itertools.product([0, 1], repeat=2)))
def test_log_prob_matches_integrating_the_latent_density(flags):
    gamma, outputs, y = correlation(3, seed=3), np.array([-1.2, 0.4, 2.0]), 1.5
    cuts = -stats.norm.ppf(special.expit(outputs[[0, 2]]))
    a, b = [(cut, 9) if flag else (-9, cut) for cut, flag in zip(cuts, flags)]
    density = stats.multivariate_normal(cov=gamma).pdf
    mass = integrate.dblquad(lambda t, s: density([s, (y - 0.4) / 0.8, t]), *a, *b, epsabs=1e-12)[0]
    joint = Copula([Binary(), Normal(0.8), Binary()], gamma)(double(outputs))
    found = joint.log_prob(double([flags[0], y, flags[1]]))
    assert found.item() == pytest.approx(np.log(mass / 0.8), rel=1e-6)


def test_cecnn_equation_4_is_a_special_case():
    rng = np.random.default_rng(1)
    g, y1, y2 = rng.normal(size=(50, 2)), rng.normal(size=50), rng.integers(0, 2, 50)
    z = (y1 - g[:, 0]) / 0.8
    c = stats.norm.cdf((stats.norm.ppf(special.expit(g[:, 1])) + 0.6 * z) / np.sqrt(1 - 0.36))
    loss = z**2 / 2 - y2 * np.log(c) - (1 - y2) * np.log(1 - c)
    joint = Copula([Normal(0.8), Binary()], [[1, 0.6], [0.6, 1]])(double(g))
    constant = np.log(0.8 * np.sqrt(2 * np.pi))
    np.testing.assert_allclose(-joint.log_prob(double(np.c_[y1, y2])), loss + constant, rtol=1e-8)


def test_cecnn_equation_7_is_a_special_case():
    rng, gamma = np.random.default_rng(2), correlation(2)
    errors, residuals = np.c_[SKEWED, rng.normal(size=300)], rng.normal(size=(40, 2))
    distance = (residuals[:, None] - (errors - errors.mean(0))) / 0.4
    q = stats.norm.ppf(stats.norm.cdf(distance).mean(1))
    loss = -0.5 * (q @ (np.eye(2) - np.linalg.inv(gamma)) * q).sum(1)
    loss -= np.log(stats.norm.pdf(distance).mean(1) / 0.4).sum(1)
    joint = Copula([Kernel(e, bandwidth=0.4) for e in errors.T], gamma)(double(np.zeros((40, 2))))
    constant = np.linalg.slogdet(gamma)[1] / 2
    np.testing.assert_allclose(-joint.log_prob(double(residuals)), loss + constant, rtol=1e-6)


def test_cecnn_equation_8_and_oucopula_are_special_cases():
    scales, gamma = np.array([2, 0.5, 2.1, 0.6]), correlation(4)
    g, y = np.random.default_rng(3).normal(size=(2, 30, 4))
    expected = stats.multivariate_normal(cov=gamma * np.outer(scales, scales)).logpdf(y - g)
    joint = Copula([Normal(s) for s in scales], gamma)(double(g))
    np.testing.assert_allclose(joint.log_prob(double(y)), expected, rtol=1e-10)


@pytest.mark.parametrize(("size", "tolerance"), [(1, 1e-12), (2, 1e-8), (5, 2e-3)])
def test_probabilities_sum_to_one(size, tolerance):
    joint = Copula([Binary()] * size, correlation(size + 1)[1:, 1:])(
        double(np.linspace(-2, 1, size))
    )
    total = joint.log_prob(double(list(itertools.product([0, 1], repeat=size)))).exp().sum()
    assert total.item() == pytest.approx(1, abs=tolerance)


@pytest.mark.parametrize("margin", [Normal(0.7), Kernel(SKEWED)])
def test_density_integrates_to_one(margin):
    joint, grid = (
        Copula([margin, Binary()], correlation(2))(double([0.3, -1])),
        np.sinh(np.linspace(-8, 8, 5001)),
    )
    density = sum(joint.log_prob(double(np.c_[grid, np.full(5001, y)])).exp() for y in (0, 1))
    assert integrate.simpson(density, x=grid) == pytest.approx(1, abs=1e-6)


def test_a_missing_label_drops_its_row_and_column():
    copula, outputs, labels = (
        mixed(4),
        torch.randn(6, dtype=torch.float64),
        double([1, 0.2, -1, 0, 1, 1]),
    )
    masks = torch.tensor(list(itertools.product([False, True], repeat=6)))
    found = copula(outputs).log_prob(labels.where(masks, NAN))
    assert found[0] == 0
    for mask, value in zip(masks[1:], found[1:]):
        margins = [m for m, keep in zip(copula.margins, mask) if keep]
        reduced = Copula(margins, copula.correlation[mask][:, mask])
        assert value.item() == pytest.approx(
            reduced(outputs[mask]).log_prob(labels[mask]).item(), abs=1e-7
        )


@pytest.mark.parametrize("binaries", [1, 2, 5])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_values_and_gradients_are_finite_at_the_extremes(binaries, dtype):
    outputs = (torch.randint(0, 2, (64, binaries + 2)) * 80 - 40).to(dtype).requires_grad_()
    labels = torch.randint(0, 2, outputs.shape).float()
    labels[:, 1:3] = outputs[:, 1:3].detach() + (2 * labels[:, 1:3] - 1) * torch.tensor([24, 52])
    labels[torch.rand(labels.shape) < 0.2] = NAN
    copula = mixed(binaries).to(dtype)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        value = copula(outputs).log_prob(labels)
    value.sum().backward()
    assert value.dtype == torch.float32
    assert value.isfinite().all()
    assert outputs.grad.isfinite().all()
    assert not outputs.grad[labels.isnan()].any()
    torch.testing.assert_close(value, mixed(binaries)(outputs.double()).log_prob(labels).float())


@pytest.mark.parametrize("binaries", [1, 2, 4])
def test_gradients_match_differences(binaries):
    copula, outputs = (
        mixed(binaries),
        torch.randn(3, binaries + 2, dtype=torch.float64, requires_grad=True),
    )
    labels = copula(outputs).sample()
    assert torch.autograd.gradcheck(
        lambda g: copula(g).log_prob(labels), outputs, atol=1e-2 if binaries > 2 else 1e-5
    )


def test_given_a_normal_outcome_is_the_regression_formula():
    joint = Copula([Normal(2), Normal(0.5)], [[1, -0.6], [-0.6, 1]])(double([[1, 10], [1, 10]]))
    given = joint.given(double([[3, NAN], [NAN, NAN]]))
    np.testing.assert_allclose(given.mean, [[3, 9.7], [1, 10]])
    np.testing.assert_allclose(
        [end[0, 1] for end in given.interval(0.9)], stats.norm(9.7, 0.4).interval(0.9)
    )
    assert given.log_prob(double([NAN, 9.0]))[0].item() == pytest.approx(
        stats.norm(9.7, 0.4).logpdf(9)
    )


@pytest.mark.parametrize("measured", [[NAN] * 5, [1, NAN, NAN, NAN, NAN], [0, NAN, NAN, 1, NAN]])
def test_summaries_given_binary_outcomes_match_rejection_sampling(measured):
    joint, measured = mixed(3)(double([0.3, 1, -2, -0.5, 0.8])), double(measured)
    draws = joint.sample((200_000,))
    draws = draws[((draws == measured) | measured.isnan()).all(1)]
    given = joint.given(measured)
    np.testing.assert_allclose(given.mean, draws.mean(0), atol=0.03)
    np.testing.assert_allclose(given.sample((50_000,)).mean(0), draws.mean(0), atol=0.04)
    np.testing.assert_allclose(
        torch.stack(given.interval(0.8))[:, 1:3],
        draws.quantile(double([0.1, 0.9]), dim=0)[:, 1:3],
        atol=0.07,
    )
    limits = double([0, 0.5, -1, 1, 0])
    np.testing.assert_allclose(
        given.marginal_cdf(limits), (draws <= limits).double().mean(0), atol=0.015
    )
    either = (draws[:, 1] <= 0.5) | (draws[:, 3] == 1)
    assert given.prob_any([1, 3], 0.5).item() == pytest.approx(
        either.double().mean().item(), abs=0.015
    )


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="positive definite"):
        Copula([Normal(), Normal()], [[1, 1.2], [1.2, 1]])
    with pytest.raises(ValueError, match="1 to 32"):
        Copula([Normal()] * 33)
    with pytest.raises(ValueError, match="0, 1 or NaN"):
        Copula([Binary()])(torch.zeros(2, 1)).log_prob(torch.tensor([[2.0], [0.0]]))
    with pytest.raises(ValueError, match="last dimension"):
        Copula([Binary()])(torch.zeros(2, 3))


def test_runs_on_a_device_without_reading_values_back():
    outputs = torch.zeros(8, 6, device="meta")
    assert mixed(4).to("meta")(outputs, validate_args=False).log_prob(outputs).shape == (8,)


def test_import_loads_neither_timm_nor_pandas():
    code = "import sys, binocula.copula; sys.exit(bool({'timm', 'pandas'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
