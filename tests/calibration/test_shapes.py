"""Predictive margins for heavy tails, positive targets, grades and censored labels."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

from binocula.calibration.calibration import CalibrationInputs
from binocula.calibration.fitting import calibrate
from binocula.calibration.shape_fitting import Sample, fit_graded
from binocula.calibration.shapes import Skewed
from binocula.calibration.summaries import Question, summarise
from binocula.outcomes import Layout, Target

COUNT, LEARN, TEST = 5000, np.arange(1000), slice(1000, None)
RNG = np.random.default_rng(0)
SHOWN, NOISE = RNG.normal(size=(2, COUNT, 2))
INPUTS = CalibrationInputs(
    torch.tensor(SHOWN)[..., None],
    torch.ones(COUNT, 2, dtype=torch.bool),
    torch.zeros(COUNT, 2, 0).double(),
    torch.zeros(COUNT, 2, 2),
)


def predicted(labels, censored=None, events=(), **target):
    layout = Layout(targets=(Target(name="y", **target),), views=("OD", "OS"), view_column="eye")
    sides = None if censored is None else torch.tensor(censored[LEARN])
    calibration, _ = calibrate(
        INPUTS[LEARN], torch.tensor(labels[LEARN]), LEARN, layout, True, censored=sides
    )
    return calibration, summarise(calibration, INPUTS[TEST], layout, Question(events=events))


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (SHOWN + NOISE, "normal"),
        (SHOWN + stats.t(3).ppf(stats.norm.cdf(NOISE)), "skewed"),
        (SHOWN - np.exp(0.6 * NOISE), "skewed"),
        (np.exp(0.5 * SHOWN + 0.7 * NOISE), "positive"),
    ],
    ids=["normal", "t3", "long left tail", "log-normal"],
)
def test_each_tail_of_the_interval_holds_a_twentieth(labels, kind):
    calibration, found = predicted(labels)
    assert calibration.shapes[0].kind == kind
    assert 0.035 < (labels[TEST] < found["y_low"]).mean() < 0.065
    assert 0.035 < (labels[TEST] > found["y_high"]).mean() < 0.065
    assert found["y"].mean() == pytest.approx(labels[TEST].mean(), abs=0.1)


def test_a_target_that_is_never_negative_has_no_negative_bound():
    _, found = predicted((SHOWN + NOISE).clip(min=0))
    assert found["y_low"].min() == 0


def test_the_skewed_shape_is_scipys_johnson_su_with_mean_zero():
    shape, errors = Skewed(skew=0.7, lightness=1.3, width=0.8), np.linspace(-9, 5, 15)
    reference = stats.johnsonsu(0.7, 1.3, -stats.johnsonsu(0.7, 1.3, 0, 0.8).mean(), 0.8)
    score, log_slope = shape.score(torch.tensor(errors))
    np.testing.assert_allclose(stats.norm.cdf(score), reference.cdf(errors))
    np.testing.assert_allclose(
        stats.norm.logpdf(score) + log_slope.numpy(), reference.logpdf(errors)
    )
    np.testing.assert_allclose(shape.error_at(score), errors, atol=1e-9)


GRADES = np.digitize(SHOWN + 0.7 * NOISE, [0.2, 1.2, 1.6, 2.4]).astype(float)


def test_grades_are_fitted_as_statsmodels_fits_them():
    outputs, labels = SHOWN[:2000, 0], GRADES[:2000, 0]
    found = fit_graded(Sample(torch.tensor(outputs), torch.tensor(labels), np.arange(2000)), 5)
    model = OrderedModel(labels, outputs, distr="logit")
    fitted = model.fit(method="bfgs", disp=False).params
    assert found.slope == pytest.approx(fitted[0], rel=0.02)
    np.testing.assert_allclose(
        found.cuts, model.transform_threshold_params(fitted)[1:-1], rtol=0.03
    )


def test_grades_score_better_than_the_same_column_as_a_number():
    truth = GRADES[TEST].astype(int)[None]
    _, graded = predicted(GRADES, grades=(0, 1, 2, 3, 4))
    chances = np.array([graded[f"y_{grade}_prob"] for grade in range(5)])
    np.testing.assert_allclose(chances.sum(0), 1)
    _, plain = predicted(GRADES, events=[f"e{k}=y<={k + 0.5}" for k in range(4)])
    rounded = np.diff([plain[f"e{k}_prob"] for k in range(4)], axis=0, prepend=0, append=1)
    scores = [np.log(np.take_along_axis(p, truth, 0) + 1e-9).mean() for p in (chances, rounded)]
    assert scores[0] > scores[1] + 0.02


def test_censored_labels_are_limits_and_not_values():
    labels = 2 * SHOWN + NOISE
    limits, sides = labels.clip(min=-1.5), -(labels < -1.5).astype(float)
    errors = [
        np.mean((predicted(limits, censored)[1]["y"] - 2 * SHOWN[TEST]) ** 2)
        for censored in (sides, None)
    ]
    assert errors[0] < 0.02 < 0.2 < errors[1]


def test_events_are_calibrated_for_each_eye_and_for_either():
    labels = SHOWN + 0.8 * NOISE[:, :1] + 0.6 * RNG.normal(size=(COUNT, 2))
    _, found = predicted(labels, events=["high=y>=1", "rest=y<1"])
    high = labels[TEST] >= 1
    assert np.abs(found["high_prob"] - stats.norm.sf(1, SHOWN[TEST])).mean() < 0.02
    np.testing.assert_allclose(found["high_prob"] + found["rest_prob"], 1)
    assert found["high_either_eye"].mean() == pytest.approx(high.any(1).mean(), abs=0.025)
    assert found["rest_either_eye"].mean() == pytest.approx(1 - high.all(1).mean(), abs=0.025)


@pytest.mark.parametrize("grades", [(), (0, 1, 2, 3, 4)], ids=["positive", "graded"])
def test_left_out_means_do_not_pass_for_knowledge(grades):
    labels, few = GRADES if grades else np.exp(SHOWN), np.arange(60)
    layout = Layout(
        targets=(Target(name="y", grades=grades),), views=("OD", "OS"), view_column="eye"
    )
    blind = replace(INPUTS, outputs=INPUTS.outputs[..., :0])
    calibration, _ = calibrate(blind[few], torch.tensor(labels[few]), few, layout, True)
    found = summarise(calibration, blind[TEST], layout, Question())
    assert ((found["y_low"] <= labels[TEST]) & (labels[TEST] <= found["y_high"])).mean() > 0.85
