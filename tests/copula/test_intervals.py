"""Labels that are intervals of the latent normal: grades and censored readings."""

import itertools

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats

from binocula.copula import Binary, Copula, Normal, Ordinal, StudentT

NAN, INF = float("nan"), float("inf")
CUTS = np.array([-1.5, 0, 0.05, 2])


def grade_limits(output, grade):
    logits = np.array([-INF, *(CUTS - output), INF])[grade : grade + 2]
    return np.sign(logits) * -special.ndtri_exp(special.log_expit(-abs(logits)))


def log_box(first, second, rho):
    """Integrates over the first variable, on a fine grid around the integrand's peak."""

    def integrand(x):
        low, high = ((limit - rho * x) / np.sqrt(1 - rho**2) for limit in second)
        low, high = np.where(low > 0, [-high, -low], [low, high])
        top = special.log_ndtr(high)
        return stats.norm.logpdf(x) + top + np.log(-np.expm1(special.log_ndtr(low) - top))

    x = np.linspace(*np.clip(first, -80, 80), 2001)
    for _ in range(2):
        heights = integrand(x)
        kept = np.flatnonzero(heights > heights.max() - 30)
        x = np.linspace(x[max(kept[0] - 1, 0)], x[min(kept[-1] + 1, 2000)], 2001)
    heights = integrand(x)
    return heights.max() + np.log(integrate.simpson(np.exp(heights - heights.max()), x=x))


@pytest.mark.parametrize("rho", [-0.99, -0.6, 0, 0.3, 0.9, 0.99])
def test_two_grades_match_quadrature_far_into_the_tails(rho):
    copula = Copula([Ordinal(CUTS)] * 2, [[1, rho], [rho, 1]])
    grades = list(itertools.product(range(5), repeat=2))
    for pair in [(0.3, -0.5), (25, 25), (-30, 12), (1, 40)]:
        outputs = torch.tensor(pair, dtype=torch.float64, requires_grad=True)
        found = copula(outputs).log_prob(grades)
        expected = [log_box(*map(grade_limits, pair, row), rho) for row in grades]
        np.testing.assert_allclose(found.detach(), expected, atol=1e-6, rtol=0)
        assert found.exp().sum().item() == pytest.approx(1, abs=1e-8)
        assert torch.autograd.grad(found.sum(), outputs)[0].isfinite().all()


@pytest.mark.parametrize(("reading", "side"), [(-1, -1), (-300, -1), (2, 1), (-4, 1)])
def test_a_censored_reading_and_a_grade_beside_an_exact_one(reading, side):
    gamma = np.array([[1, 0.5, -0.7], [0.5, 1, -0.2], [-0.7, -0.2, 1]])
    joint = Copula([StudentT(5, 2), Ordinal(CUTS), Normal(0.5)], gamma)([0.5, 1, 0])
    found = joint.log_prob([[reading, 3, 0.4], [1, NAN, 0.4]], censored=[[side, 0, 0], [0, 0, 0]])
    centre, rest = 0.8 * gamma[:2, 2], gamma[:2, :2] - np.outer(gamma[:2, 2], gamma[:2, 2])
    spread, score = np.sqrt(rest.diagonal()), stats.norm.ppf(stats.t(5, 0.5, 2).cdf(reading))
    limits = (np.array([sorted([score, side * INF]), grade_limits(1, 3)]).T - centre) / spread
    expected = log_box(*limits.T, rest[0, 1] / spread.prod()) + stats.norm(0, 0.5).logpdf(0.4)
    assert found[0].item() == pytest.approx(expected, abs=1e-6)
    assert found[1].item() == pytest.approx(joint.log_prob([1, NAN, 0.4]).item())


def test_three_grades_match_scipy():
    gamma, outputs = 0.6 + 0.4 * np.eye(3), [0.3, -1, 2]
    joint = Copula([Ordinal(CUTS)] * 3, gamma)(outputs)
    for row in [(1, 2, 3), (3, 0, 4), (4, 3, 1)]:
        low, high = np.transpose(list(map(grade_limits, outputs, row)))
        mass = stats.multivariate_normal(cov=gamma, seed=0, abseps=1e-8).cdf(high, lower_limit=low)
        assert joint.log_prob(row).item() == pytest.approx(np.log(mass), abs=0.01)


def test_summaries_given_intervals_match_rejection_sampling():
    margins = [Normal(2), Ordinal(CUTS), Ordinal(CUTS), Normal()]
    joint = Copula(margins, 0.5 + 0.5 * np.eye(4))(np.zeros(4))
    draws = joint.sample((300_000,))
    draws = draws[(draws[:, 0] <= -0.5) & (draws[:, 1] == 1)]
    given = joint.given([-0.5, 1, NAN, NAN], censored=[-1, 0, 0, 0])
    np.testing.assert_allclose(given.mean, draws.mean(0), atol=0.03)
    np.testing.assert_allclose(given.variance, draws.var(0), atol=0.05)
    np.testing.assert_allclose(given.quantile(0.2), draws.quantile(0.2, dim=0), atol=0.05)
    np.testing.assert_allclose(given.probabilities(1), [0, 1, 0, 0, 0])
    shares = draws[:, 2].long().bincount() / len(draws)
    np.testing.assert_allclose(given.probabilities(2), shares, atol=0.01)
    for risk, events in [
        (given.prob_any([0, 3], at_most=-2), draws[:, [0, 3]] <= -2),
        (given.prob_any([1, 2], at_most=0), draws[:, 1:3] <= 0),
        (given.prob_any([1, 2, 3], above=1), draws[:, 1:] > 1),
    ]:
        assert risk.item() == pytest.approx(events.any(1).double().mean().item(), abs=0.01)


def test_a_censored_outcome_is_truncated():
    given = Copula([Normal(2)])([0.0]).given([1.0], censored=[1])
    expected = stats.truncnorm(0.5, INF, scale=2)
    np.testing.assert_allclose(given.log_prob([[0.0], [3.0]]), expected.logpdf([0, 3]))
    assert given.log_prob([3.0], censored=[1]).item() == pytest.approx(expected.logsf(3))


def test_intervals_run_on_a_device_without_reading_values_back():
    copula = Copula([StudentT(), Ordinal(CUTS), Binary()], learn=True).to("meta")
    outputs = torch.zeros(8, 3, device="meta")
    assert copula(outputs, validate_args=False).log_prob(outputs, censored=outputs).shape == (8,)


def test_impossible_labels_are_named():
    joint = Copula([Normal(), Ordinal(CUTS)])([0.0, 0.0])
    for labels, censored, message in [
        ([0, 5], None, "from 0 to 4"),
        ([0, 1.5], None, "from 0 to 4"),
        ([0, 1], [0, 1], "cannot be censored"),
        ([0, 1], [2, 0], "at most"),
    ]:
        with pytest.raises(ValueError, match=message):
            joint.log_prob(labels, censored=censored)
