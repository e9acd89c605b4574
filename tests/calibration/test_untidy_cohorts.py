"""Calibration where patients come often, labels are scarce or sites differ."""

import numpy as np
import pytest
import torch

from binocula.calibration.calibration import CalibrationInputs
from binocula.calibration.error_scales import ErrorScale
from binocula.calibration.fitting import calibrate
from binocula.calibration.regression import regress
from binocula.calibration.skill import unskilled_targets
from binocula.calibration.summaries import Question, summarise
from binocula.calibration.thresholds import choose_thresholds
from binocula.data.simulations.fundus import draw_patients
from binocula.outcomes import Layout, Target

LAYOUT = Layout(
    targets=(Target(name="se"), Target(name="al")), views=("OD", "OS"), view_column="eye"
)
COUNT, LEARN, TEST = 6000, np.arange(530), slice(2000, None)
DRAWN = draw_patients(COUNT, np.random.default_rng(0))
LABELS, ORACLE = torch.tensor(DRAWN.labels), torch.tensor(DRAWN.oracle)
OUTPUTS = torch.tensor(DRAWN.shown)[..., None] * torch.tensor([-2, 1])


def inputs(outputs=OUTPUTS, covariates=None):
    columns = torch.zeros(COUNT, 0) if covariates is None else torch.tensor(covariates)
    mask, difficulty = torch.ones(COUNT, 2, dtype=torch.bool), torch.zeros(COUNT, 2, 2)
    return CalibrationInputs(outputs, mask, columns[:, None].expand(-1, 2, -1), difficulty)


def predict(calibration, seen, layout=LAYOUT):
    return summarise(calibration, seen[TEST], layout, Question())


def covered(found, labels=LABELS):
    truth = labels[TEST, 1::2].numpy()
    return (found["al_low"] < truth) & (truth < found["al_high"])


def excess(found):
    return ((found["al"] - DRAWN.oracle[TEST, 1::2]) ** 2).mean()


def test_a_hundred_visits_of_one_patient_change_nothing():
    worst = int((LABELS - ORACLE)[LEARN, 1].abs().argmax())
    ages = np.random.default_rng(0).normal(size=(COUNT, 1))
    seen, results = inputs(covariates=ages), []
    for exams in (LEARN, np.r_[LEARN, [worst] * 100]):
        calibration, means = calibrate(seen[exams], LABELS[exams], exams, LAYOUT, True)
        cuts = choose_thresholds(calibration, seen[exams], means, LABELS[exams], exams, LAYOUT)
        found = predict(calibration, seen)
        moments = np.ravel(calibration.gaps.with_errors)
        results.append(np.r_[found["al_high"][:, 0], means[worst], *cuts.values(), moments])
    np.testing.assert_allclose(*results, atol=2e-3)


def test_one_frequent_patient_does_not_hide_a_models_skill():
    exams = np.r_[LEARN, [0] * 100]
    means = ORACLE[exams].clone()
    means[exams == 0] += 5
    assert unskilled_targets(means, LABELS[exams], exams, LAYOUT) == []


@pytest.mark.parametrize("binary", [False, True])
def test_a_frequent_patients_held_out_predictions_are_near_a_real_refit(binary):
    rng, patients = np.random.default_rng(0), np.r_[np.arange(160) // 2, [0] * 200]
    values = rng.normal(size=(80, 3))[patients] + rng.normal(0, 0.1, (360, 3))
    design, own = np.c_[values, np.ones(360)], patients == 0
    labels = values[:, 0] + rng.normal(size=80)[patients] + 3 * own
    labels = 1.0 * (labels > 0) if binary else labels
    fit = regress(design, labels, patients, np.ones(4), binary)
    without = regress(design, np.where(own, np.nan, labels), patients, np.ones(4), binary)
    optimism = np.abs(design[own] @ (fit.weights - without.weights)).mean()
    assert np.abs(fit.held_out[own] - design[own] @ without.weights).mean() < 0.1 * optimism


def scarce_draws(unrelated):
    """AL's predictions beside SE, and alone, from 50 labels and an output that is noisy for it."""
    only_al = LAYOUT.model_copy(update={"targets": LAYOUT.targets[1:]})
    for seed in range(3):
        rng = np.random.default_rng(seed)
        outputs, labels = OUTPUTS.clone(), LABELS.clone()
        outputs[..., 1] += torch.tensor(rng.normal(0, 0.5, (COUNT, 2)))
        labels[rng.permutation(LEARN)[50:], 1::2] = torch.nan
        if unrelated:
            others = rng.permutation(COUNT)
            outputs[..., 0], labels[:, ::2] = OUTPUTS[others, :, 0], LABELS[others, ::2]
        both, own = inputs(outputs), inputs(outputs[..., 1:])
        beside = calibrate(both[LEARN], labels[LEARN], LEARN, LAYOUT, True)[0]
        alone = calibrate(own[LEARN], labels[LEARN, 1::2], LEARN, only_al, True)[0]
        yield predict(beside, both), predict(alone, own, only_al)


def test_a_scarce_target_borrows_from_a_well_labelled_one():
    beside, alone = zip(*scarce_draws(unrelated=False), strict=True)
    assert sum(map(excess, beside)) < 0.15 * sum(map(excess, alone))
    assert np.mean([covered(found) for found in beside]) == pytest.approx(0.9, abs=0.03)


def test_an_unrelated_target_does_a_scarce_one_no_harm():
    beside, alone = zip(*scarce_draws(unrelated=True), strict=True)
    assert sum(map(excess, beside)) < 1.1 * sum(map(excess, alone))


def test_labels_measured_only_in_high_myopes_do_not_bias_the_rest():
    exams, labels = np.arange(2000), LABELS.clone()
    labels[LABELS[:, ::2].mean(1) > -8, 1::2] = torch.nan
    found = predict(calibrate(inputs()[exams], labels[exams], exams, LAYOUT, True)[0], inputs())
    assert abs((found["al"] - DRAWN.oracle[TEST, 1::2]).mean()) < 0.1


@pytest.mark.parametrize(("levels", "noisy", "share"), [(2, 1, 0), (3, 1, 0.3), (20, 2, 0)])
def test_each_site_is_covered_and_so_is_an_unknown_one(levels, noisy, share):
    rng, exams = np.random.default_rng(0), np.arange(2000)
    sites = rng.integers(levels, size=COUNT)
    columns, harder = np.eye(levels)[sites] - 1 / levels, sites < noisy
    labels = ORACLE + (LABELS - ORACLE) * torch.tensor(1 + 1.5 * harder)[:, None]
    gappy = inputs(covariates=np.where(rng.random((COUNT, 1)) < share, np.nan, columns))
    calibration = calibrate(gappy[exams], labels[exams], exams, LAYOUT, True)[0]
    known, unknown = (
        covered(predict(calibration, inputs(covariates=c)), labels)
        for c in (columns, columns * np.nan)
    )
    found = [known[harder[TEST]].mean(), known[~harder[TEST]].mean(), unknown.mean()]
    assert found == pytest.approx([0.9] * 3, abs=0.03)


def test_three_lucky_patients_do_not_narrow_their_sites_intervals():
    residuals, site = np.random.default_rng(0).normal(size=60), np.arange(60) < 3
    residuals[site] *= 0.05
    assert ErrorScale.fit(1.0 * site[:, None], residuals, np.arange(60), 1).slopes == [0]
