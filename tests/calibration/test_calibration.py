"""Calibration on the simulated cohort's statistics, where the best answer is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from binocula.calibration.calibration import CalibrationInputs
from binocula.calibration.fitting import calibrate
from binocula.calibration.measurements import weigh_measurements
from binocula.calibration.summaries import Question, summarise
from binocula.data.simulations.fundus import draw_patients
from binocula.outcomes import Layout, Target

LAYOUT = Layout(
    targets=(Target(name="se"), Target(name="al")), views=("OD", "OS"), view_column="eye"
)
LEARN, TEST = slice(0, 1500), slice(1500, None)
DRAWN = draw_patients(5000, np.random.default_rng(0))
LABELS = torch.tensor(DRAWN.labels)


def inputs(mask=(True, True), covariates=None, difficulty=None):
    outputs = torch.tensor(DRAWN.shown)[..., None] * torch.tensor([-2, 1])
    covariates = torch.zeros(5000, 2, 0) if covariates is None else covariates
    difficulty = torch.zeros(5000, 2, 2) if difficulty is None else difficulty
    return CalibrationInputs(outputs, torch.tensor(mask).expand(5000, 2), covariates, difficulty)


def fit(seen, labels=LABELS):
    return calibrate(seen[LEARN], labels[LEARN], np.arange(1500), LAYOUT, fused=True)[0]


def covered(found, labels=LABELS):
    truth = labels[TEST, 1::2].numpy()
    return (found["al_low"] < truth) & (truth < found["al_high"])


@pytest.fixture(scope="module")
def calibration():
    return fit(inputs())


def test_fusion_reaches_the_oracle_and_risks_are_calibrated(calibration):
    found = summarise(calibration, inputs()[TEST], LAYOUT, Question(cutoff=-8))
    assert ((found["se"] - DRAWN.oracle[TEST, ::2]) ** 2).mean() < 0.02
    assert covered(found).mean() == pytest.approx(0.9, abs=0.02)
    high = DRAWN.labels[TEST, ::2] <= -8
    assert found["high_myopia_prob"].mean() == pytest.approx(high.mean(), abs=0.015)
    assert found["high_myopia_either_eye"].mean() == pytest.approx(high.any(1).mean(), abs=0.015)
    assert (found["high_myopia_either_eye"] >= found["high_myopia_prob"] - 1e-9).all()


@pytest.mark.parametrize("mask", [(True, False), (False, True)])
def test_one_image_has_its_own_calibration(calibration, mask):
    found = summarise(calibration, inputs(mask)[TEST], LAYOUT, Question())
    assert covered(found).mean(0) == pytest.approx([0.9, 0.9], abs=0.02)


def test_a_measured_refraction_sharpens_axial_length(calibration):
    measured = LABELS[TEST].where(torch.tensor([True, False, True, False]), torch.nan)
    plain, given = (
        summarise(calibration, inputs()[TEST], LAYOUT, Question(), m) for m in (None, measured)
    )
    errors = [((found["al"] - DRAWN.labels[TEST, 1::2]) ** 2).mean() for found in (plain, given)]
    assert errors[1] < 0.8 * errors[0]
    assert covered(given).mean() == pytest.approx(0.9, abs=0.02)
    np.testing.assert_allclose(given["high_myopia_prob"], DRAWN.labels[TEST, ::2] <= -6, atol=1e-12)


def test_intervals_widen_for_harder_images_only_if_errors_do(calibration):
    difficulty, oracle = torch.randn(5000, 2, 2), torch.tensor(DRAWN.oracle)
    assert fit(inputs(difficulty=difficulty)).error_scales == [None, None]
    labels = oracle + (LABELS - oracle) * (0.4 * difficulty[..., 0]).exp().repeat_interleave(
        2, dim=1
    )
    seen = inputs(difficulty=difficulty)
    inside, hard = (
        covered(summarise(fit(seen, labels), seen[TEST], LAYOUT, Question()), labels),
        difficulty[TEST, :, 0].numpy() > 0,
    )
    assert [inside[hard].mean(), inside[~hard].mean()] == pytest.approx([0.9, 0.9], abs=0.025)


def test_a_covariate_helps_and_its_absence_widens_the_interval():
    covariates = torch.randn(5000, 1, 1).double().expand(5000, 2, 1)
    labels = LABELS + 2 * covariates[:, 0]
    calibration = fit(inputs(covariates=covariates), labels)
    known, unknown = (
        summarise(calibration, inputs(covariates=c)[TEST], LAYOUT, Question())
        for c in (covariates, covariates * torch.nan)
    )
    assert ((known["al"] - labels[TEST, 1::2].numpy()) ** 2).mean() < 0.65
    assert covered(unknown, labels).mean() == pytest.approx(0.9, abs=0.025)


def categories(rng):
    columns = np.eye(2)[rng.integers(2, size=5000)] - 0.5
    return columns, columns @ [0.9, -0.9]


def twins(rng):
    columns = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 5000)
    return columns, columns @ [1.6, 0.4]


@pytest.mark.parametrize("share", [0, 0.4])
@pytest.mark.parametrize(("draw", "lost"), [(categories, [0, 1]), (twins, [0, 1]), (twins, [0])])
def test_intervals_cover_with_and_without_a_gap(draw, lost, share):
    rng = np.random.default_rng(1)
    columns, effect = draw(rng)
    labels = LABELS + torch.tensor(effect)[:, None]

    def lacking(rows):
        values = columns.copy()
        values[np.ix_(rows, lost)] = np.nan
        return inputs(covariates=torch.tensor(values)[:, None].expand(-1, 2, -1))

    calibration = fit(lacking(rng.random(5000) < share), labels)
    fellow = labels[TEST].where(torch.tensor([False, False, False, True]), torch.nan)
    for missing in (True, False):
        seen = lacking(np.full(5000, missing))[TEST]
        for measured in (None, fellow):
            found = summarise(calibration, seen, LAYOUT, Question(), measured)
            assert covered(found, labels)[:, 0].mean() == pytest.approx(0.9, abs=0.025)


def test_a_risk_without_its_covariate_is_calibrated():
    rng = np.random.default_rng(0)
    columns, effect = categories(rng)
    logits = 2 * DRAWN.shown + 3 * effect[:, None]
    labels = torch.tensor(1.0 * (rng.logistic(size=logits.shape) < logits))
    layout = LAYOUT.model_copy(update={"targets": (Target(name="flag", binary=True),)})
    known = torch.tensor(columns)[:, None].expand(-1, 2, -1)
    seen = replace(inputs(covariates=known), outputs=torch.tensor(DRAWN.shown)[..., None])
    calibration = calibrate(seen[LEARN], labels[LEARN], np.arange(1500), layout, True)[0]
    unknown = replace(seen, covariates=known * torch.nan)[TEST]
    risk = summarise(calibration, unknown, layout, Question())["flag_prob"]
    high = risk > 0.6
    assert risk[high].mean() == pytest.approx(labels[TEST].numpy()[high].mean(), abs=0.06)


def test_honest_measurements_are_rarely_doubted(calibration):
    credible, _ = weigh_measurements(calibration, inputs()[TEST], LAYOUT, LABELS[TEST])
    assert 0 < credible.isnan().double().mean() < 0.003
