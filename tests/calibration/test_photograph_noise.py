"""Intervals for eyes with more, or fewer, photographs than the calibration patients had."""

import numpy as np
import pytest
import torch

from binocula.calibration.calibration import CalibrationInputs
from binocula.calibration.fitting import calibrate
from binocula.calibration.summaries import Question, summarise
from binocula.data.simulations.fundus import draw_patients
from binocula.outcomes import Layout, Target

LAYOUT = Layout(
    targets=(Target(name="se"), Target(name="al")), views=("OD", "OS"), view_column="eye"
)
DRAWN = draw_patients(5000, np.random.default_rng(0))
LABELS, LEARN, TEST = torch.tensor(DRAWN.labels), slice(0, 1000), slice(1000, None)


def photographed(count):
    """A photograph's own noise is about as large as all the rest of the error."""
    noise = 0.8 * np.random.default_rng(count).standard_normal((5000, 2, count))
    shown, loadings = torch.tensor(DRAWN.shown[..., None] + noise), torch.tensor([-2.0, 1]).double()
    spread = shown.var(2, correction=count > 1)
    return CalibrationInputs(
        shown.mean(2)[..., None] * loadings,
        torch.ones(5000, 2, dtype=torch.bool),
        torch.zeros(5000, 2, 0),
        torch.zeros(5000, 2, 2),
        torch.full((5000, 2), count).double(),
        spread[..., None, None] * loadings.outer(loadings),
    )


def coverage(calibration, count, measured=None):
    found = summarise(calibration, photographed(count)[TEST], LAYOUT, Question(), measured)
    truth = LABELS[TEST, 1::2].numpy()
    return ((found["al_low"] < truth) & (truth < found["al_high"])).mean()


@pytest.mark.parametrize(("learnt", "tested"), [(4, 1), (2, 6)])
def test_intervals_follow_the_number_of_photographs(learnt, tested):
    calibration = calibrate(
        photographed(learnt)[LEARN], LABELS[LEARN], np.arange(1000), LAYOUT, True
    )[0]
    refraction = LABELS[TEST].index_fill(1, torch.tensor([1, 3]), torch.nan)
    assert coverage(calibration, tested) == pytest.approx(0.9, abs=0.02)
    assert coverage(calibration, tested, refraction) == pytest.approx(0.9, abs=0.02)
    unaware = calibration.model_copy(update={"noise": None})
    assert abs(coverage(unaware, tested) - 0.9) > 0.025
