import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_own_loop():
    found = runpy.run_path(str(EXAMPLES / "own_loop.py"))
    assert found["copula"].correlation[0, 1].item() == pytest.approx(0.7, abs=0.1)
    assert found["risk"] > found["joint"].mean[0, 1]


def test_not_eyes():
    performance = runpy.run_path(str(EXAMPLES / "not_eyes.py"))[
        "model"
    ].description.provenance.performance
    assert performance["radius"]["r2"] > 0.7
    assert performance["hollow"]["auc"] > 0.9
