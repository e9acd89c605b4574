import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats
from statsmodels.stats.proportion import proportion_confint

from binocula.evaluation.intervals import Estimate, interval
from binocula.evaluation.jackknife import Patients
from binocula.evaluation.metrics import auc, mean_absolute, share_of
from binocula.evaluation.significance import paired_test


def patients(count, cases=2):
    return Patients(np.arange(count).repeat(cases), count)


@pytest.mark.parametrize("hits", [0, 3, 11, 12])
def test_a_share_of_independent_cases_is_clopper_pearson_and_copies_add_nothing(hits):
    expected, found = proportion_confint(hits, 12, method="beta"), np.arange(12) < hits
    assert interval(share_of(patients(12, 1), found)) == pytest.approx(expected)
    assert interval(share_of(patients(12, 4), found.repeat(4))) == pytest.approx(expected)


def test_with_many_patients_the_intervals_are_the_usual_ones():
    rng, many = np.random.default_rng(0), patients(2000)
    error = rng.normal(size=2000).repeat(2) + rng.normal(size=4000)
    fit = sm.OLS(abs(error), np.ones(4000)).fit(
        cov_type="cluster", cov_kwds={"groups": many.owners}
    )
    assert interval(mean_absolute(many, error)) == pytest.approx(fit.conf_int()[0], abs=0.003)

    positive, risk = np.arange(2000) < 500, rng.normal(size=2000) + (np.arange(2000) < 500)
    wins = risk[positive, None] > risk[~positive]
    delong = np.sqrt(wins.mean(1).var(ddof=1) / 500 + wins.mean(0).var(ddof=1) / 1500)
    expected = stats.norm(wins.mean(), delong).interval(0.95)
    assert interval(auc(patients(2000, 1), positive, risk)) == pytest.approx(expected, abs=0.002)


def test_ten_patients_with_two_positive_are_covered():
    rng, few, held = np.random.default_rng(0), patients(10), []
    positive = few.owners < 2
    for _ in range(300):
        noise = 0.8 * rng.normal(size=10).repeat(2) + 0.6 * rng.normal(size=20)
        found = [
            (auc(few, positive, noise + 2**0.5 * special.ndtri(0.9) * positive), 0.9),
            (share_of(few.among(positive), noise[positive] < special.ndtri(0.8)), 0.8),
            (mean_absolute(few, np.exp(noise)), np.exp(0.5)),
        ]
        held.append([interval(one)[0] <= truth <= interval(one)[1] for one, truth in found])
    assert np.mean(held, axis=0).min() >= 0.92


def test_a_perfect_auc_is_uncertain_and_one_positive_patient_is_too_few():
    risk = -np.arange(20.0)
    assert interval(auc(patients(10), risk > -4, risk))[0] < 0.5
    assert np.isnan(interval(auc(patients(10), risk > -2, risk))).all()
    assert np.isnan(interval(mean_absolute(patients(9), risk[:18]))).all()


def test_the_paired_test_of_errors_is_the_t_test_of_patients():
    first, second = np.random.default_rng(0).random((2, 15, 2))
    second = first + np.resize([0.3, -0.1], 15)[:, None] + second / 50 + 0.1
    found = paired_test(*(mean_absolute(patients(15), one.ravel()) for one in (first, second)))
    expected = stats.ttest_rel(first.mean(1), second.mean(1))
    assert found[1:] == pytest.approx([*expected.confidence_interval(), expected.pvalue])


def test_against_chance_the_test_of_an_auc_is_its_interval():
    positive = np.arange(60) < 12
    own = auc(patients(30), positive, np.random.default_rng(0).normal(size=60) + positive)
    _, low, high, p = paired_test(own, Estimate(np.full(31, 0.5), "fixed"))
    assert (low + 0.5, high + 0.5) == pytest.approx(interval(own))
    assert interval(own, p)[0] == pytest.approx(0.5)
    assert paired_test(own, own) == (0, 0, 0, 1)
