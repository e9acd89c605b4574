"""Fitting, learning, summarising and saving a copula outside the pipeline."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch

from binocula.copula import Binary, Copula, Normal, Ordinal, StudentT


def draw(margins, rho, rows, scales=None):
    torch.manual_seed(0)
    outputs = torch.randn(rows, len(margins), dtype=torch.float64)
    return outputs, Copula(margins, rho + (1 - rho) * np.eye(len(margins)))(
        outputs, scales
    ).sample()


@pytest.mark.parametrize("second", ["normal", "t", "kernel", "binary", "ordinal", Normal()])
def test_bias_is_not_taken_for_correlation(second):
    margin = {"binary": Binary(), "ordinal": Ordinal([-1, 1])}.get(second, Normal())
    outputs, labels = draw([Normal(), margin], 0, 1500)
    copula = Copula.fit(outputs - 1, labels, ["normal", second])
    assert abs(copula.correlation[0, 1]) < 0.08
    error = (labels - outputs + 1)[:, 0].square().mean().sqrt()
    assert copula.margins[0].scale.item() == pytest.approx(error.item(), rel=2e-3)


def test_fit_recovers_scaled_censored_and_graded_outcomes():
    scales = np.random.default_rng(0).uniform(0.5, 2, (2000, 2))
    outputs, labels = draw([StudentT(4, 2), Ordinal([-1, 0.5, 2])], 0.6, 2000, scales)
    censored = torch.zeros_like(labels)
    censored[:, 0], labels[:, 0] = -1.0 * (labels[:, 0] < -2), labels[:, 0].clamp(min=-2)
    summary = Copula.fit(
        outputs, labels, ["t", "ordinal"], scales=scales, censored=censored
    ).summary()
    truths = {"correlation[0, 1]": 0.6, "df[0]": 4, "scale[0]": 2, "cutpoints[1, 2]": 2}
    for name, truth in truths.items():
        assert abs(summary[name].estimate - truth) < 3 * summary[name].standard_error < truth / 2


def test_a_grade_that_the_sample_lacks_stays_possible():
    outputs, labels = draw([Binary()], 0, 200)
    joint = Copula.fit(outputs, 1 + 2 * labels, ["ordinal:5"])(outputs)
    shares = joint.probabilities(0).mean(0)
    assert ((shares[::2] > 1e-4) & (shares[::2] < 0.02)).all()


def test_standard_errors_follow_the_textbook_and_the_clusters():
    outputs, labels = draw([Normal(), Normal()], 0.5, 400)
    twice = pd.DataFrame(labels.repeat(2, 1).numpy(), columns=["se", "al"]).convert_dtypes()
    copula = Copula.fit(outputs.repeat(2, 1).numpy(), twice, ["normal", "normal"])
    rho, error, low, high = copula.summary()["correlation[se, al]"]
    assert error == pytest.approx((1 - rho**2) / 800**0.5, rel=0.01)
    assert low < rho < high
    by_patient = copula.summary(clusters=[f"p{row % 400}" for row in range(800)])
    assert by_patient["correlation[se, al]"].standard_error == pytest.approx(error * 2**0.5, 0.12)


def test_learning_reaches_the_truth_and_survives_saving():
    outputs, labels = draw([Normal(2), Normal(0.5), Ordinal([-1, 1])], 0.5, 1000)
    margins = [Normal()] * 2 + [Ordinal([0, 1])]
    copula, loaded = Copula(margins, learn=True), Copula(margins, learn=True)
    optimiser = torch.optim.Adam(copula.parameters(), lr=0.1, betas=(0.7, 0.99))
    for _ in range(40):
        optimiser.zero_grad()
        (-copula(outputs).log_prob(labels).mean()).backward()
        optimiser.step()
    loaded.load_state_dict(copula.state_dict())
    found = [row.estimate for row in loaded.summary().values()]
    np.testing.assert_allclose(found, [0.5, 0.5, 0.5, 2, 0.5, -1, 1], atol=0.17)
    assert not list(margins[0].parameters())


def test_a_saved_copula_holds_no_rows():
    outputs, labels = draw([Normal(), Binary()], 0.5, 2000)
    copula = Copula.fit(outputs, labels, ["normal", "binary"])
    assert len(pickle.dumps(copula)) < 8000
    torch.testing.assert_close(pickle.loads(pickle.dumps(copula)).state_dict(), copula.state_dict())


def test_rsample_carries_the_gradient_of_the_scale():
    copula = Copula([StudentT(5, 2), Binary()], learn=True)
    draws = copula(np.zeros(2)).rsample((10,))[:, 0]
    draws.sum().backward()
    assert copula.margins[0].free_scale.grad.item() == pytest.approx(draws.sum().item())


def test_gradients_that_would_be_lost_and_invalid_scales_are_refused():
    with pytest.raises(ValueError, match="learn=True"):
        Normal(torch.ones((), requires_grad=True))
    with pytest.raises(ValueError, match="learn=True"):
        Copula([Normal()], torch.eye(1, requires_grad=True))
    for scale in (0, -1, np.nan, np.inf):
        with pytest.raises(ValueError, match="Scales must be positive"):
            Copula([Normal()])([0.0], [scale])
