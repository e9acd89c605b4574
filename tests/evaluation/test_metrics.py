import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats
from sklearn import metrics
from statsmodels.stats.multitest import multipletests

from binocula.evaluation.jackknife import Patients
from binocula.evaluation.metrics import binary_metrics, continuous_metrics
from binocula.evaluation.significance import corrected_t_test, holm

RNG = np.random.default_rng(0)
PATIENTS = Patients(RNG.integers(0, 100, 400), 100)
SAMPLES = pytest.mark.parametrize("left_out", [-1, 0, 57], ids=["all", "first out", "another out"])


@SAMPLES
def test_continuous_metrics(left_out):
    truth = RNG.normal(26, 2, 400)
    mean = truth + RNG.normal(0.2, 1, 400)
    found = continuous_metrics(PATIENTS, truth, mean, mean - 1.2, mean + 1.2)
    kept = PATIENTS.owners != left_out
    truth, mean = truth[kept], mean[kept]
    error = stats.describe(mean - truth)
    expected = {
        "mse": metrics.mean_squared_error(truth, mean),
        "rmse": metrics.root_mean_squared_error(truth, mean),
        "mae": metrics.mean_absolute_error(truth, mean),
        "r2": metrics.r2_score(truth, mean),
        "bias": error.mean,
        "agreement_low": error.mean - 1.96 * error.variance**0.5,
        "agreement_high": error.mean + 1.96 * error.variance**0.5,
        "within_0.5": stats.percentileofscore(abs(mean - truth), 0.5) / 100,
        "within_1": stats.percentileofscore(abs(mean - truth), 1) / 100,
        "coverage": stats.percentileofscore(abs(mean - truth), 1.2) / 100,
        "width": 2.4,
    }
    assert {name: one.values[1 + left_out] for name, one in found.items()} == pytest.approx(
        expected
    )


@SAMPLES
def test_binary_metrics_with_ties(left_out):
    risk = RNG.integers(1, 20, 400) / 20
    truth = 1.0 * (RNG.random(400) < risk**2)
    found = binary_metrics(PATIENTS, truth, risk, np.full(400, 0.32))
    kept = PATIENTS.owners != left_out
    truth, risk = truth[kept], risk[kept]
    logits = special.logit(risk)
    expected = {
        "auc": metrics.roc_auc_score(truth, risk),
        "accuracy": metrics.accuracy_score(truth, risk > 0.5),
        "brier": metrics.brier_score_loss(truth, risk),
        "calibration_slope": sm.Logit(truth, sm.add_constant(logits)).fit(disp=0).params[1],
        "calibration_intercept": sm.GLM(
            truth, np.ones_like(truth), sm.families.Binomial(), offset=logits
        )
        .fit()
        .params[0],
        "threshold": 0.32,
        "sensitivity": metrics.recall_score(truth, risk > 0.32),
        "specificity": metrics.recall_score(truth, risk > 0.32, pos_label=0),
        "ppv": metrics.precision_score(truth, risk > 0.32),
        "npv": metrics.precision_score(truth, risk > 0.32, pos_label=0),
    }
    for name, value in expected.items():
        one_step = 0.01 * (name.startswith("calibration") and left_out >= 0)
        assert found[name].values[1 + left_out] == pytest.approx(value, abs=1e-6 + one_step), name


def test_the_corrected_test_is_a_t_test_with_inflated_variance():
    differences = RNG.normal(0.5, 1, 50)
    t = stats.ttest_1samp(differences, 0).statistic / np.sqrt(1 + 50 * 20 / 80)
    assert corrected_t_test(differences, 5)[3] == pytest.approx(2 * stats.t(49).sf(abs(t)))
    assert corrected_t_test(np.zeros(5), 5) == (0, 0, 0, 1)


def test_holm():
    p = pd.Series([0.04, 0.001, 0.03, 0.8])
    np.testing.assert_allclose(holm(p), multipletests(p, method="holm")[1])
