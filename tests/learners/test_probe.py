from types import SimpleNamespace

import numpy as np
import pytest
import torch

from binocula.calibration.regression import regress
from binocula.learners.probe import fit_ridge
from binocula.learners.ridge import path as ridge
from binocula.learners.ridge.head import RidgeHead
from binocula.learners.training_set import TrainingSet
from binocula.outcomes import Layout, Target


def test_left_out_predictions_equal_refitting_without_the_patient(monkeypatch):
    from sklearn.linear_model import Ridge

    monkeypatch.setattr(ridge, "ROWS_AT_ONCE", 16)
    design, labels = torch.randn(40, 8), torch.randn(40, 1)
    labels[[3, 10]] = torch.nan
    patient = (torch.arange(40) // 2).clamp(max=12)
    counts = (0.2 + torch.rand(40)) * labels[:, 0].isfinite()
    held_out = ridge.ridge_path(design.__getitem__, labels.nan_to_num(), counts, patient)[1][5]
    for left_out in patient.unique():
        own, kept = patient == left_out, (patient != left_out) & labels[:, 0].isfinite()
        refitted = Ridge(ridge.PENALTIES[5], fit_intercept=False).fit(
            design[kept], labels[kept, 0], counts[kept]
        )
        np.testing.assert_allclose(held_out[own, 0], refitted.predict(design[own]), atol=1e-4)


@pytest.mark.parametrize("width", [10, 400])
def test_the_head_finds_a_signal_and_no_signal_in_noise(width):
    layout = Layout(
        targets=(Target(name="signal"), Target(name="noise")), views=("OD", "OS"), view_column="eye"
    )
    signal = torch.randn(200, 2, 1)
    features = 5 + signal * torch.randn(width) + torch.randn(200, 2, width)
    labels = torch.cat([20 + 3 * signal, torch.randn(200, 2, 1)], dim=2).double()
    mask = torch.ones(100, 2, dtype=torch.bool)
    head, held_out = RidgeHead(
        features[:100], mask, labels[:100].flatten(1), np.arange(100), [width], layout
    ).fit()
    for predicted, truth in [
        (held_out.flatten(0, 1), labels[:100]),
        (head(features[100:].flatten(0, 1)), labels[100:]),
    ]:
        errors = (predicted - truth.flatten(0, 1)).square().mean(0)
        assert errors[0] < 2
        assert errors[1] > 0.75


def test_a_fold_with_one_class_still_gives_finite_outputs():
    layout = Layout(
        targets=(Target(name="rare", binary=True),), views=("OD", "OS"), view_column="eye"
    )
    mask, labels = torch.ones(20, 2, dtype=torch.bool), torch.zeros(20, 2).double()
    held_out = RidgeHead(torch.randn(20, 2, 5), mask, labels, np.arange(20), [5], layout).fit()[1]
    assert (held_out < -2).all()


def test_logistic_regression_matches_scikit_learn():
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(200, 3))
    labels = 1.0 * (inputs[:, 0] + rng.logistic(size=200) > 0)
    expected = (
        LogisticRegression(alpha=2.0, fit_intercept=False, tol=1e-8).fit(inputs, labels).coef_[0]
    )
    np.testing.assert_allclose(
        regress(inputs, labels, np.arange(200), np.full(3, 2.0), True).weights, expected, atol=1e-4
    )


@pytest.mark.parametrize("binary", [False, True])
def test_approximate_held_out_predictions_are_near_real_refits(binary):
    rng, patients = np.random.default_rng(0), np.arange(160) // 2
    inputs = np.c_[rng.normal(size=(80, 3))[patients] + rng.normal(0, 0.3, (160, 3)), np.ones(160)]
    labels = inputs[:, 0] + rng.normal(size=80)[patients] + rng.normal(0, 0.3, 160)
    labels, penalties = 1.0 * (labels > 0) if binary else labels, np.ones(4)
    fit, refitted = regress(inputs, labels, patients, penalties, binary), np.empty(160)
    for own in (patients == patient for patient in range(80)):
        without = regress(inputs, np.where(own, np.nan, labels), patients, penalties, binary)
        refitted[own] = inputs[own] @ without.weights
    optimism = np.abs(inputs @ fit.weights - refitted).mean()
    assert np.abs(fit.held_out - refitted).mean() < 0.1 * optimism


def single_view(features, labels, patients=None, **options):
    layout = Layout(targets=(Target(name="y"),), views=("image",), view_column=None)
    patients = np.arange(len(labels)) if patients is None else patients
    mask = torch.ones(len(labels), 1, dtype=torch.bool)
    data = TrainingSet(
        SimpleNamespace(layout=layout), None, mask, labels[:, None].double(), patients
    )
    options.setdefault("widths", [[features.shape[1]]])
    return fit_ridge(data, np.arange(len(labels)), features[:, None], **options)[0]


def test_the_head_ignores_what_a_re_export_moves():
    signal = torch.randn(300)
    features = signal[:, None] + 0.5 * torch.randn(300, 6)
    changes = torch.zeros(50, 6)
    changes[:, 0] = 5 * torch.randn(50)
    moved = features + torch.eye(6)[0]
    plain, steady = (single_view(features, signal, changes=c) for c in (None, changes))
    assert (plain(moved) - plain(features)).mean() > 0.1
    assert (steady(moved) - steady(features)).abs().mean() < 0.01
    assert (steady(features)[:, 0] - signal).square().mean() < 0.1


def test_many_visits_of_one_patient_count_as_one():
    features, labels = torch.randn(60, 8), torch.randn(60)
    rows = np.r_[np.arange(60), np.zeros(30, int)]
    once, often = single_view(features, labels), single_view(features[rows], labels[rows], rows)
    np.testing.assert_allclose(often(features), once(features), atol=1e-3)


def test_a_crop_that_shows_nothing_does_not_dilute_one_that_does():
    signal = torch.randn(400)
    features = torch.cat([torch.randn(400, 300), signal[:, None] + 0.3 * torch.randn(400, 3)], 1)
    head = single_view(features[:60], signal[:60], widths=[[300], [3]])
    assert (head(features[60:])[:, 0] - signal[60:]).square().mean() < 0.08
