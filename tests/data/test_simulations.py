import numpy as np
import pytest
from scipy import stats

from binocula.data.simulations import blocks, fundus


def test_the_fundus_cohort_has_its_stated_statistics():
    drawn = fundus.draw_patients(200_000, np.random.default_rng(0))
    np.testing.assert_allclose(
        ((drawn.labels - drawn.oracle) ** 2).mean(0), [3.32, 0.584] * 2, rtol=0.015
    )
    np.testing.assert_allclose(np.corrcoef(drawn.labels.T)[0], [1, -0.85, 0.882, -0.76], atol=0.005)


@pytest.mark.parametrize("rho", [0, 0.7])
def test_simulation_6_1(rho):
    sample = blocks.regression_classification(100_000, rho, np.random.default_rng(0))
    centre = (sample.pixels[:, 3:6, 3:6].astype(float) - 128).sum((1, 2)) / 30
    np.testing.assert_allclose(sample.oracle[:, 1], 1 / (1 + np.exp(-centre)))
    errors = sample.labels - sample.oracle
    expected = rho * stats.norm.pdf(stats.norm.ppf(sample.oracle[:, 1])).mean()
    assert (errors[:, 0] * errors[:, 1]).mean() == pytest.approx(expected, abs=0.005)


def test_simulation_6_2():
    sample = blocks.regression_regression(100_000, 0.7, np.random.default_rng(0))
    np.testing.assert_allclose(
        np.cov((sample.labels - sample.oracle).T), [[1, 1.4], [1.4, 4]], rtol=0.02
    )
